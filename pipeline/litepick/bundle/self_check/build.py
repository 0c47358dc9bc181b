"""Makes the self-checks of all shipped files, with a warning for each one that is weak or missing."""

import itertools
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from litepick.backends import CPU_PATHS, DEFAULT_CPU, PLAIN_CPU
from litepick.bundle.self_check.choose import Choice, choose
from litepick.bundle.self_check.memo import Memo
from litepick.bundle.self_check.observe import Subject, largest, observe
from litepick.bundle.self_check.patterns import domains_of, patterns_within
from litepick.core.layout import EntryPointFolder
from litepick.core.worker import Worker, WorkerFailed
from litepick.records.check import CheckedVariant
from litepick.records.generation import DECODE, NEXT_TOKEN
from litepick.records.lengths import Length
from litepick.records.manifest import SelfCheckCase
from litepick.records.prepared import PreparedSource
from litepick.records.rows import Rows
from litepick.records.source import EntryPoint, cut_to
from litepick.tflite.compute import affordable_runs
from litepick.tflite.reader import read_graph

_TIMEOUT_S = 900
_ROWS_FOR_SCALES = 32
_MIN_PATTERNS = 4
# A detector's scores on synthetic input are judged as an output that reaches the first number, and may be off by the
# second, as a share of themselves. A logit that is off by 0.3, far more than half precision causes, stays within that.
_LOW_SCORE_SCALE, _LOW_SCORE_TOLERANCE = 0.1, 0.4
_TYPES_THAT_LOADERS_CONVERT = {"float32", "int64", "int32", "int16", "int8", "uint8", "bool"}


@dataclass
class SelfChecks:
    cases: dict[str, list[SelfCheckCase]] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def work_out_self_checks(
    variants: dict[str, CheckedVariant],
    accelerated: Collection[str],
    prepared: PreparedSource,
    entry_point: EntryPoint,
    memo: Memo | None = None,
    length: Length | None = None,
) -> SelfChecks:
    """Makes a self-check for each variant, of the entry point itself or of its shorter signature for `length`.

    `accelerated` names the variants that some step runs on an accelerator.
    """
    self_checks, folder = SelfChecks(), prepared.folder_of(entry_point)
    source_files = [prepared.folder.record, folder.model, folder.reference]
    with Worker(_TIMEOUT_S) as worker:
        for name, variant in variants.items():
            tensors = variant.artifact.inputs + variant.artifact.outputs
            if unsupported := {spec.dtype for spec in tensors} - _TYPES_THAT_LOADERS_CONVERT:
                self_checks.warnings.append(
                    f"{name} ships with no self-check: the loaders cannot convert {min(unsupported)}."
                )
                continue
            try:
                subjects = _subjects(variant, name in accelerated, prepared, entry_point)
                subjects = _at_length(subjects, entry_point, length) if length else subjects
                work_out = partial(worker.call, partial(_work_out, subjects, entry_point, folder))
                choice = memo.recall(subjects, source_files, work_out) if memo else work_out()
            except WorkerFailed as failure:
                self_checks.warnings.append(
                    f"{name} ships with no self-check, because this host cannot run it: {failure}"
                )
                continue
            self_checks.cases[name] = choice.cases
            if not choice.cases:
                self_checks.warnings.append(f"{name} ships with no self-check: no output is steady on synthetic input.")
            elif not choice.catches_constants:
                self_checks.warnings.append(
                    f"The self-check of {name} catches zeros and garbage but not a stuck output, "
                    "because no two synthetic inputs get clearly different answers."
                )
    return self_checks


def _subjects(
    variant: CheckedVariant, accelerated: bool, prepared: PreparedSource, entry_point: EntryPoint
) -> list[Subject]:
    """Returns the file that gives the expected values, followed by any file whose answers must pass the check too."""
    original = Subject(prepared.folder.model, entry_point.signature, entry_point.inputs, [DEFAULT_CPU])
    if variant.artifact.format != "tflite":
        return [original]  # only Apple's runtime runs Core ML
    paths = [path for path in CPU_PATHS if path not in variant.cannot_run]
    if not paths:
        raise WorkerFailed("failed", variant.cannot_run[PLAIN_CPU])
    # An artifact describes only the first entry point. A later one has the same inputs in every file.
    is_first = entry_point.signature == prepared.source.main_entry_point.signature
    inputs = variant.artifact.inputs if is_first else entry_point.inputs
    own = Subject(Path(str(variant.path)), entry_point.signature, inputs, paths)
    # A GPU may run an integer file in float, without the clipping that synthetic input provokes.
    in_float = accelerated and variant.artifact.has_integer_weights and not prepared.source.quantized
    return [own, original] if in_float else [own]


def _at_length(subjects: list[Subject], entry_point: EntryPoint, length: Length) -> list[Subject]:
    """Returns the subjects for a shorter signature. The converted graph has none, so it gets the inputs padded."""
    assert entry_point.lengths is not None
    own, *others = (replace(subject, inputs=cut_to(subject.inputs, length.tokens)) for subject in subjects)
    padding = entry_point.full_length, entry_point.lengths
    return [replace(own, signature=length.signature), *(replace(other, padding=padding) for other in others)]


def _work_out(subjects: list[Subject], entry_point: EntryPoint, folder: EntryPointFolder) -> Choice:
    domains = domains_of(entry_point.inputs, folder.model)
    affordable = affordable_runs(read_graph(folder.model), entry_point.signature)
    patterns = patterns_within(subjects[0].inputs, domains)[: max(affordable, _MIN_PATTERNS)]
    observed = observe(subjects, patterns, domains, _output_scales(folder))
    if entry_point.signature == DECODE:
        observed.pop(NEXT_TOKEN, None)  # on synthetic input, the likeliest token may win by less than rounding
    choice = choose(patterns, observed)
    detector = entry_point.detector
    if choice.cases or not (detector and detector.decoded_from):
        return choice
    # A detector finds nothing in synthetic input, so its boxes and classes come in no steady order. Its sorted scores
    # are steady but low. They are decoded in float, so their tolerance need not cover an int8 step.
    patterns = patterns_within(subjects[0].inputs, domains, only_fine=True)[:_MIN_PATTERNS]
    observed = observe(subjects, patterns, domains, {detector.scores: _LOW_SCORE_SCALE})
    return choose(patterns, {detector.scores: observed[detector.scores]}, _LOW_SCORE_TOLERANCE)


def _output_scales(folder: EntryPointFolder) -> dict[str, float]:
    """Returns each float output's largest magnitude on the samples.

    That magnitude set the output's int8 step, and synthetic input may give far smaller values.
    """
    scales: dict[str, float] = {}
    for row in itertools.islice(Rows(folder.reference), _ROWS_FOR_SCALES):
        for name, values in row.items():
            if values.dtype.kind == "f":
                scales[name] = max(scales.get(name, 0), largest(values))
    return scales
