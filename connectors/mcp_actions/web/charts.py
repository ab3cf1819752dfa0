"""The geometry of a bar chart. `activity.html` draws it, on a canvas 100 units high."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

_SHORTEST = 2.0  # so that one error beside a thousand can still be seen


@dataclass(frozen=True)
class Bar:
    height: float
    label: str


@dataclass(frozen=True)
class Chart:
    bars: list[Bar]
    start: str
    peak: str


def chart(values: Sequence[float], names: Sequence[str], spell: Callable[[float], str]) -> Chart:
    """One bar a value. `names` say when each was, and `spell` gives a value its unit."""
    peak = max(values, default=0)
    bars = [
        Bar(round(max(_SHORTEST, 100 * value / peak), 1) if value else 0, f"{name}: {spell(value)}")
        for value, name in zip(values, names, strict=True)
    ]
    return Chart(bars, names[0], spell(peak) if peak else "")
