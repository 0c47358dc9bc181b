"""A transformer's dynamic-range file on LiteRT's real GPU accelerator, at each of its lengths."""

import numpy as np
import pytest

from litepick.backends.predict import predict
from litepick.records.candidate import Candidate
from litepick.targets.litert.bench import LiteRtBench
from litepick.tflite.reader import read_graph
from litepick.tflite.session import Session
from tests.support.graphs import SIGNATURE
from tests.support.measuring import hand_over
from tests.support.text_nets import token_rows, variants_with_lengths

pytestmark = pytest.mark.rig


@pytest.mark.parametrize("allow_fp16", [False, True])
def test_it_takes_the_dense_layers_and_gives_the_float_graphs_answers(prepared, tmp_path, allow_fp16):
    source, files = variants_with_lengths(prepared, tmp_path, "dynamic")
    graph, bench = read_graph(files["dynamic"]), LiteRtBench("software")
    candidate = Candidate(variant="dynamic", delegate="gpu", options={"allow_fp16": allow_fp16, "threads": 1})
    expected = Session(source.folder.model, SIGNATURE).run(row := token_rows([7])[0])["embedding"]
    try:
        assert bench.open().software_gpu
        for key, signature in graph.signatures.items():
            cut = {name: row[name][:, : tensor.shape[1]] for name, tensor in signature.inputs.items()}
            proof = bench.prove(hand_over(tmp_path / key, files, [cut], key).job(candidate))
            assert proof.coverage.delegated == predict(graph, "gpu", signature=key, compiled_model=True).delegated
            assert proof.coverage.share > 0.8
            assert np.linalg.norm(proof.outputs[0]["embedding"] - expected) < 0.02 * np.linalg.norm(expected)
    finally:
        bench.close()
