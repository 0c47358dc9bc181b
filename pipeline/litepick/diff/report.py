"""Holds the findings of a comparison, and renders them as text, Markdown or JSON."""

from dataclasses import asdict, astuple, dataclass
from typing import Any, Literal, get_args

from litepick.core.markdown import escape, table

Status = Literal["regression", "improvement", "change", "not_compared", "same"]

_HEADER = ("Result", "Where", "What", "Before", "After", "Note")
_SCHEMA_VERSION = 1
_ROUNDING = 1e-9  # keeps floating-point error from pushing a figure that is exactly at the limit over it


def status_of(worsening: float, allowed: float) -> Status:
    """Judges a change that is positive when things got worse. A change within `allowed` either way counts as none."""
    if abs(worsening) <= allowed + _ROUNDING:
        return "same"
    return "regression" if worsening > 0 else "improvement"


@dataclass(frozen=True)
class Finding:
    status: Status
    where: str
    what: str
    old: str
    new: str
    note: str = ""


@dataclass(frozen=True)
class Diff:
    findings: list[Finding]

    @property
    def regressed(self) -> bool:
        return self._count("regression") > 0

    def as_json(self) -> dict[str, Any]:
        findings = [asdict(finding) for finding in self._worst_first()]
        return {"schema_version": _SCHEMA_VERSION, "regressed": self.regressed, "findings": findings}

    def as_text(self) -> str:
        lines = []
        for status, where, what, old, new, note in self._rows():
            figures = old if old == new else f"{old} -> {new}"
            lines.append(_printable(f"{status:<13}{where}, {what}: {figures}" + (f" ({note})" if note else "")))
        advice = " If that is intended, approve it with `litepick accept`." if self.regressed else ""
        return "\n".join([*lines, "", self._headline() + advice])

    def as_markdown(self) -> str:
        notable = [row for row in self._rows() if row[0] != "same"]
        unchanged = [row for row in self._rows() if row[0] == "same"]
        parts = [f"### litepick: {escape(self._headline())}"]
        if notable:
            parts.append(table(_HEADER, notable))
        if self.regressed:
            parts.append("If that is intended, run `litepick accept` and commit `baseline.json`.")
        if unchanged:
            parts += ["<details><summary>No real change</summary>", table(_HEADER, unchanged), "</details>"]
        return "\n\n".join(parts)

    def _headline(self) -> str:
        regressions, gaps = self._count("regression"), self._count("not_compared")
        verdict = {0: "No regression.", 1: "1 regression."}.get(regressions, f"{regressions} regressions.")
        return f"{verdict} {gaps} could not be compared." if gaps else verdict

    def _count(self, status: Status) -> int:
        return sum(finding.status == status for finding in self.findings)

    def _worst_first(self) -> list[Finding]:
        return sorted(self.findings, key=lambda finding: get_args(Status).index(finding.status))

    def _rows(self) -> list[tuple[str, ...]]:
        return [(finding.status.replace("_", " "), *astuple(finding)[1:]) for finding in self._worst_first()]


def _printable(line: str) -> str:
    """Replaces control characters, so that a line break or an escape code in a name cannot redraw the terminal."""
    return "".join(character if character.isprintable() else " " for character in line)
