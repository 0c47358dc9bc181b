"""Describes a generator's two entry points and its loop, and writes the rows on which each is judged and timed."""

import math

import numpy as np

from litepick.accuracy.generation.gate import TextGate
from litepick.config.accuracy import AccuracySettings
from litepick.config.model import ModelSettings
from litepick.config.samples import SampleSettings
from litepick.core.errors import ConfigError
from litepick.core.layout import SourceFolder
from litepick.core.terminal import say
from litepick.core.worker import Worker
from litepick.prepare.centering import center_output_layer
from litepick.prepare.generator_samples import require_samples, write_samples
from litepick.records.generation import DECODE, LOGITS, POSITION, PREFILL, TOKEN, Generation
from litepick.records.roles import Features, Roles
from litepick.records.rows import Row, Rows
from litepick.records.source import EntryPoint, HalfPrecision, SampleInfo, TensorSpec
from litepick.records.source_texts import SourceText
from litepick.records.text import Text
from litepick.records.token_inputs import token_inputs
from litepick.samples.hints import ModelHints
from litepick.samples.reading import open_samples
from litepick.samples.tokenizer import TextEncoder, tokenizer_for_output
from litepick.sources import tensor_specs
from litepick.sources.conversion import Conversion, LoadedModel, explaining_failures
from litepick.tflite.decoding import DecodingSession
from litepick.tflite.reader import read_graph
from litepick.tflite.session import open_session

_UNCHECKED = HalfPrecision(safe=False, detail="not checked")
_DECODE_IN_FP16 = HalfPrecision(safe=False, detail="errors in its cache would add up, so it computes only in float32")
_DECODE_ROWS = 2
_TEXTS_TO_CHECK = 2  # the gate judges them all later
_ONLY_FOR_GENERATORS = ("max_tokens", "language")
_NOT_FOR_GENERATORS = ("lengths", "labels", "outputs", "pooling", "normalize", "spectrogram")


def check_generator_settings(loaded: LoadedModel, settings: ModelSettings) -> None:
    """Refuses a setting that would have no effect on this kind of model, and samples that a generator cannot use."""
    is_generator = loaded.card.decoding is not None
    for name in _NOT_FOR_GENERATORS if is_generator else _ONLY_FOR_GENERATORS:
        if getattr(settings, name):
            kind = "writes text" if is_generator else "writes no text"
            raise ConfigError(f"model.{name} does not apply to a model that {kind}. Remove that setting.")
    if not is_generator:
        return
    require_samples(settings.samples, takes_sound=loaded.card.sound is not None)
    room = loaded.card.tokenizer and loaded.card.tokenizer.max_length
    longest = max((shape[-1] for shape in settings.shapes.values() if shape), default=0)
    if loaded.signature == PREFILL and room and longest > room:
        raise ConfigError(
            f"model.shapes asks for prompts of {longest:,} tokens, and beside its text the model has positions for "
            f"{room:,}. Lower that length, or model.max_tokens."
        )


class GeneratorPreparation:
    """The float graph must be in `folder` already, and runs in `worker`."""

    def __init__(
        self, worker: Worker, conversion: Conversion, loaded: LoadedModel, settings: ModelSettings, folder: SourceFolder
    ) -> None:
        self._worker, self._conversion, self._settings, self._folder = worker, conversion, settings, folder
        self._card, self._signature = loaded.card, loaded.signature
        self._graph = read_graph(folder.model)

    def write(self, samples: SampleSettings) -> tuple[list[EntryPoint], Generation]:
        card, folder, signature = self._card, self._folder, self._signature
        assert card.decoding and self._settings.samples
        inputs = tensor_specs.inputs_of(self._graph, signature)
        text = None if card.sound else self._describe_prompts(inputs)
        reader = open_samples(self._settings.samples, samples, inputs, card)
        info = write_samples(
            reader, samples, self._conversion, card.decoding, inputs, folder, signature, takes_sound=text is None
        )
        generation = self._describe_loop()
        own = folder.entry_point(signature)
        fault = self._conversion.write_reference(own, None, needs_flex=False, is_quantized=False).conversion_fault

        ranges = {spec.name: (-1.0, 1.0) for spec in inputs} if card.sound else {}
        inputs = [spec.model_copy(update={"sound": card.sound, "range": ranges.get(spec.name)}) for spec in inputs]
        outputs = tensor_specs.outputs_of(self._graph, signature)
        first = EntryPoint(
            signature=signature,
            inputs=inputs,
            outputs=outputs,
            text=text,
            roles=Roles(by_output={spec.name: [Features()] for spec in outputs}),
            samples=info,
            half_precision=_UNCHECKED,
        )
        with explaining_failures(self._conversion.running_title):
            self._worker.call(center_output_layer, folder.model, signature, generation, Rows(own.calibration))
            fault = fault or self._worker.call(_fault_in_the_loop, folder, first, generation)
            self._worker.call(_write_decode_rows, folder, signature, generation.context)
        first = first.model_copy(update={"conversion_fault": fault})
        return [first, self._describe_decode(first)], generation

    def _describe_prompts(self, inputs: list[TensorSpec]) -> Text:
        assert self._card.tokenizer and self._card.decoding
        tokens = token_inputs(inputs)
        encoder = TextEncoder(self._card.tokenizer, tokens, text_count=1)
        rows = ModelHints(self._folder.model, inputs).table_rows(tokens.ids.name)
        if rows and encoder.highest_id >= rows:
            raise ConfigError(
                f"The tokenizer has ids up to {encoder.highest_id:,}, but the model's table has only {rows:,} rows, so "
                "the two do not belong together. Use the tokenizer that the model was trained with."
            )
        room = tokens.ids.shape[-1] - len(encoder.special_ids)
        say(f"A prompt may have {room:,} tokens, and the text that is written {self._card.decoding.max_tokens:,}.")
        return encoder.describe()

    def _describe_loop(self) -> Generation:
        assert self._card.tokenizer and self._card.decoding
        content, tokenizer = tokenizer_for_output(self._card.tokenizer)
        (self._folder.root / tokenizer.tokenizer).write_bytes(content)
        decode = self._graph.subgraph(DECODE)
        held = [*decode.inputs, *(node.output for node in decode.nodes if node.op == "READ_VARIABLE")]
        calls = [len(SourceText.from_row(row).tokens) for row in Rows(self._folder.texts.reference)]
        return Generation(
            **dict(self._card.decoding),
            **dict(tokenizer),
            context=[name for name in self._graph.signatures[DECODE].inputs if name not in (TOKEN, POSITION)],
            state_bytes=sum(tensor.size * tensor.item_size for tensor in held),
            typical_tokens=max(math.ceil(np.mean(calls)) - self._card.decoding.prefix_length, 1),
        )

    def _describe_decode(self, first: EntryPoint) -> EntryPoint:
        # Devices and the self-check run it at position 0, where nothing that an earlier call left in the cache is read.
        ranges = {TOKEN: (0.0, 0.0), POSITION: (0.0, 0.0)}
        inputs = tensor_specs.inputs_of(self._graph, DECODE)
        return EntryPoint(
            signature=DECODE,
            inputs=[spec.model_copy(update={"range": ranges.get(spec.name)}) for spec in inputs],
            outputs=tensor_specs.outputs_of(self._graph, DECODE),
            roles=Roles(by_output={LOGITS: [Features()]}),
            conversion_fault=first.conversion_fault,
            samples=SampleInfo(kind="real", evaluation_rows=_DECODE_ROWS, calibration_rows=0),
            half_precision=_DECODE_IN_FP16,
        )


def _fault_in_the_loop(folder: SourceFolder, first: EntryPoint, generation: Generation) -> str | None:
    """Says how the float graph's texts differ from the source's, if they do. It runs native code."""
    gate = TextGate.read(folder, first, generation, AccuracySettings())
    verdict = gate.judge_model(DecodingSession(folder.model, first.signature), "fp32", max_rows=_TEXTS_TO_CHECK)
    if verdict.status == "passed":
        return None
    return f"Before any quantization, the exported loop differs from the library's own: {verdict.detail}."


def _write_decode_rows(folder: SourceFolder, signature: str, context: list[str]) -> None:
    """Writes the first call of `decode` for a few samples, with the float graph's outputs. It runs native code."""
    first, own = folder.entry_point(signature), folder.entry_point(DECODE)
    start = {name: np.zeros(1, np.int32) for name in (TOKEN, POSITION)}

    def first_call(inputs: Row, outputs: Row) -> Row:
        return start | {name: (inputs | outputs)[name] for name in context}

    rows = Rows.write(own.evaluation, map(first_call, Rows(first.evaluation, _DECODE_ROWS), Rows(first.reference)))
    Rows.write(own.reference, map(open_session(folder.model, DECODE).run, rows))
