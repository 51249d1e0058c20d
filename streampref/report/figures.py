"""Scores and estimates as text, with as many digits as their intervals can bear."""

import math
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # the terminal's tables load no model
    from streampref.choices.results import Worth

MEASURES = {
    "accuracy": "accuracy",
    "log_loss": "log loss",
    "rmse": "RMSE",
    "mae": "MAE",
    "hit_rate": "hit rate",
    "ndcg": "NDCG",
}
"""Each score's name in a summary, and in print."""
_MOST_DECIMALS = 6
_LARGEST_IN_FULL = 1e9


def figure(value: float, width: float, sign: str = "+") -> str:
    """To the place of the second digit of `width`, so that the digits do not depend on the unit."""
    width = width or abs(value) or 1.0
    if not math.isfinite(value + width):
        return f"{value:{sign}.3g}"
    place = math.floor(math.log10(width)) - 1
    if place < -_MOST_DECIMALS or abs(value) >= _LARGEST_IN_FULL:
        digits = math.floor(math.log10(abs(value) or width)) - place
        return f"{value:{sign}.{min(max(digits, 0), _MOST_DECIMALS)}e}"
    rounded = round(value, -place) + 0.0
    return f"{rounded:{sign if rounded else ''},.{max(-place, 0)}f}"


def estimate(worth: "Worth", width: float = 0.0) -> tuple[str, str]:
    """The mean and the interval, to the digits of `width` or else of its own."""
    mean, low, high = (figure(one, width or worth.high - worth.low) for one in vars(worth).values())
    return mean, f"{low} to {high}"


def share(worth: "Worth") -> tuple[str, str]:
    """The same in per cent."""
    decimals = 0 if worth.high - worth.low >= 0.1 else 1
    return f"{worth.mean:.{decimals}%}", f"{100 * worth.low:.{decimals}f} to {worth.high:.{decimals}%}"


def rating(value: float) -> str:
    return figure(value, abs(value) / 10, sign="")


def amount(value: float) -> str:
    """To three digits, without zeros after the point."""
    return f"{float(f'{value:.3g}'):,.10g}"


def ranks(best: int, worst: int) -> str:
    return f"{best}–{worst}" if best != worst else str(best)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
