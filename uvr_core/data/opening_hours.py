"""Opening hours in a subset of OpenStreetMap's syntax: `24/7`, `11:00-22:00`, `Mo-Fr 11:00-01:00; Su off`."""

import re
from functools import lru_cache

MINUTES_A_WEEK = 7 * 1440
_DAYS = ("mo", "tu", "we", "th", "fr", "sa", "su")
_DAY = f"(?:{'|'.join(_DAYS)})"
_RULE = re.compile(rf"((?:{_DAY}(?:-{_DAY})?,?)*)(.+)")
_SPAN = re.compile(r"([01]?\d|2[0-4]):([0-5]\d)-([01]?\d|2[0-4]):([0-5]\d)")


@lru_cache(maxsize=65536)
def open_spans(text: str | None) -> tuple[tuple[int, int], ...]:
    """The sorted, disjoint [from, until) minutes of the week in which a store is open. No text means always.

    A later rule replaces an earlier one on the days that it names. Raises ValueError on other syntax.
    """
    compact = re.sub(r"\s", "", text or "").lower()
    if compact in ("", "24/7"):
        return ((0, MINUTES_A_WEEK),)
    by_day: dict[int, list[tuple[int, int]]] = {}
    for days, hours in (match.groups() for rule in compact.split(";") if (match := _RULE.fullmatch(rule))):
        spans = [] if hours in ("off", "closed") else [_span(part) for part in hours.split(",")]
        by_day.update(dict.fromkeys(_days(days), spans))
    week = [(day * 1440 + start, day * 1440 + end) for day, spans in by_day.items() for start, end in spans]
    past_sunday = [(0, end - MINUTES_A_WEEK) for _, end in week if end > MINUTES_A_WEEK]
    return _merged([(start, min(end, MINUTES_A_WEEK)) for start, end in week] + past_sunday)


def _days(text: str) -> list[int]:
    days: list[int] = []
    for part in filter(None, text.split(",")):
        first, last = _DAYS.index(part[:2]), _DAYS.index(part[-2:])
        days += [(first + step) % 7 for step in range((last - first) % 7 + 1)]
    return days or list(range(7))


def _span(text: str) -> tuple[int, int]:
    match = _SPAN.fullmatch(text)
    if not match:
        raise ValueError(f"{text!r} is not a span of hours, such as 11:00-22:00")
    start, end = (int(match[i]) * 60 + int(match[i + 1]) for i in (1, 3))
    return start, end if end > start else end + 1440


def _merged(spans: list[tuple[int, int]]) -> tuple[tuple[int, int], ...]:
    merged: list[tuple[int, int]] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(merged[-1][1], end))
        else:
            merged.append((start, end))
    return tuple(merged)
