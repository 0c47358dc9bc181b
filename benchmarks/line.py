"""One row of the benchmark table."""

from dataclasses import dataclass

from litepick.core.wording import number


@dataclass(frozen=True)
class Line:
    what: str
    target: str
    measured: str  # the ratio, then the figures behind it
    met: bool | None  # None for a line that is only reported

    @classmethod
    def ratio(cls, what: str, ours: float, other: float, unit: str, *, at_most: float) -> "Line":
        measured = f"{ours / other:.2f} times ({number(ours)} {unit} against {number(other)} {unit})"
        return cls(what, f"at most {at_most:g} times", measured, ours <= at_most * other)


def worst(ratios: dict[str, float], limit: float) -> str:
    """Names the models whose ratio is over the limit, or else the one with the highest."""
    ranked = sorted(ratios, key=ratios.__getitem__, reverse=True)
    named = [name for name in ranked if ratios[name] > limit] or ranked[:1]
    return "at worst " + ", ".join(f"{ratios[name]:.2f} on {name}" for name in named)
