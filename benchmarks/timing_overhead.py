"""litepick's median against a bare `invoke` loop on the same file, in alternating rounds."""

import time
from contextlib import closing
from pathlib import Path
from statistics import median

from ai_edge_litert.interpreter import Interpreter

from benchmarks.line import Line
from litepick.config.measure import MeasureSettings
from litepick.measure.pace import Pace
from litepick.records.candidate import Candidate
from litepick.targets.bench import BenchJob
from litepick.targets.litert.bench import LiteRtBench
from tests.support.convnets import convnet, images
from tests.support.measuring import hand_over

ROUNDS = 120
_BARE_LOOP_S = 0.1
_CANDIDATE = Candidate(variant="fp32", delegate="xnnpack", options={"threads": 1})


def run(work: Path, rounds: int = ROUNDS) -> list[Line]:
    work.mkdir(parents=True, exist_ok=True)
    lines = []
    for size, side, layers in (("tiny", 16, 2), ("small", 16, 8), ("large", 96, 8)):
        file = work / f"{size}.tflite"
        file.write_bytes(convnet(side, layers))
        ours, bare = _side_by_side(hand_over(work / size, {"fp32": file}, images(side)).job(_CANDIDATE), rounds)
        # Round by round, since a shared machine changes its speed for seconds at a time.
        ratio = median(first / second for first, second in zip(ours, bare, strict=True))
        lines.append(
            Line(
                f"litepick's median against a bare invoke loop, {size} model",
                "within 3%",
                f"{ratio:.3f} times, at {median(bare):.3g} ms",
                abs(ratio - 1) <= 0.03,
            )
        )
    return lines


def _side_by_side(job: BenchJob, rounds: int) -> tuple[list[float], list[float]]:
    settings = MeasureSettings()
    ours, bare = [], []
    with closing(LiteRtBench("off")) as bench:
        pace = Pace(bench.open(), settings)
        for _ in range(rounds):
            found = bench.time(job, pace.round_s, settings.min_runs)
            assert found
            ours.append(found.typical_ms)
            bare.append(_bare_loop_ms(job))
    return ours, bare


def _bare_loop_ms(job: BenchJob) -> float:
    interpreter = Interpreter(job.artifact.path, num_threads=1)
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], job.samples[0]["x"])
    times = []
    deadline = time.perf_counter() + _BARE_LOOP_S
    while (start := time.perf_counter()) < deadline:
        interpreter.invoke()
        times.append(time.perf_counter() - start)
    return median(times) * 1000
