"""A SourceFolder made straight from a .tflite and its rows, with no converter."""

import numpy as np

from litepick.accuracy.recognition import Clues, find_roles
from litepick.core.layout import SourceFolder
from litepick.records.rows import Rows
from litepick.records.source import HalfPrecision, SampleInfo, TensorSpec
from litepick.tflite.heads import heads_of
from litepick.tflite.reader import read_graph
from litepick.tflite.session import Session
from litepick.variants.quantize.calibration import calibrate
from tests.support.entry_points import a_source
from tests.support.graphs import SIGNATURE


def random_rows(model, count, signature=SIGNATURE, seed=0):
    """Normal floats, and integers from 0 to 7."""
    random = np.random.default_rng(seed)

    def values(tensor):
        drawn = random.normal(size=tensor.shape) if tensor.dtype == "float32" else random.integers(0, 8, tensor.shape)
        return drawn.astype(tensor.dtype)

    inputs = read_graph(model).signatures[signature].inputs
    return [{name: values(tensor) for name, tensor in inputs.items()} for _ in range(count)]


def source_folder(root, model, rows=None, *, signature=SIGNATURE, generated=False, quantized=False, role=None):
    """Half of the rows calibrate and half judge. `role` is declared for every output."""
    folder = SourceFolder(root)
    root.mkdir(parents=True)
    folder.model.write_bytes(model)
    entry = folder.entry_point(signature)
    rows = rows or random_rows(model, 128, signature)
    calibration, evaluation = Rows.write(entry.calibration, rows[::2]), Rows.write(entry.evaluation, rows[1::2])
    Rows.write(entry.reference, map(Session(folder.model, signature).run, evaluation))
    if not generated and not quantized:
        calibrate(folder.model, signature, calibration, entry.ranges)
    interface = read_graph(model).signatures[signature]
    clues = Clues(
        heads_of(read_graph(model), signature), declared=dict.fromkeys(interface.outputs if role else (), role)
    )
    a_source(
        name="net",
        source_sha256="0" * 64,
        format="tflite",
        signature=signature,
        inputs=_specs(interface.inputs),
        outputs=_specs(interface.outputs),
        roles=find_roles(Rows(entry.reference), evaluation, clues=clues),
        quantized=quantized,
        samples=SampleInfo(
            kind="generated" if generated else "real",
            evaluation_rows=len(evaluation),
            calibration_rows=len(calibration),
        ),
        half_precision=HalfPrecision(safe=True, detail=""),
    ).write(folder.record)
    return folder


def _specs(tensors):
    return [
        TensorSpec(name=name, shape=list(tensor.shape), dtype=tensor.dtype, index=index)
        for index, (name, tensor) in enumerate(tensors.items())
    ]
