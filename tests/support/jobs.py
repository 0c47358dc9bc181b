"""Jobs for a bench, as the measuring logic would hand them over."""

import numpy as np

from litepick.config.delegate import DelegateSettings
from litepick.core.files import sha256
from litepick.records.candidate import Candidate
from litepick.records.check import IndexEntry
from litepick.targets.bench import BenchJob
from litepick.tflite.reader import read_graph
from tests.support.graphs import SIGNATURE

AWKWARD = """it's "a" $(touch injected) `b`; c:d,é"""


def candidate(delegate, **options):
    defaults = DelegateSettings().combinations(delegate)[0]
    return Candidate(variant="fp32", delegate=delegate, options=defaults | options)


def job_for(model, delegate, *, signature=SIGNATURE, samples=2, timeout_s=120, **options):
    random = np.random.default_rng(0)
    inputs = read_graph(model).signatures[signature].inputs
    rows = [
        {
            name: random.uniform(0, 3, tensor.shape).astype("float32" if tensor.scale else tensor.dtype)
            for name, tensor in inputs.items()
        }
        for _ in range(samples)
    ]
    entry = IndexEntry(name="fp32", format="tflite", precision="fp32", path=str(model), sha256=sha256(model))
    return BenchJob(candidate(delegate, **options), entry, signature, rows, timeout_s)
