"""MiniLM's default file against the stock recipe's: on the GPU, at one length, and over real sentences.

It needs the environments that .ci/rigs/runtimes.sh and .ci/rigs/gpu.sh make.
"""

import json
import os
import platform
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.corpus import Model
from benchmarks.hub import MINILM_REPOSITORY, RUNTIME_PYTHONS, minilm_rows, minilm_texts, torch_python
from benchmarks.line import Line
from benchmarks.load_time import load_time
from benchmarks.projects import PEER_SCRIPTS, call, project_for
from benchmarks.stock_recipes import STOCK_DYNAMIC, by_recipe
from litepick.backends.predict import predict
from litepick.core import layout
from litepick.core.wording import percent
from litepick.core.worker import Worker
from litepick.records.candidate import Candidate
from litepick.records.check import Check, CheckedVariant, Index
from litepick.records.manifest import Manifest
from litepick.records.rows import Row
from litepick.targets.bench import BenchJob
from litepick.targets.litert.bench import LiteRtBench
from litepick.tflite.reader import read_graph
from litepick.tflite.session import Session
from tests.support.rigs import RIGS

_MIN_GPU_SHARE, _MAX_BYTES, _MIN_COSINE = 0.9, 24e6, 0.995
_MAX_TIME_AT_ONE_LENGTH, _MIN_SPEEDUP, _MAX_MEMORY = 1.1, 3, 2
_SENTENCES_TIMED, _FULL_TEXTS_TIMED = 100, 20
_LAVAPIPE = RIGS / f"lavapipe/share/vulkan/icd.d/lvp_icd.{platform.machine()}.json"


def run(work: Path) -> Iterator[Line]:
    samples, sentences = minilm_texts(work)
    model = Model(Path(f"hf:{MINILM_REPOSITORY}"), samples, torch_python())
    project = project_for(model, work / "project", coreml=[], targets=[], platforms=["android", "ios", "linux"])
    call(project, "litepick", "run")
    manifest = Manifest.read(project / layout.DIST / layout.MANIFEST_NAME)
    step = manifest.platforms["android"].chain[0]
    variant, source = Check.read(project / layout.CHECK).variants[step.artifact], project / layout.SOURCE
    ours, stock = project / str(variant.path), work / "stock.tflite"
    with Worker(600) as worker:
        worker.call(by_recipe, STOCK_DYNAMIC, layout.SourceFolder(source), stock)
    rows = minilm_rows(sentences[:: len(sentences) // _SENTENCES_TIMED], project, manifest)
    _save(work / "sentences.npz", rows)
    _save(
        work / "full.npz", [rows[0] | {"attention_mask": np.ones_like(rows[0]["attention_mask"])}] * _FULL_TEXTS_TIMED
    )

    yield from _the_file(variant, stock)
    yield _on_the_accelerator(project, variant, min(rows, key=lambda row: row["attention_mask"].sum()))
    for runtime, python in RUNTIME_PYTHONS.items():
        ours_ms, stock_ms = _figures(work, python, "time", "full.npz", 1, ours, stock)
        what = f"Its time on XNNPACK at 128 tokens against the stock recipe's, on {runtime}"
        yield Line.ratio(what, ours_ms, stock_ms, "ms", at_most=_MAX_TIME_AT_ONE_LENGTH)
    bundle, (newest, *apps) = project / layout.DIST / "linux", RUNTIME_PYTHONS
    threads = int(manifest.platforms["linux"].chain[0].options["threads"] or 1)
    yield _over_sentences(
        f"through the Python loader on {newest}", work, RUNTIME_PYTHONS[newest], threads, bundle, stock
    )
    for runtime in apps:
        yield _over_sentences(f"on {runtime}, with no weight cache", work, RUNTIME_PYTHONS[runtime], 1, ours, stock)
    yield load_time(bundle, work)


def _the_file(variant: CheckedVariant, stock: Path) -> Iterator[Line]:
    artifact, cosine = variant.artifact, variant.accuracy and variant.accuracy.cosine
    assert artifact.bytes and cosine
    yield Line(
        "MiniLM's default file",
        f"at most {_MAX_BYTES / 1e6:g} MB, cosine at least {_MIN_COSINE}",
        f"`{artifact.name}`: {artifact.bytes / 1e6:.1f} MB, cosine {cosine:.4f}",
        artifact.bytes <= _MAX_BYTES and cosine >= _MIN_COSINE,
    )
    gpu = variant.coverage["gpu"]
    share = 0 if gpu.expected_to_fail else gpu.compute_share or 0
    stock_share = predict(read_graph(stock), "gpu").compute_share or 0
    measured = f"{percent(share)}, and {percent(gpu.share)} of its nodes (the stock recipe's: {percent(stock_share)})"
    what = "Its compute on the GPU delegate of LiteRT 1.4 (predicted)"
    yield Line(what, f"{_MIN_GPU_SHARE:.0%}", measured, share >= _MIN_GPU_SHARE)


def _on_the_accelerator(project: Path, variant: CheckedVariant, row: Row) -> Line:
    """Runs one sentence at each length on LiteRT 2's accelerator, and compares it with the float graph on the CPU."""
    os.environ["VK_ICD_FILENAMES"] = str(_LAVAPIPE)
    index, file = Index.read(project / layout.INDEX), project / str(variant.path)
    entry = next(entry for entry in index.variants if entry.name == variant.artifact.name)
    candidate = Candidate(variant=entry.name, delegate="gpu", options={"allow_fp16": False, "threads": 1})
    (expected,) = Session(layout.SourceFolder(project / layout.SOURCE).model, index.signature).run(row).values()
    bench, shares, cosines = LiteRtBench("software"), [], []
    bench.open()
    try:
        for key, signature in read_graph(file).signatures.items():
            cut = {name: row[name][:, : tensor.shape[1]] for name, tensor in signature.inputs.items()}
            proof = bench.prove(BenchJob(candidate, entry.model_copy(update={"path": str(file)}), key, [cut], 600))
            assert proof.outputs and proof.coverage
            (answer,) = proof.outputs[0].values()
            shares.append(proof.coverage.compute_share or proof.coverage.share)
            cosines.append(float(np.vdot(answer, expected) / np.linalg.norm(answer) / np.linalg.norm(expected)))
    finally:
        bench.close()
    return Line(
        f"The same on LiteRT 2.3's real accelerator, at the worst of its {len(shares)} lengths",
        f"{_MIN_GPU_SHARE:.0%}, cosine at least {_MIN_COSINE}",
        f"{percent(min(shares))}, cosine {min(cosines):.4f}",
        min(shares) >= _MIN_GPU_SHARE and min(cosines) >= _MIN_COSINE,
    )


def _over_sentences(how: str, work: Path, python: Path, threads: int, ours: Path, stock: Path) -> Line:
    ours_ms, stock_ms = _figures(work, python, "time", "sentences.npz", threads, ours, stock)
    ours_mb, stock_mb = (_figures(work, python, "memory", "sentences.npz", threads, one)[0] for one in (ours, stock))
    return Line(
        f"Its mean latency over new sentences against the stock recipe's file of 128 tokens, {how}",
        f"{_MIN_SPEEDUP} times as fast, in at most {_MAX_MEMORY} times the memory",
        f"{stock_ms / ours_ms:.2f} times as fast ({ours_ms:.3g} ms against {stock_ms:.3g} ms), in "
        f"{ours_mb / stock_mb:.2f} times the memory ({ours_mb:.0f} MB against {stock_mb:.0f} MB)",
        stock_ms >= _MIN_SPEEDUP * ours_ms and ours_mb <= _MAX_MEMORY * stock_mb,
    )


def _figures(work: Path, python: Path, task: str, rows: str, threads: int, *models: Path) -> list[float]:
    call(work, python, PEER_SCRIPTS / "run_texts.py", task, rows, "figures.json", str(threads), *models)
    figures: list[float] = json.loads((work / "figures.json").read_bytes())
    return figures


def _save(path: Path, rows: list[Row]) -> None:
    np.savez(path, allow_pickle=False, **{name: np.stack([row[name] for row in rows]) for name in rows[0]})
