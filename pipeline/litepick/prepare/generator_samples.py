"""Draws a generator's samples, and has the source write a text for each."""

import itertools
import json
import random
import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from litepick.config.samples import SampleSettings
from litepick.core.errors import SampleError
from litepick.core.layout import SourceFolder
from litepick.records.generation import Decoding
from litepick.records.rows import Row, Rows
from litepick.records.source import SampleInfo, TensorSpec
from litepick.records.source_texts import SourceText
from litepick.samples.sample_set import Sample, SampleSet
from litepick.sources.conversion import Conversion

_MAX_CALIBRATION_SAMPLES = 16
# The context of one sample can take tens of megabytes, so the first entry point's own outputs are kept for only a few.
_SAMPLES_WITH_CONTEXT = 4
_MIN_SAMPLES, _FEW_SAMPLES = 4, 16
_MAX_SAMPLES = 256
# A text that continues a prompt may never end, and many short texts show more than a few long ones.
_LONG_TEXTS, _TOKENS_IN_SHORT_TEXTS = 4, 48


def require_samples(origin: str | None, *, takes_sound: bool) -> None:
    """Refuses samples of another kind, before any time goes into converting the model."""
    path = Path(origin or "")
    if takes_sound and not (origin and path.is_dir()):
        raise SampleError("A speech model is judged on what it writes. Set model.samples to a folder of recordings.")
    if not takes_sound and not (origin and path.suffix.lower() in (".txt", ".csv", ".tsv")):
        raise SampleError(
            "A model that writes text is judged on what it writes. Set model.samples to a .txt file with a prompt on "
            "each line, or to a table with a `text` column."
        )


def write_samples(
    reader: SampleSet,
    settings: SampleSettings,
    conversion: Conversion,
    decoding: Decoding,
    inputs: list[TensorSpec],
    folder: SourceFolder,
    signature: str,
    *,
    takes_sound: bool,
) -> SampleInfo:
    """Writes the texts' folder, and the first entry point's own rows.

    Samples are judged until the source has written `samples.evaluation_rows` tokens for them.
    """
    row_bytes = sum(np.dtype(spec.dtype).itemsize * int(np.prod(spec.shape)) for spec in inputs)
    affordable = max(int(settings.max_megabytes * 2**20 / row_bytes), _FEW_SAMPLES)
    drawn = list(itertools.islice(_in_random_order(reader, settings.seed), min(affordable, _MAX_SAMPLES)))
    if len(drawn) < _MIN_SAMPLES:
        raise SampleError(
            " ".join([f"{reader.origin} has {len(drawn)} usable samples.", *reader.private_warnings])
            + f" Give at least {_MIN_SAMPLES}, and better a hundred."
        )
    reader.show_details()

    def as_row(sample: Sample) -> Row:
        return {spec.name: np.asarray(sample.inputs[spec.name], spec.dtype).reshape(spec.shape) for spec in inputs}

    calibration_count = min(settings.calibration_rows, _MAX_CALIBRATION_SAMPLES, len(drawn) // 4)
    calibration, judged = drawn[:calibration_count], drawn[calibration_count:]
    own, texts, candidates = folder.entry_point(signature), folder.texts, folder.root / "candidates"
    Rows.write(own.calibration, map(as_row, calibration))
    Rows.write(own.evaluation, map(as_row, judged[:_SAMPLES_WITH_CONTEXT]))
    limits = [
        decoding.max_tokens if takes_sound or number < _LONG_TEXTS else min(decoding.max_tokens, _TOKENS_IN_SHORT_TEXTS)
        for number in range(len(judged))
    ]
    rows = Rows.write(candidates, map(as_row, judged))
    count = conversion.write_texts(candidates, limits, _FEW_SAMPLES, settings.evaluation_rows, texts.reference)
    _require_some_text(Rows(texts.reference), decoding, reader.origin)
    Rows.write(texts.inputs, rows.subset(range(count)))
    shutil.rmtree(candidates)
    labels = [None if sample.label is None else str(sample.label) for sample in judged[:count]]
    texts.labels.write_text(json.dumps(labels))

    warnings = list(reader.warnings)
    if count < _FEW_SAMPLES:
        warnings.append(f"Only {count} texts are judged, so a rare mistake may go unseen. Give a hundred samples.")
    return SampleInfo(
        kind="real",
        evaluation_rows=count,
        calibration_rows=calibration_count,
        labelled=any(label is not None for label in labels),
        warnings=warnings,
    )


def _require_some_text(reference: Rows, decoding: Decoding, origin: str) -> None:
    """Texts that all end at once would let a file pass whose `decode` is wrong at every later position."""
    first_tokens = (SourceText.from_row(row).tokens[decoding.prefix_length] for row in reference)
    if all(token in decoding.end_tokens for token in first_tokens):
        raise SampleError(
            f"The model writes an empty text for every sample in {origin}, so no file can be judged. "
            "Give samples like those that the app will see."
        )


def _in_random_order(reader: SampleSet, seed: int) -> Iterator[Sample]:
    """Yields each usable sample once, even if the set repeats it."""
    seen = set()
    for number in random.Random(seed).sample(range(reader.count()), reader.count()):
        for sample in reader.read([number]):
            if sample.digest not in seen:
                seen.add(sample.digest)
                yield sample
