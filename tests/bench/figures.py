"""What a benchmark reports, and how contenders are compared fairly."""

import statistics
from dataclasses import dataclass
from typing import Callable, Mapping, Sequence, TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class Figure:
    """The median of `samples`, against a goal if it has one."""
    name: str
    samples: Sequence[float]
    unit: str
    at_most: float | None = None
    at_least: float | None = None

    def amount(self, value: float) -> str:
        number = f"{value:,.0f}" if value >= 1000 else f"{value:.3g}"
        return number + (self.unit if self.unit in ("%", "x") else f" {self.unit}")

    def __str__(self) -> str:
        value = statistics.median(self.samples)
        goal = ""
        if self.at_most is not None:
            goal = f"<= {self.amount(self.at_most)}  {'met' if value <= self.at_most else 'MISSED'}"
        if self.at_least is not None:
            goal = f">= {self.amount(self.at_least)}  " \
                   f"{'met' if value >= self.at_least else 'MISSED'}"
        spread = f"{self.amount(min(self.samples))} to {self.amount(max(self.samples))}"
        return row(self.name, self.amount(value), spread if len(self.samples) > 1 else "", goal)


def row(name: str, median: str, spread: str, goal: str) -> str:
    return f"{name:<52}{median:>14}   {spread:<30}{goal}".rstrip()


def alternate(contenders: Mapping[str, Callable[[], T]], rounds: int) -> dict[str, list[T]]:
    """Measures each in turn, round after round, so that the machine's drift falls on all alike."""
    results: dict[str, list[T]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, measure in contenders.items():
            results[name].append(measure())
    return results


def ratios(numerators: Sequence[float], denominators: Sequence[float],
           scale: float = 1) -> list[float]:
    """Round by round."""
    return [scale * top / bottom for top, bottom in zip(numerators, denominators, strict=True)]
