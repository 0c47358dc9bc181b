"""Ships whisper-tiny, t5-small and distilgpt2, and sets them against PyTorch, CTranslate2 and a file with no cache.

It needs espeak-ng, and the environments that .ci/rigs/torch.sh and .ci/rigs/runtimes.sh make. Everything that is timed
runs on one thread, and litepick's files run through the shipped Python loader.
"""

import json
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from benchmarks.generator_samples import RATE, sentences, write_recordings
from benchmarks.hub import RUNTIME_PYTHONS, torch_python
from benchmarks.line import Line
from benchmarks.projects import PEER_SCRIPTS, call, new_project
from litepick.accuracy.generation.words import word_errors, words_of
from litepick.bundle.loaders.python.model import LitepickModel
from litepick.bundle.verify import read_manifest
from litepick.core import layout
from litepick.core.files import size_in_bytes
from litepick.core.wording import BYTES_PER_MB, number, percent
from litepick.records.check import Check
from litepick.records.generation import ENCODE, PREFILL, Generation
from litepick.records.rows import Row
from litepick.tflite.decoding import DecodingSession
from litepick.tflite.extract import PART, extract
from litepick.tflite.graph import Graph
from litepick.tflite.reader import read_graph
from litepick.tflite.session import bare_inference
from litepick.tflite.writer import save_graph
from litepick.variants.quantize.apply_plan import apply_plan
from litepick.variants.quantize.float_model import FloatModel, finish
from litepick.variants.quantize.planner import Planner
from litepick.variants.quantize.scheme import NEWER_DENSE_KERNELS, DynamicRange
from tests.support.other_releases import Job, run_jobs

_WHISPER, _T5, _GPT2 = "openai/whisper-tiny", "google-t5/t5-small", "distilbert/distilgpt2"
_SAMPLES, _NEW_RECORDINGS, _NEW_INPUTS = 80, 150, 12
_UTTERANCE_TOKENS = 20
_SHORT_LIMIT = 32  # a decoder with no cache that takes only so many tokens is the hardest one to beat
_TOKENS_COMPARED, _TOKENS_TIMED = 40, 64
_EARLY, _LATE = 10, 200
_TURNS = 7


def run(work: Path) -> Iterator[Line]:
    texts = sentences()
    known, new = texts[:_SAMPLES], texts[_SAMPLES : _SAMPLES + _NEW_RECORDINGS]
    yield from _speech(work, known, new)

    def as_tasks(lines: list[str]) -> list[str]:
        return [f"translate English to German: {line}" for line in lines]

    def as_starts(lines: list[str]) -> list[str]:
        return [" ".join(line.split()[:-2]) for line in lines]

    t5 = _project(work / "t5", _T5, _text_file(work / "tasks.txt", as_tasks(known)))
    yield _same_texts(t5, _T5, as_tasks(new[:_NEW_INPUTS]))
    starts = _text_file(work / "starts.txt", as_starts(known))
    gpt2 = _project(work / "gpt2", _GPT2, starts, f"model.max_tokens={_LATE + 2 * _EARLY}")
    yield _same_texts(gpt2, _GPT2, as_starts(new[:_NEW_INPUTS]))
    yield from _token_speed(gpt2, as_starts(new)[0])


def _speech(work: Path, known: list[str], new: list[str]) -> Iterator[Line]:
    write_recordings(work / "known", known)
    recordings = write_recordings(work / "new", new)
    project = _project(work / "whisper", _WHISPER, work / "known")
    yield _same_texts(project, _WHISPER, list(map(str, recordings[:_NEW_INPUTS])))

    model, generation = _loaded(project), _generation(project)
    ours = [model.generate(np.load(recording), rate=RATE) for recording in recordings]
    theirs = _peer(project, "texts", _WHISPER, samples=list(map(str, recordings)), max_tokens=generation.max_tokens)
    rate, source_rate = (_word_error_rate(transcripts, new) for transcripts in (ours, theirs))
    size = size_in_bytes(project / layout.DIST / "android") / BYTES_PER_MB
    yield Line(
        "whisper-tiny's folder for Android, and its word error rate on new recordings",
        "at most 45 MB, within 1 point of the source's",
        f"{number(size)} MB; {percent(rate)} against {percent(source_rate)} on {len(new)} recordings",
        size <= 45 and rate - source_rate <= 0.01,
    )

    tokenizer = _tokenizer(project)
    lengths = [len(tokenizer.encode(f" {text}", add_special_tokens=False)) for text in ours]
    recording = recordings[lengths.index(_UTTERANCE_TOKENS)]
    transcribe = partial(model.generate, np.load(recording), rate=RATE)
    calls = generation.prefix_length + _UTTERANCE_TOKENS + 1
    for length, min_ratio in ((generation.max_calls, 3), (_SHORT_LIMIT, None)):
        other = _seconds_without_cache(project, model.prepare(np.load(recording), rate=RATE), length, calls)
        what = f"whisper-tiny, {_UTTERANCE_TOKENS} tokens, against the same with no cache and room for {length} tokens"
        yield _speed_up(what, _seconds(transcribe), other, min_ratio)

    library = work / "ctranslate2"
    call(
        work, "uv", "pip", "install", "--python", torch_python(), "--no-deps", "--target", library, "ctranslate2==4.9.5"
    )
    peer = _peer(project, "ctranslate2_seconds", _WHISPER, library=str(library), recording=str(recording))
    yield _speed_up("The same against CTranslate2's int8", _seconds(transcribe), peer["seconds"], 1)


def _token_speed(project: Path, prompt: str) -> Iterator[Line]:
    model = _loaded(project)
    first, whole = (_seconds(partial(model.generate, prompt, max_tokens=count)) for count in (1, _TOKENS_TIMED))
    ours = (_TOKENS_TIMED - 1) / (whole - first)
    theirs = _peer(project, "tokens_per_second", _GPT2, prompt=prompt, tokens=_TOKENS_TIMED)
    measured = f"{ours / theirs:.2f} times ({number(ours)} against {number(theirs)})"
    yield Line("distilgpt2's tokens per second, against PyTorch", "at least 2 times", measured, ours >= 2 * theirs)

    session, seconds = DecodingSession(_shipped_file(project), PREFILL, threads=1), []
    for _ in range(_TURNS):
        ends = [time.perf_counter() for _ in session.calls(model.prepare(prompt), _generation(project))]
        seconds.append(np.diff(ends))
    early, late = (1000 * float(np.median(np.array(seconds)[:, middle - 5 : middle + 5])) for middle in (_EARLY, _LATE))
    yield Line.ratio(f"Its time per token at position {_LATE} against {_EARLY}", late, early, "ms", at_most=1.3)


def _same_texts(project: Path, name: str, samples: list[str]) -> Line:
    """Runs the float32 file on all three runtimes. `samples` holds prompts, or the paths of recordings."""
    model, tokenizer = _loaded(project), _tokenizer(project)
    generation = _generation(project).model_copy(update={"max_tokens": _TOKENS_COMPARED})
    expected = _peer(project, "texts", name, samples=samples, max_tokens=_TOKENS_COMPARED)
    inputs = [
        model.prepare(np.load(sample), rate=RATE) if name == _WHISPER else model.prepare(sample) for sample in samples
    ]
    types = {spec["name"]: spec["dtype"] for spec in model.manifest["model"]["inputs"]}
    rows = [{key: values.astype(types[key]) for key, values in row.items()} for row in inputs]
    file = project / str(Check.read(project / layout.CHECK).variants["fp32"].path)
    job = Job(file, rows, signature=model.manifest["model"]["signature"], generation=generation.model_dump())
    same = 0
    for python in RUNTIME_PYTHONS.values():
        (answers,) = run_jobs([python], [job])
        written = [tokenizer.decode(answer["tokens"].tolist()) for answer in answers]
        same += sum(ours.strip() == theirs.strip() for ours, theirs in zip(written, expected, strict=True))
    total = len(RUNTIME_PYTHONS) * len(samples)
    what = f"{name.partition('/')[2]} in float32 on new inputs, on LiteRT 2.3, LiteRT 1.4 and TensorFlow 2.17"
    return Line(what, "the source's own text", f"{same} of {total}", same == total)


def _seconds_without_cache(project: Path, sound: Row, length: int, calls: int) -> float:
    """The encoder is the shipped one, without the layers that make the decoder's keys and values."""
    decoder, encoder = project / f"no_cache_{length}.tflite", project / "encoder.tflite"
    _run_peer(project, "decoder_without_cache", _WHISPER, {"length": length}, decoder)
    (signature,) = read_graph(decoder).signatures.values()
    float_model = FloatModel(decoder, signature.key)
    plan = Planner(float_model, DynamicRange(), NEWER_DENSE_KERNELS).dynamic_plan()
    save_graph(finish(apply_plan(float_model.graph, plan)), decoder)
    save_graph(_plain_encoder(read_graph(_shipped_file(project))), encoder)
    zeros = {name: np.zeros(tensor.shape, tensor.dtype) for name, tensor in signature.inputs.items()}
    encode = bare_inference(encoder, PART, sound, xnnpack=True, threads=1)
    decode = bare_inference(decoder, signature.key, zeros, xnnpack=True, threads=1)
    return _seconds(encode) + calls * _seconds(decode)


def _plain_encoder(graph: Graph) -> Graph:
    subgraph = graph.subgraph(ENCODE)
    encoded = [node for node in subgraph.nodes if node.op == "FULLY_CONNECTED"][-1].input()
    nodes = subgraph.nodes[: subgraph.producers[encoded].index + 1]
    return extract(graph, subgraph, nodes, graph.signatures[ENCODE].inputs, {"encoded": encoded})


def _project(folder: Path, name: str, samples: Path, *overrides: str) -> Path:
    """The Android folder is the default one. Nothing is timed for it, and the host's folder runs on one thread."""
    settings = [f"model.python='{torch_python()}'", "delegate.xnnpack.threads=1", *overrides]
    params = {"coreml": [], "targets": [], "platforms": ["android", "linux"], "overrides": settings}
    project = new_project(folder, Path(f"hf:{name}"), samples, **params)
    print(call(project, "litepick", "run"), file=sys.stderr)
    return project


def _text_file(path: Path, lines: list[str]) -> Path:
    path.write_text("".join(f"{line}\n" for line in lines))
    return path


def _loaded(project: Path) -> LitepickModel:
    return LitepickModel(project / layout.DIST / "linux", state=project / "state")


def _generation(project: Path) -> Generation:
    generation = read_manifest(project / layout.DIST / "linux").model.generation
    assert generation is not None
    return generation


def _tokenizer(project: Path) -> Tokenizer:
    return Tokenizer.from_file(str(project / layout.DIST / "linux" / _generation(project).tokenizer))


def _shipped_file(project: Path) -> Path:
    (file,) = (project / layout.DIST / "android").glob("*.tflite")
    return file


def _peer(project: Path, task: str, name: str, **inputs: object) -> Any:
    _run_peer(project, task, name, inputs, project / "peer_output.json")
    return json.loads((project / "peer_output.json").read_text())


def _run_peer(project: Path, task: str, name: str, inputs: dict[str, object], output: Path) -> None:
    (project / "peer_inputs.json").write_text(json.dumps(inputs))
    call(project, torch_python(), "-P", PEER_SCRIPTS / "generate.py", task, name, "peer_inputs.json", output)


def _word_error_rate(transcripts: list[str], right: list[str]) -> float:
    pairs = [(words_of(text), words_of(expected)) for text, expected in zip(transcripts, right, strict=True)]
    return sum(word_errors(*pair) for pair in pairs) / sum(len(expected) for _, expected in pairs)


def _speed_up(what: str, ours: float, other: float, min_ratio: float | None) -> Line:
    measured = f"{other / ours:.2f} times as fast ({number(1000 * ours)} ms against {number(1000 * other)} ms)"
    if min_ratio is None:
        return Line(what, "reported", measured, None)
    return Line(
        what, "no slower" if min_ratio == 1 else f"{min_ratio} times as fast", measured, other >= min_ratio * ours
    )


def _seconds(work: Callable[[], object]) -> float:
    times = []
    for _ in range(_TURNS):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return median(times)
