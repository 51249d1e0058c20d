"""Chart geometry, in percentages of the plot, so that a chart fits any width and its text keeps its size."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

Format: TypeAlias = Callable[[float], str]


def compact(value: float) -> str:
    """1500 as 1.5k."""
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if abs(value) >= size:
            return f"{value / size:g}{suffix}"
    return plain(value)


def plain(value: float) -> str:
    return f"{value + 0.0:g}".replace("-", "−")


def percent(value: float) -> str:
    return f"{100 * value:g}%"


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    step: float
    format: Format

    @classmethod
    def over(cls, values: Iterable[float], format: Format = plain, ticks: int = 4, snap: bool = True) -> Self:
        """Covers the values, with ticks at round numbers. With `snap` it also ends on ticks."""
        listed = list(values)
        low, high = min(listed), max(listed)
        if high - low <= 1e-9 * max(abs(low), abs(high), 1e-290):
            low, high = (0.0, 1.0) if 0 <= low <= 1 else (low - abs(low) / 10, high + abs(high) / 10)
        rough = (high - low) / ticks
        unit = 10.0 ** math.floor(math.log10(rough))
        step = unit * next(multiple for multiple in (1, 2, 5, 10) if 1.3 * multiple * unit >= rough)
        if snap:
            low, high = step * math.floor(low / step + 1e-9), step * math.ceil(high / step - 1e-9)
        return cls(low, high, step, format)

    def at(self, value: float) -> float:
        return round(100 * (float(value) - self.low) / (self.high - self.low), 2)

    @property
    def ticks(self) -> list[tuple[float, str]]:
        return [(self.at(i * self.step), self.format(i * self.step)) for i in self._steps]

    def is_minor(self, tick: int) -> bool:
        """Whether a narrow axis drops this tick's label. Zero is never dropped."""
        return len(self._steps) > 3 and self._steps[tick] % 2 == 1

    @property
    def _steps(self) -> range:
        return range(math.ceil(self.low / self.step - 1e-9), math.floor(self.high / self.step + 1e-9) + 1)


def count_axis(most: int) -> Axis:
    return Axis.over([0, most], compact, ticks=min(5, max(most, 1)), snap=False)


@dataclass(frozen=True)
class Plot:
    x: Axis
    y: Axis

    def line(self, xs: Any, ys: Any) -> str:
        """SVG points in a box of 100 by 100."""
        return " ".join(f"{self.x.at(x):g},{100 - self.y.at(y):.4g}" for x, y in zip(xs, ys, strict=True))

    def band(self, xs: Any, lower: Any, upper: Any) -> str:
        """The polygon between two lines."""
        return f"{self.line(xs, upper)} {self.line(xs[::-1], lower[::-1])}"
