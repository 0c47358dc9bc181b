"""Measures each line of docs/benchmarks.md, and prints the table. Run it on an otherwise idle machine.

python -m benchmarks [NAME ...]
"""

import importlib
import os
import sys
import tempfile
import time
import traceback
from collections.abc import Iterator
from pathlib import Path

from benchmarks.line import Line
from litepick.core.errors import suggest

NAMES = (
    "shipped_latency",
    "shipped_instructions",
    "phone_estimates",
    "timing_overhead",
    "device_time",
    "pipeline_time",
    "coreml_stage",
    "startup",
    "scale",
    "several_targets",
    "stability",
    "inspect_speed",
    "rewriting",
    "sample_memory",
    "quantizer",
    "trained_quantization",
    "text_encoder",
    "size_budget",
    "onnx_against_pytorch",
    "generators",
    "architectures",
)
_VERDICTS = {True: "yes", False: "**no**", None: "-"}


def main(names: list[str]) -> int:
    for name in set(names) - set(NAMES):
        sys.exit(f"There is no benchmark {name!r}. {suggest(name, NAMES)}")
    if not os.environ.get("LITEPICK_TEST_DATA"):
        sys.exit("Set LITEPICK_TEST_DATA to the folder of real models. docs/development.md describes it.")
    print("| What | Target | Measured | Met |\n|---|---|---|---|", flush=True)
    missed = 0
    with tempfile.TemporaryDirectory() as scratch:
        for name in names or NAMES:
            work = Path(scratch, name)
            work.mkdir()
            for line in _lines(name, work):
                print(f"| {line.what} | {line.target} | {line.measured} | {_VERDICTS[line.met]} |", flush=True)
                missed += line.met is False
    return 1 if missed else 0


def _lines(name: str, work: Path) -> Iterator[Line]:
    started = time.monotonic()
    try:
        yield from importlib.import_module(f"benchmarks.{name}").run(work)
    except Exception as error:  # noqa: BLE001 - the other benchmarks can still run
        traceback.print_exc()
        yield Line(f"The benchmark `{name}`", "runs", f"failed with {type(error).__name__}", False)
    print(f"{name} took {time.monotonic() - started:.0f} s", file=sys.stderr)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
