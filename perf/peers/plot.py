#!/usr/bin/env python3
"""Draws the JSON of compare.py as an SVG: a bar for each contender's time, row by row."""

import argparse
import json
from html import escape
from pathlib import Path
from typing import Any

WIDTH, LINE = 640, 20
BARS_START, LONGEST_BAR = 130, 370
OURS, THEIRS = "#0b6bcb", "#a3abb5"


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y + 14:.0f}"{style}>{escape(words)}</text>'


def duration(microseconds: float) -> str:
    return f"{microseconds / 1000:.2f} ms" if microseconds >= 1000 else f"{microseconds:.1f} µs"


def draw_row(row: Any, top: int) -> list[str]:
    """Each row has its own scale, since their times are orders of magnitude apart."""
    bars = [("mgpu", row["median_us"], "")]
    for name, peer in sorted(row["peers"].items(), key=lambda item: item[1]["median_us"]):
        bars.append((name, peer["median_us"], f" ({peer['ratio']:.2f}x)"))
    slowest = max(time for _, time, _ in bars)
    parts = [text(8, top, f"{row['name']}, {row['precision']}", ' font-weight="bold"')]
    for place, (name, time, ratio) in enumerate(bars, 1):
        y, length = top + place * LINE, LONGEST_BAR * time / slowest
        parts += [
            text(BARS_START - 8, y, name, ' text-anchor="end"'),
            f'<rect x="{BARS_START}" y="{y + 3}" width="{length:.1f}" height="14" '
            f'fill="{THEIRS if ratio else OURS}"/>',
            text(BARS_START + length + 6, y, duration(time) + ratio),
        ]
    return parts


def draw(report: Any) -> str:
    machine = report["product"] if report["device"] == "gpu" else f"{report['cores']} CPU cores"
    title = f"Time a call on {machine}; shorter is better"
    parts, top = [text(8, 4, title)], 12 + LINE
    for row in report["rows"]:
        parts += draw_row(row, top)
        top += (2 + len(row["peers"])) * LINE + 8
    start = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{top}" '
        f'font-family="sans-serif" font-size="12"><title>{escape(title)}</title>'
    )
    paper = '<rect width="100%" height="100%" fill="white"/>'  # for pages with a dark theme
    return "\n".join([start, paper, *parts, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("report", type=Path, help="from compare.py --json")
    parser.add_argument("svg", type=Path, help="the file to write")
    args = parser.parse_args()
    try:
        report = json.loads(args.report.read_text())
        if report["quick"]:
            parser.error(f"{args.report} is from a --quick run, which is not a measurement")
        args.svg.write_text(draw(report), encoding="utf-8")
    except OSError as error:
        parser.error(str(error))
    except (ValueError, KeyError, TypeError) as error:
        parser.error(f"{args.report} is not a report of compare.py: {error!r}")


if __name__ == "__main__":
    main()
