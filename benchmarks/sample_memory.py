"""Peak memory of reading samples, running the model on them and judging it, as the set grows tenfold."""

import resource
import sys
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.line import Line
from litepick.accuracy.recognition import find_roles
from litepick.accuracy.scores import read_labels
from litepick.accuracy.verdict import judge
from litepick.accuracy.warnings import sample_warnings
from litepick.config.accuracy import AccuracySettings
from litepick.config.samples import SampleSettings
from litepick.core.layout import SourceFolder
from litepick.core.worker import Worker
from litepick.records.rows import Rows
from litepick.records.source import TensorSpec
from litepick.samples.prepare import prepare_samples
from litepick.tflite.half_precision import assess_half_precision
from litepick.tflite.session import Session

FEW, MANY = 1_000, 10_000
SIDE = 64
CLASSES = 10
TARGET = 1.2
_SIGNATURE = "serving_default"
_INPUT = TensorSpec(name="image", shape=[1, SIDE, SIDE, 3], dtype="float32")


def run(work: Path, few: int = FEW, many: int = MANY) -> list[Line]:
    work.mkdir(parents=True, exist_ok=True)
    model = _write_model(work / "model.tflite")
    sets = {count: _write_sets(work / str(count), count) for count in (few, many)}
    lines = []
    for kind in sets[few]:
        peaks = []
        for count in (few, many):
            with Worker(timeout_s=600) as worker:
                peaks.append(worker.call(_peak_megabytes, model, sets[count][kind], count, work / "source"))
        ratio = peaks[1] / peaks[0]
        lines.append(
            Line(
                what=f"Peak memory with {many:,} sample images against {few:,}, {kind}, every one kept",
                target=f"at most {TARGET} times",
                measured=f"{ratio:.2f} times ({peaks[1]:.0f} MB against {peaks[0]:.0f} MB)",
                met=ratio <= TARGET,
            )
        )
    return lines


def _write_model(path: Path) -> Path:
    """Small, so that the model's own memory cannot hide the samples'."""
    from tests.support.graphs import Net  # here, to keep it out of the measured process

    net = Net()
    features = net.conv(net.input(_INPUT.name, _INPUT.shape), 4)
    net.output("scores", net.op("SOFTMAX", [net.dense(features, CLASSES)], beta=1.0)).write(path)
    return path


def _write_sets(folder: Path, count: int) -> dict[str, Path]:
    coarse = np.random.default_rng(0).integers(0, 256, (count, 8, 8, 3), np.uint8)
    pictures, labels = coarse.repeat(SIDE // 8, axis=1).repeat(SIDE // 8, axis=2), np.arange(count) % CLASSES
    for number, (pixels, label) in enumerate(zip(pictures, labels, strict=True)):
        file = folder / "pictures" / str(label) / f"{number}.jpg"
        file.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(file)
    np.savez_compressed(folder / "samples.npz", x=pictures, y=labels)
    return {"in a folder": folder / "pictures", "in a compressed .npz": folder / "samples.npz"}


def _peak_megabytes(model: Path, samples: Path, count: int, root: Path) -> float:
    # With the default limits the large set would be cut down, and the figure would say nothing about streaming.
    settings = SampleSettings(range=(0, 255), evaluation_rows=count, max_megabytes=10**6)
    folder = SourceFolder(root).entry_point(_SIGNATURE)
    info = prepare_samples(str(samples), settings, [_INPUT], folder, model=model, class_names=None).info
    assert info.evaluation_rows + info.calibration_rows == count
    session, rows = Session(model, _SIGNATURE), Rows(folder.evaluation)
    Rows.write(folder.reference, map(session.run, rows))
    roles = find_roles(Rows(folder.reference), rows, read_labels(folder.labels))
    sample_warnings(folder, info, roles)
    assess_half_precision(model, _SIGNATURE, rows)
    found = judge(map(session.run, rows), Rows(folder.reference), roles, AccuracySettings(), read_labels(folder.labels))
    assert found.rows == len(rows)
    return _own_peak_bytes() / 2**20


def _own_peak_bytes() -> int:
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    # On Linux `ru_maxrss` starts from the parent's, which here held the whole set.
    return 1024 * int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
