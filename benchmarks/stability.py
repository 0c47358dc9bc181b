"""Whether the host's chain, and `diff` against a baseline, hold still while another process keeps a core busy."""

import contextlib
import io
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from benchmarks.line import Line
from litepick.core.lifetime import signal_when_parent_dies
from litepick.diff.manifests import compare
from litepick.records.check import Check
from litepick.records.manifest import Manifest
from litepick.records.measurement import TargetResult
from litepick.records.source import Source
from litepick.targets.litert.bench import LiteRtBench
from litepick.variants.quantize.describe import describe
from tests.support import results
from tests.support.convnets import convnet, images
from tests.support.measuring import Handover, hand_over

REPEATS = 20
_SLOWER_EVERY = 4
_SIDE, _LAYERS, _MORE_LAYERS = 32, 10, 13


@dataclass(frozen=True)
class _Model:
    handover: Handover
    check: Check

    def measure(self) -> TargetResult:
        result: TargetResult = self.handover.measure(LiteRtBench("off"))
        return result

    def manifest(self, result: TargetResult, baseline: Manifest | None = None) -> Manifest:
        measured = results.a_result("host", self.check, result.device, result.measurements)
        manifest: Manifest = results.a_manifest(self.check, [measured], platforms=[], baseline=baseline)
        return manifest


def run(work: Path, repeats: int = REPEATS) -> list[Line]:
    usual, deeper = _model(work / "usual", _LAYERS), _model(work / "deeper", _MORE_LAYERS)
    with _busy_process(), contextlib.redirect_stderr(io.StringIO()):
        baseline = usual.manifest(usual.measure())
        again, slower = [], []
        for number in range(repeats):
            again.append(usual.measure())
            if number % _SLOWER_EVERY == 0:
                slower.append(deeper.measure())
    manifests = list(map(usual.manifest, again))
    same = Counter(map(_chain, manifests)).most_common(1)[0][1]
    # Under other hashes, as after retraining: `diff` never calls the very same file slower, whatever the noise.
    retrained = _Model(usual.handover, _check(usual.handover, "retrained"))
    alarms = sum(compare(baseline, retrained.manifest(result, baseline)).regressed for result in again)
    # Against every run as the baseline: with one, the figure would hang on the machine's speed during that run.
    reports = [compare(old, deeper.manifest(new, old)) for old in manifests for new in slower]
    causes = Counter(next((one.what for one in r.findings if one.status == "regression"), None) for r in reports)
    caught = len(reports) - causes[None]
    return [
        Line(
            "The host's chain beside a busy process",
            "the same 19 times in 20",
            f"{same} in {repeats}",
            same >= repeats - 1,
        ),
        Line("False alarms of `diff` in those runs", "none", f"{alarms} in {repeats}", not alarms),
        Line(
            "`diff` on a model with 30% more layers",
            "always caught",
            f"caught in {caught} of {len(reports)} pairs of runs: {causes['latency']} by latency, "
            f"{causes['compute']} by compute",
            not causes[None],
        ),
    ]


def _model(folder: Path, layers: int) -> _Model:
    folder.mkdir(parents=True, exist_ok=True)
    files = {name: folder / f"{name}.tflite" for name in ("fp32", "int8")}
    for name, file in files.items():
        file.write_bytes(convnet(_SIDE, layers, int8=name == "int8"))
    handover = hand_over(folder, files, images(_SIDE))
    return _Model(handover, _check(handover, folder.name))


def _check(handover: Handover, model: str) -> Check:
    """Size and accuracy are the same for every model, so that only timings and compute can raise an alarm."""
    variants = []
    for entry in handover.index.variants:
        compute = describe(entry.name, Path(entry.path), Source.read(handover.source.record).main_entry_point).compute
        artifact = {"sha256": results.a_hash(model + entry.name), "compute": compute}
        variants.append(results.a_variant(entry.name, artifact=artifact))
    check: Check = results.a_check(*variants, source_sha256=results.a_hash(model))
    return check


def _chain(manifest: Manifest) -> str:
    (plan,) = manifest.platforms.values()
    return str([step.candidate.label for step in plan.chain])


@contextlib.contextmanager
def _busy_process() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"], preexec_fn=signal_when_parent_dies) as process:
        try:
            yield
        finally:
            process.kill()
