"""The geometry of the reports' charts. `templates/charts.html` draws it as SVG."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

MAX_POINTS = 200  # of a line: more would only make the page heavier


@dataclass(frozen=True)
class Axis:
    """Round ticks that enclose the data."""

    ticks: list[float]

    @classmethod
    def around(cls, values: Iterable[float], least_step: float = 1e-9) -> Self:
        finite = [value for value in values if math.isfinite(value)] or [0.0]
        low, high = min(finite), max(finite)
        rough = max((high - low or abs(high) or 1) / 5, least_step)
        power = 10 ** math.floor(math.log10(rough))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough * (1 - 1e-9))
        first = math.floor(low / step + 1e-9)
        last = max(math.ceil(high / step - 1e-9), first + 1)
        return cls([round(number * step, 12) for number in range(first, last + 1)])

    def place(self, value: float, start: float, end: float) -> float:
        """Where `value` lies on an axis that is drawn from `start` to `end`."""
        return round(start + (end - start) * (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0]), 1)


@dataclass(frozen=True)
class LineChart:
    lines: dict[str, list[tuple[float, float]]]
    x: Axis
    y: Axis


def line_chart(series: Mapping[str, Sequence[float | None]]) -> LineChart | None:
    """Each series against 1, 2, 3 and so on, without its missing values. None if nothing is left."""
    lines = {}
    for name, values in series.items():
        points = [(float(x), y) for x, y in enumerate(values, 1) if y is not None and math.isfinite(y)]
        if points:
            lines[name] = _thinned(points)
    if not lines:
        return None
    xs, ys = zip(*(point for points in lines.values() for point in points), strict=True)
    return LineChart(lines, Axis.around(xs, least_step=1), Axis.around(ys))


def concentration_chart(counts: Mapping[str, Sequence[int]]) -> LineChart | None:
    """The percentage of each total that the largest x percent of its counts make up. Counts come largest first."""
    lines = {}
    for name, values in counts.items():
        if total := sum(values):
            points = [(0.0, 0.0)]
            for number, value in enumerate(values, 1):
                points.append((100 * number / len(values), points[-1][1] + 100 * value / total))
            lines[name] = _thinned(points)
    percent = Axis.around([0, 100])
    return LineChart(lines, percent, percent) if lines else None


def _thinned(points: list[tuple[float, float]]) -> list[tuple[float, float]]:
    return [*points[: -1 : math.ceil(len(points) / MAX_POINTS)], points[-1]]
