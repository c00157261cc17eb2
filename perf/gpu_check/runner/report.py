"""The one file that leaves the node: the machine, a line for each group, and their output."""

from __future__ import annotations

import shlex

from groups import SWITCHES, Attempt, Group

MOST_LINES = 400


def describe(attempt: Attempt) -> str:
    return f"{attempt.outcome} ({attempt.seconds:.0f} s)"


def summary_line(group: Group) -> str:
    if not group.attempts:
        return f"{group.name:26} not run: {group.excuse or 'no time was left'}"
    return f"{group.name:26} " + "; with the switches: ".join(map(describe, group.attempts))


def has_failed(group: Group) -> bool:
    """Passing only with the switches is a failure too: they locate a fault, and do not cure it."""
    return not group.passed and not group.excuse


def totals(groups: list[Group]) -> str:
    passed, failed = sum(group.passed for group in groups), sum(map(has_failed, groups))
    return f"{passed} passed, {failed} failed, {len(groups) - passed - failed} skipped"


def shortened(output: str) -> str:
    """The start of a long log has the first fault, and its end the verdict."""
    lines = output.splitlines()
    if len(lines) > MOST_LINES:
        lines[MOST_LINES // 2 : -MOST_LINES // 2] = [f"[{len(lines) - MOST_LINES} lines left out]"]
    return "\n".join(lines)


def render(facts: dict[str, str], groups: list[Group]) -> str:
    lines = ["mgpu GPU check", ""]
    lines += [f"{name + ':':24} {value}" for name, value in facts.items()]
    lines += ["", *map(summary_line, groups), "", totals(groups)]
    for group in groups:
        for number, attempt in enumerate(group.attempts):
            environment = {**group.environment, **(SWITCHES if number else {})}
            words = [f"{name}={value}" for name, value in environment.items()] + group.command
            lines += ["", f"==== {group.name}: {describe(attempt)}", f"$ {shlex.join(words)}"]
            lines.append(shortened(attempt.output))
    return "\n".join(lines) + "\n"
