"""Chooses the lengths that a text model is built for, and makes sure that they all give the same answers."""

import itertools
import statistics
from collections.abc import Sequence

from litepick.config.model import ModelSettings
from litepick.core.errors import ConfigError, ModelError
from litepick.core.terminal import say
from litepick.core.worker import Worker
from litepick.records.lengths import Length, Lengths
from litepick.records.prepared import PreparedSource
from litepick.records.rows import Rows
from litepick.records.source import EntryPoint, Source
from litepick.records.token_inputs import token_inputs
from litepick.tflite import metadata
from litepick.tflite.compute import work_per_node
from litepick.tflite.reader import read_graph
from litepick.variants.lengths.running import token_count
from litepick.variants.lengths.tracing import FixedLength
from litepick.variants.lengths.trial import obstacle_to_lengths

_USUAL_LENGTHS = (16, 24, 32, 48, 64, 96, 128, 192, 256, 384)
# Without its weight cache, XNNPACK holds the weights once for each signature. So there are at most two shorter ones,
# and each must take a fifth off the samples' mean length.
_MAX_SHORTER, _MIN_SAVING = 2, 0.2
_MIN_WORK = 10**7  # a smaller model runs in a fraction of a millisecond at any length


def with_lengths(worker: Worker, prepared: PreparedSource, settings: ModelSettings) -> Source:
    """Returns the source with its shorter lengths. If there can be none, that is an error only if they were set."""
    source, entry_point = prepared.source, prepared.source.main_entry_point
    if len(settings.lengths or ()) == 1 or not (settings.lengths or _gains_by_default(prepared)):
        return source
    try:
        lengths = _choose(prepared, settings.lengths)
        if lengths and (found := obstacle_to_lengths(worker, prepared.folder.model, prepared, lengths)):
            raise FixedLength(found)
    except FixedLength as obstacle:
        if settings.lengths:
            raise ConfigError(
                f"model.lengths: this model can have only one length, because {obstacle}. List only one."
            ) from None
        say(f"Every text takes as long as one of {entry_point.full_length} tokens, because {obstacle}.")
        return source
    if lengths is None:
        return source
    entry_point = entry_point.model_copy(update={"lengths": lengths})
    say(f"Building for {entry_point.listed_lengths()} tokens. The loaders take the shortest that a text fits.")
    return source.model_copy(update={"entry_points": [entry_point]})


def best_lengths(counts: Sequence[int], full_length: int) -> list[int]:
    """Returns the shorter lengths under which texts of these token counts have the least padding, shortest first."""

    def mean_length(shorter: Sequence[int]) -> float:
        return statistics.fmean(
            next((length for length in shorter if count <= length), full_length) for count in counts
        )

    chosen: Sequence[int] = ()
    for number in range(1, _MAX_SHORTER + 1):
        choices = itertools.combinations((length for length in _USUAL_LENGTHS if length < full_length), number)
        best = min(choices, key=mean_length, default=chosen)
        if mean_length(best) <= (1 - _MIN_SAVING) * mean_length(chosen):
            chosen = best
    return list(chosen)


def _gains_by_default(prepared: PreparedSource) -> bool:
    source, entry_point = prepared.source, prepared.source.main_entry_point
    if source.generation or entry_point.samples.kind != "real" or _padding_marker(entry_point) is None:
        return False
    graph = read_graph(prepared.folder.model)
    # A .tflite that came with metadata may be meant for MediaPipe, which refuses a file with several signatures.
    if source.format == "tflite" and metadata.NAME in graph.metadata:
        return False
    return sum(work_per_node(graph, graph.subgraph(entry_point.signature))) >= _MIN_WORK


def _padding_marker(entry_point: EntryPoint) -> tuple[str, int] | None:
    """Returns the input that shows where a text ends, and its value for padding."""
    try:
        mask = token_inputs(entry_point.inputs).mask
    except ModelError:
        return None
    if mask:
        return mask.name, 0
    return (entry_point.text.ids_input, entry_point.text.pad_id) if entry_point.text else None


def _choose(prepared: PreparedSource, wanted: list[int] | None) -> Lengths | None:
    entry_point = prepared.source.main_entry_point
    marker, full_length = _padding_marker(entry_point), entry_point.full_length
    if marker is None:
        raise FixedLength("it has neither a mask nor a tokenizer to tell where a text ends")
    if entry_point.text and entry_point.text.padding_side == "left":
        raise FixedLength("its texts are padded on the left")
    if any(spec.shape not in ([full_length], [1, full_length]) for spec in entry_point.inputs):
        raise FixedLength("it takes a batch of texts")
    if entry_point.stateful or entry_point.samples.stream:
        raise FixedLength("it keeps a state")
    if prepared.source.flex_ops:
        raise FixedLength("this machine cannot run its Flex ops")
    lengths = Lengths(input=marker[0], padding=marker[1], shorter=[], typical_tokens=full_length)
    counts = [token_count(row, lengths) for row in Rows(prepared.folder_of(entry_point).evaluation)]
    chosen = [tokens for tokens in wanted if tokens < full_length] if wanted else best_lengths(counts, full_length)
    shorter = [Length(tokens=tokens, signature=f"{entry_point.signature}_{tokens}") for tokens in chosen]
    typical = next((tokens for tokens in chosen if statistics.median(counts) <= tokens), full_length)
    return lengths.model_copy(update={"shorter": shorter, "typical_tokens": typical}) if shorter else None
