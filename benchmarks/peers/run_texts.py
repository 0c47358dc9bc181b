"""Runs tokenized texts on the runtime that is installed for this Python, and writes each model's figure to a file.

python run_texts.py TASK ROWS.npz FIGURES.json THREADS MODEL...

A model is a .tflite, of which each text gets the shortest signature that it fits, or a bundle's folder, which is run by
its own loader. The task `time` gives each model's mean milliseconds, and `memory` one model's peak in megabytes.
"""

import importlib
import importlib.util
import json
import re
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

if importlib.util.find_spec("ai_edge_litert"):
    from ai_edge_litert.interpreter import Interpreter
else:
    from tensorflow.lite.python.interpreter import Interpreter

_ROUNDS = 5

Row = dict[str, Any]


def load(model: str, threads: int) -> Callable[[Row], object]:
    if Path(model).is_dir():
        run: Callable[[Row], object] = sys.modules["litepick_model"].LitepickModel(model, state="state").run
        return run
    interpreter = Interpreter(model, num_threads=threads)
    runners = [interpreter.get_signature_runner(key) for key in interpreter.get_signature_list()]
    by_length = {runner.get_input_details()["input_ids"]["shape"][1]: runner for runner in runners}

    def run_shortest(row: Row) -> object:
        count = row["attention_mask"].sum()
        length = min(length for length in by_length if length >= count)
        return by_length[length](**{name: values[:, :length] for name, values in row.items()})

    return run_shortest


def mean_ms(models: list[str], rows: list[Row], threads: int) -> list[float]:
    """The models take turns, and each turn runs all the texts."""
    runs = [load(model, threads) for model in models]
    turns: list[list[float]] = [[] for _ in models]
    for _ in range(_ROUNDS + 1):
        for run, times in zip(runs, turns, strict=True):
            start = time.perf_counter()
            for row in rows:
                run(row)
            times.append((time.perf_counter() - start) * 1000 / len(rows))
    return [statistics.median(times[1:]) for times in turns]


def peak_mb(models: list[str], rows: list[Row], threads: int) -> list[float]:
    """Counts all that the process comes to hold beyond its imports, the mapped parts of files included."""

    def status_mb(field: str) -> float:
        return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e6

    Path("/proc/self/clear_refs").write_text("5")  # this resets the peak
    before, (model,) = status_mb("VmRSS"), models
    run = load(model, threads)
    for row in rows:
        run(row)
    return [status_mb("VmHWM") - before]


if __name__ == "__main__":
    task, rows_file, figures_file, thread_count, *given = sys.argv[1:]
    for folder in filter(lambda model: Path(model).is_dir(), given):
        sys.path.append(folder)
        importlib.import_module("litepick_model")
        importlib.import_module("ai_edge_litert.compiled_model")
    arrays = dict(np.load(rows_file))
    texts = [{name: values[number] for name, values in arrays.items()} for number in range(len(arrays["input_ids"]))]
    figures = {"time": mean_ms, "memory": peak_mb}[task](given, texts, int(thread_count))
    Path(figures_file).write_text(json.dumps(figures))
