"""Divides a run's time among its groups, so that one that hangs takes none of the others' share."""

from __future__ import annotations

from groups import Group

SECONDS = 460  # with the start and the report, under 8 minutes
MOST_AT_ONCE = 8
MOST_STRETCH = 4  # so that a hang in a short run leaves time for its retry


def batches(groups: list[Group], at_once: int) -> list[list[Group]]:
    """In order. A batch's groups run at the same time, and the next batch waits for them all."""
    result: list[list[Group]] = []
    for group in groups:
        alone = not result or group.takes_times or result[-1][0].takes_times
        if alone or len(result[-1]) == at_once:
            result.append([])
        result[-1].append(group)
    return result


def longest(batches: list[list[Group]]) -> float:
    """Seconds, if every group runs to its limit."""
    return sum(max(group.limit for group in batch) for batch in batches)


def stretch(remaining: list[list[Group]], seconds_left: float) -> float:
    """What the next batch's limits are multiplied by. It is above 1 when earlier groups have left
    time, and below 1 on a node where the limits do not fit."""
    return min(MOST_STRETCH, seconds_left / longest(remaining))
