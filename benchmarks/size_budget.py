"""What MiniLM keeps of its accuracy under a size budget, on sentences that litepick did not see.

It needs the environments that .ci/rigs/runtimes.sh makes.
"""

import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.hub import MINILM_REPOSITORY, RUNTIME_PYTHONS, minilm_rows, minilm_texts, torch_python
from benchmarks.line import Line
from benchmarks.projects import call, new_project
from benchmarks.stock_recipes import stock_quantizer
from litepick.config.runtime import RuntimeSettings
from litepick.config.size_budget import SizeBudget
from litepick.config.variant import VariantSettings
from litepick.core import layout
from litepick.core.download_size import deflated_size
from litepick.core.wording import BYTES_PER_MB, file_size
from litepick.core.worker import Worker
from litepick.records.manifest import Manifest
from litepick.records.prepared import PreparedSource
from litepick.records.rows import Array, Row
from litepick.records.source import EntryPoint
from litepick.tflite.session import SEVERAL_THREADS, Session
from litepick.variants.lengths.running import token_count
from litepick.variants.quantize.budget.found import name_in_budget
from litepick.variants.quantize.build import Quantize
from tests.support.other_releases import Job, run_jobs

_SENTENCES, _SENTENCES_ON_PLAIN_KERNELS = 100, 20
_STOCK_RECIPES = ("dynamic_wi8_afp32", "dynamic_wi4_afp32", "weight_only_wi8_afp32", "weight_only_wi4_afp32")
# The granularity and the algorithm of int4 weights. They replace the int8 ones of `dynamic_wi8_afp32`.
_Int4 = tuple[str, str] | None
_INT4_FORMS = (("CHANNELWISE", "OCTAV"), ("BLOCKWISE_32", "OCTAV"))
_TABLES_AND_DENSE: list[tuple[_Int4, _Int4]] = [
    *(pair for form in _INT4_FORMS for pair in ((form, None), (None, form), (form, form))),
    (("BLOCKWISE_32", "min_max_uniform_quantize"), None),
]


def run(work: Path) -> Iterator[Line]:
    samples, unseen = minilm_texts(work)
    overrides = [f"model.python='{torch_python()}'"]
    params = {"variants": ["dynamic"], "targets": [], "coreml": [], "overrides": overrides}
    project = new_project(work / "size_budget", Path(f"hf:{MINILM_REPOSITORY}"), samples, **params)

    file = _shipped(project, "policy.budget_size_mb=19")
    prepared = PreparedSource.read(layout.SourceFolder(project / layout.SourceFolder().root))
    entry_point = prepared.source.main_entry_point
    rows = minilm_rows(unseen[:_SENTENCES], project, _manifest(project))
    with Worker(600) as worker:
        exact = worker.call(_embed, prepared.folder.model, entry_point, rows)
        yield _line("19 MB", file.stat().st_size, 19, 0.985, _cosines(file, entry_point, rows, exact))
        file = _shipped(project, "policy.budget_size_mb=null", "policy.budget_download_mb=15")
        download = deflated_size(file.read_bytes())
        yield _line("15 MB to download", download, 15, 0.98, _cosines(file, entry_point, rows, exact))
        yield from _against_stock_files(prepared, rows, exact, work / "size_budget_files", worker)


def _shipped(project: Path, *overrides: str) -> Path:
    """Returns the file that both apps get."""
    call(project, "litepick", "run", *overrides)
    manifest = _manifest(project)
    (name,) = {manifest.platforms[platform].chain[0].artifact for platform in ("android", "ios")}
    return project / layout.DIST / manifest.artifacts[name].path


def _manifest(project: Path) -> Manifest:
    return Manifest.read(project / layout.DIST / layout.MANIFEST_NAME)


def _line(budget: str, size: int, max_mb: float, min_cosine: float, cosines: dict[str, float]) -> Line:
    figures = ", ".join(f"{cosine:.4f} on {runtime}" for runtime, cosine in cosines.items())
    met = size <= max_mb * BYTES_PER_MB and min(cosines.values()) >= min_cosine
    what = f"MiniLM under a budget of {budget}: cosine on the worse of XNNPACK and the plain kernels"
    return Line(what, f"at least {min_cosine}", f"{file_size(size)}; {figures}", met)


def _against_stock_files(
    prepared: PreparedSource, rows: list[Row], exact: Array, folder: Path, worker: Worker
) -> Iterator[Line]:
    """Gives litepick each stock file's size as its budget. A stock file need not be right on the apps' runtimes."""
    entry_point = prepared.source.main_entry_point
    folder.mkdir()

    def size_and_cosine(file: Path) -> tuple[int, float]:
        return file.stat().st_size, _cosine(worker.call(_embed, file, entry_point, rows), exact)

    stock, file = {}, folder / "stock.tflite"
    recipes: list[tuple[str, _Int4, _Int4]] = [(name, None, None) for name in _STOCK_RECIPES]
    for name, table, dense in (*recipes, *((_STOCK_RECIPES[0], *pair) for pair in _TABLES_AND_DENSE)):
        worker.call(_make_stock_file, prepared.folder.model, name, table, dense, file)
        changes = (f"int4 {part} {' '.join(form)}" for part, form in (("table", table), ("dense", dense)) if form)
        stock[", ".join([name, *changes])] = size_and_cosine(file)

    budgets = {str(size): SizeBudget(size_mb=size / BYTES_PER_MB) for size, _ in stock.values()}
    quantize = Quantize("dynamic", VariantSettings(precision="dynamic"), RuntimeSettings(), size_budgets=budgets)
    files = {made.name: made.file for made in quantize.apply_to_graphs(prepared, folder) if made.file}
    margins = {}
    for name, (size, cosine) in sorted(stock.items(), key=lambda item: item[1]):
        # Where the usual file fits, nothing is searched for.
        ours = files.get(name_in_budget("dynamic", str(size)), files["dynamic"])
        our_size, our_cosine = size_and_cosine(next(folder.rglob(ours)))
        assert our_size <= size, f"litepick made no file of {file_size(size)}"
        margins[f"{our_cosine:.4f} against {cosine:.4f} at {file_size(size)} ({name})"] = our_cosine - cosine
    print("\n".join(margins), file=sys.stderr)
    ranked = sorted(margins, key=margins.__getitem__)
    lower = [text for text in ranked if margins[text] < 0]
    measured = f"higher at {len(ranked) - len(lower)} of {len(ranked)} sizes; at worst {'; '.join(lower or ranked[:1])}"
    yield Line(
        "MiniLM at any size: cosine against the best stock file of that size", "never lower", measured, not lower
    )


def _make_stock_file(model: Path, recipe_name: str, table: _Int4, dense: _Int4, file: Path) -> None:
    from litert_quantizer import qtyping

    quantizer = stock_quantizer(recipe_name, model)
    for op, form in (("EMBEDDING_LOOKUP", table), ("FULLY_CONNECTED", dense)):
        if form:
            granularity = qtyping.QuantGranularity(form[0])
            quantizer.add_dynamic_config(".*", qtyping.TFLOperationName(op), 4, granularity, form[1])
    file.unlink(missing_ok=True)
    file.write_bytes(quantizer.quantize().quantized_model)


def _embed(file: Path, entry_point: EntryPoint, rows: list[Row]) -> Array:
    session = Session(file, entry_point.signature, threads=SEVERAL_THREADS)
    return np.concatenate([session.run(row)["embedding"] for row in rows])


def _cosines(file: Path, entry_point: EntryPoint, rows: list[Row], exact: Array) -> dict[str, float]:
    """Runs each sentence as the loaders do, with the shortest signature that has room for it."""
    lengths, numbers_by_length = entry_point.lengths, defaultdict(list)
    for number, row in enumerate(rows):
        numbers_by_length[lengths.shortest_for(token_count(row, lengths)) if lengths else None].append(number)
    runs = {
        (xnnpack, length): numbers if xnnpack else numbers[:_SENTENCES_ON_PLAIN_KERNELS]
        for xnnpack in (True, False)
        for length, numbers in numbers_by_length.items()
    }
    jobs = [
        Job(
            file,
            [{name: ids[:, : length and length.tokens] for name, ids in rows[number].items()} for number in numbers],
            xnnpack,
            length.signature if length else entry_point.signature,
        )
        for (xnnpack, length), numbers in runs.items()
    ]
    cosines = {}
    for runtime, python in RUNTIME_PYTHONS.items():
        by_path: dict[bool, list[float]] = defaultdict(list)
        for ((xnnpack, _), numbers), answer in zip(runs.items(), run_jobs([python], jobs), strict=True):
            if isinstance(answer, str):
                raise RuntimeError(f"{file.name} on {runtime}: {answer}")
            by_path[xnnpack] += [_cosine(row["embedding"], exact[[n]]) for row, n in zip(answer, numbers, strict=True)]
        cosines[runtime] = float(min(map(np.mean, by_path.values())))
    return cosines


def _cosine(vectors: Array, exact: Array) -> float:
    norms = np.linalg.norm(vectors, axis=1) * np.linalg.norm(exact, axis=1)
    return float(np.mean((vectors * exact).sum(axis=1) / norms))
