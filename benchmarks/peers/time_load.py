"""Prints the milliseconds of one load in this new process, with the imports left out.

python time_load.py loader FOLDER STATE
python time_load.py runtime FILE THREADS [WEIGHT_CACHE]

The first times the loader in FOLDER. The second times only LiteRT's CompiledModel on the CPU.
"""

import importlib
import sys
import time

from ai_edge_litert.compiled_model import CompiledModel, CpuOptions, HardwareAccelerator, Options

kind, path, *settings = sys.argv[1:]
if kind == "loader":
    sys.path.insert(0, path)
    for late_import in ("ai_edge_litert.interpreter", "tokenizers"):
        importlib.import_module(late_import)
    loader = importlib.import_module("litepick_model")
    began = time.perf_counter()
    model = loader.LitepickModel(path, state=settings[0])
    ended = time.perf_counter()
    assert model.step["delegate"] == "xnnpack", model.skipped
else:
    on_cpu = CpuOptions(num_threads=int(settings[0]), xnnpack_weight_cache_path="".join(settings[1:]))
    began = time.perf_counter()
    model = CompiledModel.from_file(path, options=Options(HardwareAccelerator.CPU, cpu_options=on_cpu))
    ended = time.perf_counter()
print(f"load_ms {1000 * (ended - began)}")
