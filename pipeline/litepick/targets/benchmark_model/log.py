"""Reads what `benchmark_model` printed, in any wording from 2019 on. A value that the log lacks is None."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from litepick.backends import all_backends
from litepick.core.wording import plain_line

_MAX_LINE_CHARS = 1000
_NUMBER = r"(-?\d{1,15}(?:\.\d{1,15})?(?:e[-+]\d{1,2})?)"
_PREFIX = re.compile(
    r"(?:\d\d-\d\d [\d:.]+ +(?P<logcat>\d+) +\d+ [A-Z] \w+ *: "
    r"|(?:\d\d-\d\d [\d:.]+ )?[A-Z]/\w+ *\( *(?P<brief>\d+)\): "
    r"|\d{4}-\d\d-\d\d [\d:.+-]+ [^\[]+\[(?P<apple>\d+):\d+\] )?"
    r"(?:(?P<level>VERBOSE|INFO|WARN|WARNING|ERROR|FATAL): )?(?:\[[\w.]+:\d+\] )?"
)

# The tool's own lines in the order in which one run prints them, each with the most times that it may appear.
_LINE_ORDER = (
    (re.compile(r"STARTING!"), 1),
    (re.compile(r"Log parameter values"), 1),
    (re.compile(r"Graph: \["), 1),
    (re.compile(r"\w+ accelerators available"), 1),
    (re.compile(r"Loaded model "), 1),
    (re.compile(r"(?:Explicitly applied|Applied|Though|Failed to apply) \w+ delegate"), 2),
    (re.compile(r"The input model file size"), 1),
    (re.compile(r"Initialized session in"), 1),
    (re.compile(r"count=\d"), 2),
    (re.compile(r"(?:Average i|I)nference timings in us"), 1),
    (re.compile(r"(?:Memory footprint delta|Peak memory footprint)"), 1),
)
_TOOL_NAME_OF = {backend.tool_kernel: backend.tool_name for backend in all_backends().values()}

Extent = Literal["full", "partial", "none", "failed"]


@dataclass(frozen=True)
class Replacement:
    """The runtime's count of the nodes that a delegate took in one subgraph."""

    delegate: str
    nodes: int
    total: int | None  # the nodes in the execution plan, after earlier delegates replaced theirs
    partitions: int | None = None  # including those that stay on the CPU
    subgraph: int | None = None


@dataclass(frozen=True)
class Runs:
    """The statistics of one phase, the warm-up or the timed runs, in microseconds."""

    count: int
    first: float
    mean: float
    median: float | None
    p95: float | None


@dataclass(frozen=True)
class ProfileRow:
    kind: str  # an op or a delegate's kernel
    nodes: int
    ms: float


def delegate_of(kernel: str) -> str:
    """Returns the tool's name for the delegate behind a kernel. The tool calls Metal `GPU` too."""
    return _TOOL_NAME_OF.get(kernel) or kernel


class Log:
    """A parsed log. It names each delegate by the `tool_name` of its backend."""

    def __init__(self, text: str) -> None:
        self.lines: list[str] = []
        self.errors: list[str] = []
        self._processes: set[str] = set()
        for line in filter(None, (plain_line(line[:_MAX_LINE_CHARS]).strip() for line in text.splitlines())):
            prefix = _PREFIX.match(line)
            assert prefix  # every part of it is optional
            self.lines.append(line[prefix.end() :])
            self._processes.update(filter(None, prefix.group("logcat", "brief", "apple")))
            if prefix["level"] in ("ERROR", "FATAL"):
                self.errors.append(self.lines[-1])
        self._text = "\n".join(self.lines)

    def find(self, pattern: str) -> re.Match[str] | None:
        """Returns the match for the first line that starts with `pattern`."""
        return re.search(f"^(?:{pattern})", self._text, re.MULTILINE)

    def _all(self, pattern: str) -> list[re.Match[str]]:
        return list(re.finditer(f"^(?:{pattern})", self._text, re.MULTILINE))

    def _number(self, pattern: str, factor: float = 1) -> float | None:
        """Returns the number that stands in place of `#` in the pattern, multiplied by `factor`."""
        match = self.find(pattern.replace("#", _NUMBER))
        return float(match[1]) * factor if match else None

    @cached_property
    def is_one_run(self) -> bool:
        """Whether the log is of a single run.

        It is not if lines are repeated, out of order or from several processes, or if its figures disagree.
        """
        steps = [step for line in self.lines for step, (pattern, _) in enumerate(_LINE_ORDER) if pattern.match(line)]
        session = self._number(r"Initialized session in #ms", 1000)
        return (
            len(self._processes) <= 1
            and steps == sorted(steps)
            and all(steps.count(step) <= max_count for step, (_, max_count) in enumerate(_LINE_ORDER))
            and len(self._verdicts) == len(dict(self._verdicts))
            and (session is None or self.init_us is None or abs(session - self.init_us) <= 1 + session * 1e-5)
        )

    @cached_property
    def _verdicts(self) -> list[tuple[str, Extent]]:
        applied = r"(?:Explicitly applied|Applied) (\w+) delegate, and the model graph will be "
        patterns: dict[Extent, str] = {
            "full": applied + "completely",
            "partial": applied + "partially",
            "none": r"Though (\w+) delegate is explicitly applied",
            "failed": r"Failed to apply (\w+) delegate",
        }
        return [(match[1].upper(), extent) for extent, pattern in patterns.items() for match in self._all(pattern)]

    @cached_property
    def applied(self) -> dict[str, Extent]:
        """The tool's verdict on each delegate that it was asked for."""
        return dict(self._verdicts)

    @cached_property
    def asked_for(self) -> dict[str, bool]:
        """The delegates that the command line turned on or off, as the tool echoes them."""
        return {match[1].upper(): match[2] == "1" for match in self._all(r"Use (\w+) ?: \[([01])\]")}

    @cached_property
    def replacements(self) -> list[Replacement]:
        """The counts of delegated nodes, in the order printed.

        If the runtime printed no count for a delegate, the count that the delegate itself printed is used, and is
        listed first.
        """
        general = [
            Replacement(
                delegate_of(match[3]), int(match[1]), _optional_int(match[2]), int(match[4]), _optional_int(match[5])
            )
            for match in self._all(
                r"Replacing (\d+)(?: out of (\d+))? node\(s\) with delegate \((\w+)\) node, "
                r"yielding (\d+) partitions(?: for subgraph (\d+)\b)?"
            )
        ]
        own = [
            _own_count(backend.tool_name, {key: int(count) for key, count in match.groupdict().items()})
            for backend in all_backends().values()
            for pattern in backend.tool_counts
            for match in self._all(pattern)
            if backend.tool_name
        ]
        counted = {replacement.delegate for replacement in general}
        return [replacement for replacement in own if replacement.delegate not in counted] + general

    def kernels(self, delegate: str) -> int | None:
        """Returns the number of partitions that this delegate runs."""
        match = self.find(rf"(?:Explicitly applied|Applied) {delegate} delegate, .* w/ (\d+) delegate kernels")
        if match := match or self.find(rf"Created (\d+) {delegate} delegate kernels"):
            return int(match[1])
        return next((row.nodes for row in self.profile if delegate_of(row.kind) == delegate), None)

    @cached_property
    def refused_ops(self) -> list[tuple[str, str]]:
        """The ops that a delegate turned down, with its reasons."""
        block = self.find(
            r"(?:Following|Next) operations are not supported by \w+ delegate:((?:\n[A-Z][A-Z_\d]+\b.*)+)"
        )
        pairs = (line.partition(":") for line in (block[1] if block else "").splitlines())
        # A DEQUANTIZE with no reason is left out, since it only unpacks fp16 weights.
        return [(op.removeprefix("CUSTOM "), reason.strip()) for op, _, reason in pairs if reason.strip()]

    @cached_property
    def accelerators(self) -> list[str] | None:
        match = self.find(r"\w+ accelerators available: \[(.*)\]")
        return list(filter(None, match[1].split(","))) if match else None

    @cached_property
    def profile(self) -> list[ProfileRow]:
        """The op profile of the timed runs, by kind of node."""
        summary = self._text.partition("Regular Benchmark Runs")[2].partition("Summary by node type")[2]
        rows = re.findall(rf"^(\w+)\s+(\d+)\s+{_NUMBER}\s+[\d.]+%", summary, re.MULTILINE)
        return [ProfileRow(kind, int(nodes), float(ms)) for kind, nodes, ms in rows]

    @cached_property
    def phases(self) -> list[Runs]:
        """The statistics of the warm-up, followed by those of the timed runs."""
        lines = (dict(re.findall(rf"(\w+)={_NUMBER}", match[0])) for match in self._all(r"count=\d{1,12} .*"))
        return [runs for line in lines if (runs := _runs({key: float(value) for key, value in line.items()}))]

    @cached_property
    def init_us(self) -> float | None:
        return _first_known(
            self._number(r"(?:Average i|I)nference timings in us: (?:Warmup: \S+ )?Init: #,"),
            self._number(r"Model initialization: +# ms", 1000),
            self._number(r"Initialized session in #ms", 1000),
        )

    @cached_property
    def first_us(self) -> float | None:
        return _first_known(
            self._number(r"Inference timings in us: .*First inference: #,"),
            self._number(r"Warmup \(first\): +# ms", 1000),
            self.phases[0].first if len(self.phases) == 2 else None,
        )

    @cached_property
    def mean_us(self) -> float | None:
        return _first_known(
            self._number(r"(?:Average i|I)nference timings in us: .*(?:Inference \(avg\)|Inference|no stats): #$"),
            self._number(r"Inference \(avg\): +# ms", 1000),
        )

    @cached_property
    def memory_mb(self) -> tuple[float, float] | None:
        """The memory footprint after loading, and at the end of the run."""
        match = self.find(rf"(?:Memory footprint delta|Peak memory footprint).*: init={_NUMBER} overall={_NUMBER}")
        match = match or self.find(rf"Init footprint: +{_NUMBER} MB\nOverall footprint: +{_NUMBER} MB")
        return (float(match[1]), float(match[2])) if match else None


def _own_count(delegate: str, counts: dict[str, int]) -> Replacement:
    taken = counts.get("taken", 0)
    return Replacement(delegate, taken, counts.get("total", taken + counts.get("left", 0)))


def _runs(figures: dict[str, float]) -> Runs | None:
    """Parses the figures of one phase. Returns None for a line that is cut short or that counts no run."""
    if figures.get("count", 0) < 1 or "curr" not in figures:
        return None
    if "first" not in figures:  # one run, or several that took the same time
        figures = dict.fromkeys(("first", "min", "max", "avg", "std"), figures["curr"]) | figures
    if not {"min", "max", "avg", "std"} <= figures.keys():
        return None
    median, p95 = figures.get("median"), figures.get("p95")
    if median is None or p95 is None or not figures["min"] <= median <= p95 <= figures["max"]:
        median = p95 = None
    return Runs(int(figures["count"]), figures["first"], figures["avg"], median, p95)


def _optional_int(digits: str | None) -> int | None:
    return int(digits) if digits else None


def _first_known(*values: float | None) -> float | None:
    return next((value for value in values if value is not None), None)
