"""A tiny seeded generator, in NumPy and as a graph, which the real stages prepare, quantize, check and bundle.

It recites a list of words. The input picks the first word. Each word is followed by the next one or by the one after
that, and the cache of earlier words decides which. So a wrong context, cache or position changes the text.
"""

import csv
import itertools
import wave
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors

from litepick.bundle.write import write_bundle
from litepick.check.variants import check_variants
from litepick.config.accuracy import AccuracySettings
from litepick.config.delegate import DelegateSettings
from litepick.config.model import ModelSettings
from litepick.config.policy import PolicySettings
from litepick.config.runtime import RuntimeSettings
from litepick.config.samples import SampleSettings
from litepick.config.variant import VariantSettings
from litepick.core.layout import ArtifactFolder, SourceFolder
from litepick.prepare.generator import GeneratorPreparation
from litepick.records.card import ModelCard, TokenizerCard
from litepick.records.generation import DECODE, ENCODE, PREFILL, Decoding
from litepick.records.prepared import PreparedSource
from litepick.records.sound import Sound
from litepick.records.source import Source
from litepick.select.selection import select
from litepick.sources import steps, tensor_specs
from litepick.sources.conversion import LoadedModel, ReferenceRun
from litepick.tflite.adding import NodeAdder
from litepick.tflite.graph import Graph, Signature, Subgraph
from litepick.tflite.joining import join
from litepick.tflite.tensor import ABSENT, NEW, Tensor, constant
from litepick.tflite.variables import keep_in_variables
from litepick.tflite.writer import save_graph
from litepick.variants.profile import profile_source
from litepick.variants.quantize.build import Quantize

PAD, END, UNKNOWN = 0, 1, 2
WORDS = ["".join(pair) for pair in itertools.product("bdgklmnprstv", ("a", "é", "ino", "ume", "oti"))] + ["🎉"]
VOCABULARY = ["<pad>", "</s>", "<unk>", *WORDS]
WIDTH = len(VOCABULARY)
FIRST_WORDS = slice(3, 23)
PROMPT_TOKENS, MAX_TOKENS = 16, 64
RATE, FRAMES = 8000, 16  # the window is one second
CONTEXT = "context_values_0"


def tokenizer():
    made = Tokenizer(models.WordLevel({word: number for number, word in enumerate(VOCABULARY)}, unk_token="<unk>"))
    made.pre_tokenizer, made.decoder = pre_tokenizers.WhitespaceSplit(), decoders.WordPiece(cleanup=False)
    made.add_special_tokens(VOCABULARY[:3])
    made.post_processor = processors.TemplateProcessing(single="$A </s>", special_tokens=[("</s>", END)])
    return made


def prompts(count, seed=0):
    random = np.random.default_rng(seed)
    return [" ".join(random.choice(WORDS, random.integers(2, 9))) for _ in range(count)]


def recordings(count, seed=0):
    """Returns 16-bit noise of between half a window and a whole one."""
    random = np.random.default_rng(seed)
    return [random.integers(-9000, 9000, random.integers(RATE // 2, RATE), np.int16) for _ in range(count)]


class TinyGenerator:
    """`kind` is `speech`, `text` (an encoder and a decoder) or `prompt` (a decoder alone, padded on the left)."""

    def __init__(self, kind="text", seed=0):
        random = np.random.default_rng(seed)
        self.kind, self.signature = kind, PREFILL if kind == "prompt" else ENCODE
        self.table = np.linalg.qr(random.normal(size=(WIDTH, WIDTH)))[0].astype(np.float32)
        reading = np.zeros((WIDTH, RATE // FRAMES if kind == "speech" else WIDTH))
        reading[FIRST_WORDS] = random.normal(size=reading[FIRST_WORDS].shape) * (0.3 if kind == "speech" else 3)
        self.reading = (self.table.T @ reading).astype(np.float32)
        self.successors = np.zeros((WIDTH, WIDTH))  # [next, current]
        for word, stride in itertools.product(range(3, WIDTH), (1, 2)):
            self.successors[word + stride if word + stride < WIDTH else END, word] = 20
        self.memory = (random.normal(size=(WIDTH, WIDTH)) * 0.4).astype(np.float32)
        side = "left" if kind == "prompt" else "right"
        self.card = ModelCard(
            tokenizer=TokenizerCard(content=tokenizer().to_str(), pad_id=PAD, padding_side=side),
            decoding=Decoding(prefix_length=kind == "speech", end_tokens=[END], max_tokens=MAX_TOKENS),
            sound=Sound(rate=RATE) if kind == "speech" else None,
        )

    @property
    def following(self):
        return (self.table.T @ self.successors @ self.table).astype(np.float32)

    def run(self, row, *, keep_state=False):
        if self.kind == "speech":
            return {CONTEXT: row["waveform"].reshape(1, FRAMES, -1) @ self.reading.T}
        return {CONTEXT: self.table[row["input_ids"]] @ self.reading.T}

    def generate(self, row, max_tokens):
        context = self.run(row)[CONTEXT][0]
        summary = (context * row.get("attention_mask", np.ones((1, 1))).T).sum(0)
        history, tokens, rows = summary / 20, [], []
        while len(tokens) < self.card.decoding.prefix_length + max_tokens and END not in tokens:
            if tokens:
                history = history + self.table[tokens[-1]]
            logits = self.table @ (
                (self.following @ self.table[tokens[-1]] if tokens else summary) + self.memory @ history
            )
            rows.append(logits - np.logaddexp.reduce(logits))
            tokens.append(int(logits.argmax()))
        rows = np.array(rows, np.float32)
        likeliest = np.argsort(-rows, axis=1)[:, :32]
        return {
            "tokens": np.array(tokens),
            "log_probabilities": rows.max(axis=1),
            "likeliest_tokens": likeliest,
            "likeliest_log_probabilities": np.take_along_axis(rows, likeliest, axis=1),
        }

    def text_for(self, data, max_tokens=MAX_TOKENS):
        """Returns what a loader must give for a prompt, or for a recording of at most one window."""
        if self.kind == "speech":
            row = {"waveform": np.pad(data / 32768, (0, RATE - len(data)))}
        else:
            row = {"input_ids": np.array([tokenizer().encode(data).ids])}
        tokens = self.generate(row, max_tokens)["tokens"].tolist()
        return tokenizer().decode(tokens[self.card.decoding.prefix_length :])

    def graph(self):
        graph = join({self.signature: self._first_graph(), DECODE: self._decode_graph()})
        keep_in_variables(graph, DECODE, {"cache": "next_cache"})
        return graph

    def _first_graph(self):
        graph, nodes = _empty_graph("reader")
        if self.kind == "speech":
            inputs = {"waveform": _input((1, RATE))}
            values = _reshape(nodes, inputs["waveform"], (1, FRAMES, RATE // FRAMES))
        else:
            inputs = {name: _input((1, PROMPT_TOKENS), "int32") for name in ("input_ids", "attention_mask")}
            ids = _reshape(nodes, inputs["input_ids"], (PROMPT_TOKENS,))
            rows = nodes.op("EMBEDDING_LOOKUP", [ids, constant(self.table)], (PROMPT_TOKENS, WIDTH))
            values = _reshape(nodes, rows, (1, PROMPT_TOKENS, WIDTH))
        nodes.set_interface(inputs=inputs, outputs={CONTEXT: _dense(nodes, values, self.reading)})
        return graph

    def _decode_graph(self):
        graph, nodes = _empty_graph("writer")
        slots = self.card.decoding.max_calls

        def op(name, first, second):
            first, second = (
                x if isinstance(x, Tensor) else constant(np.float32(x).reshape(-1, 1)) for x in (first, second)
            )
            return nodes.op(name, [first, second], np.broadcast_shapes(first.shape, second.shape))

        def total(values, axis):
            shape = (1, WIDTH)
            return nodes.op("SUM", [values, constant(np.int32([axis]))], shape, keep_dims=values.rank == 2)

        inputs = {"token": _input((1,), "int32"), "position": _input((1,), "int32")}
        context = inputs[CONTEXT] = _input((1, FRAMES if self.kind == "speech" else PROMPT_TOKENS, WIDTH))
        if self.kind != "speech":
            mask = inputs["attention_mask"] = _input((1, PROMPT_TOKENS), "int32")
            context = op("MUL", context, _reshape(nodes, nodes.unary("CAST", mask), (1, PROMPT_TOKENS, 1)))
        cache = inputs["cache"] = _input((slots, WIDTH))
        position = _reshape(nodes, nodes.unary("CAST", inputs["position"]), (1, 1))
        is_start = nodes.unary("RELU", op("SUB", 1, position))
        summary = op("MUL", total(context, 1), is_start)
        word = nodes.op("EMBEDDING_LOOKUP", [inputs["token"], constant(self.table)], (1, WIDTH))
        word = op("MUL", word, op("SUB", 1, is_start))
        ahead = op("SUB", np.arange(slots), position)
        is_current = nodes.unary("RELU", op("SUB", 1, nodes.unary("ABS", ahead)))
        written = op("MUL", op("ADD", word, op("MUL", summary, 1 / 20)), is_current)
        cache = op("ADD", op("MUL", cache, op("SUB", 1, is_current)), written)
        history = total(op("MUL", cache, op("MINIMUM", nodes.unary("RELU", op("SUB", 1, ahead)), 1)), 0)
        hidden = op("ADD", op("ADD", _dense(nodes, word, self.following), summary), _dense(nodes, history, self.memory))
        logits = _dense(nodes, hidden, self.table)
        token = nodes.op("ARG_MAX", [logits, constant(np.int32([1]))], (1,), "int32", output_type="int32")
        nodes.set_interface(inputs=inputs, outputs={"next_token": token, "logits": logits, "next_cache": cache})
        return graph


def _empty_graph(prefix):
    graph = Graph((Subgraph.of((), (), ()),), {prefix: Signature(prefix, 0, {}, {})})
    return graph, NodeAdder(graph, prefix, prefix)


def _input(shape, dtype="float32"):
    return Tensor(NEW, "", dtype, shape)


def _reshape(nodes, values, shape):
    return nodes.op("RESHAPE", [values, constant(np.int32(shape))], shape, values.dtype)


def _dense(nodes, values, weights):
    shape = (*values.shape[:-1], len(weights))
    return nodes.op("FULLY_CONNECTED", [values, constant(weights), ABSENT], shape, keep_num_dims=True)


@dataclass
class _InProcess:
    """Stands in for the worker, and for the conversion that would load a training framework in it."""

    model: TinyGenerator
    running_title = "Running the tiny generator"

    def call(self, function, *arguments):
        return function(*arguments)

    def write_texts(self, *arguments):
        return steps.write_texts(self.model, *arguments)

    def write_reference(self, folder, stream_state, *, needs_flex, is_quantized):
        shapes = steps.write_reference(self.model, folder, stream_state, needs_flex=needs_flex)
        return ReferenceRun(output_shapes=shapes, conversion_fault=steps.check_conversion(self.model, folder))


def write_samples(model, root, count=40):
    """Writes prompts, or recordings with the model's own texts as their transcripts. Returns their path."""
    root.mkdir(parents=True, exist_ok=True)
    if model.kind != "speech":
        (root / "prompts.txt").write_text("".join(f"{prompt}\n" for prompt in prompts(count)))
        return root / "prompts.txt"
    (folder := root / "recordings").mkdir(exist_ok=True)
    with (folder / "metadata.csv").open("w") as table:
        csv.writer(table).writerow(["file_name", "transcription"])
        for number, sound in enumerate(recordings(count)):
            with wave.open(str(folder / f"{number}.wav"), "wb") as file:
                file.setparams((1, 2, RATE, 0, "NONE", ""))
                file.writeframes(sound.tobytes())
            csv.writer(table).writerow([f"{number}.wav", model.text_for(sound)])
    return folder


def prepare_generator(root, model, *, samples=None, graph=None, **sample_settings):
    """Does what `convert` does. `graph` replaces the model's own, as a faulty converter would."""
    folder, helper, graph = SourceFolder(root / "source"), _InProcess(model), graph or model.graph()
    folder.root.mkdir(parents=True)
    save_graph(graph, folder.model)
    inputs = tensor_specs.inputs_of(graph, model.signature)
    loaded = LoadedModel(signature=model.signature, inputs=inputs, warnings=[], card=model.card)
    settings = ModelSettings(samples=str(samples or write_samples(model, root)))
    preparation = GeneratorPreparation(helper, helper, loaded, settings, folder)
    entry_points, generation = preparation.write(SampleSettings(**sample_settings))
    source = Source(name="tiny", source_sha256="0" * 64, format="hub", entry_points=entry_points, generation=generation)
    profile_source(helper, PreparedSource(source, folder)).write(folder.record)
    return PreparedSource.read(folder)


def check_generator(root, prepared, variants=("fp32",), **limits):
    """Does what `quantize` and `check` do. `variants` lists precisions, or maps names to their settings."""
    settings = variants if isinstance(variants, dict) else {name: {"precision": name} for name in variants}
    runtime, accuracy = RuntimeSettings(), AccuracySettings(**limits)
    for name, values in settings.items():
        Quantize(name, VariantSettings(**values), runtime, accuracy).apply_to_graphs(prepared, root / "variants" / name)
    built = [ArtifactFolder(root / "variants" / name) for name in settings]
    return check_variants(prepared.folder, built, accuracy, runtime, DelegateSettings())


def generator_bundle(root, model, platforms=("linux", "android", "ios"), variants=("fp32",), **policy):
    """Returns the folder of a whole bundle, with a folder in it for each platform."""
    prepared = prepare_generator(root, model)
    check = check_generator(root, prepared, variants)
    selection = select(check, [], PolicySettings(**policy), list(platforms), DelegateSettings(), None)
    assert not selection.problems, selection.problems
    write_bundle(selection, check, [], prepared.folder, Path(root, "dist"))
    return root / "dist"
