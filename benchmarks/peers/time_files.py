"""Times .tflite files side by side on the runtime that is installed for this Python, and saves their answers.

python time_files.py SAMPLES.npz OUTPUT RESULTS.npz FILE...

For the file at position N, the results hold `ms_N`, its CPU time in each round, and `answers_N`, the output named
OUTPUT for each sample. Each round runs every file once on one thread, so that they share the machine's noise.
"""

import importlib.util
import sys
import time

import numpy as np

if importlib.util.find_spec("ai_edge_litert"):
    from ai_edge_litert.interpreter import Interpreter
else:
    from tensorflow.lite.python.interpreter import Interpreter

samples_file, output, results_file, *files = sys.argv[1:]
samples = dict(np.load(samples_file))
runners = [Interpreter(file, num_threads=1).get_signature_runner() for file in files]
results: dict[str, list[object]] = {f"{kind}_{n}": [] for kind in ("ms", "answers") for n in range(len(files))}
for row in range(len(next(iter(samples.values())))):
    inputs = {name: values[row : row + 1].astype(np.int32) for name, values in samples.items()}
    # The order changes from round to round, since the file that runs second finds the processor's caches otherwise.
    for position, runner in sorted(enumerate(runners), key=lambda entry: entry[0], reverse=row % 2 == 1):
        start = time.process_time()
        answer = runner(**inputs)[output]
        results[f"ms_{position}"].append((time.process_time() - start) * 1000)
        results[f"answers_{position}"].append(answer[0])
np.savez(results_file, **results)  # type: ignore[arg-type]
