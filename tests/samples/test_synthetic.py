import numpy as np
import pytest

from litepick.core.errors import SampleError
from litepick.samples.hints import ModelHints
from litepick.samples.synthetic import synthetic_rows
from litepick.tflite.reader import read_graph
from litepick.tflite.session import Session
from tests.support.graphs import SIGNATURE, Net
from tests.support.samples import prepare, spec


def embedding(dtype):
    net = Net()
    indices = net.op("CAST", [net.input("image", [1, 200], dtype)], dtype="int32")
    return net.output("out", net.op("GATHER", [net.weights([7, 2]), indices], [1, 200, 2])).build()


def test_no_samples_gives_marked_rows_in_the_configured_range_and_no_calibration(tmp_path):
    inputs = spec([1, 500]), spec([1, 500], "uint8", (0.1, 100), name="level"), spec([], "int32", name="count")
    found = prepare(tmp_path, None, *inputs, range=[-5, 5], ranges={"count": [2, 2]}, calibration_rows=200)
    assert (found.info.kind, found.evaluation.generated, len(found.calibration)) == ("generated", True, 0)
    assert (found.judging().min(), found.judging().max()) == pytest.approx((-5, 5), abs=0.1)
    assert (found.judging("level").min(), found.judging("level").max()) == (50, 150)
    assert found.evaluation[3]["count"].tolist() == 2
    assert (
        found.judging() == prepare(tmp_path / "again", None, *inputs, range=[-5, 5], ranges={"count": [2, 2]}).judging()
    ).all()


def test_range_for_an_unknown_input(tmp_path):
    with pytest.raises(SampleError, match="Did you mean 'image'"):
        prepare(tmp_path, None, spec([1, 2]), ranges={"imgae": [0, 1]})


@pytest.mark.parametrize("dtype", ["int32", "float32"])
def test_indices_cover_their_table_and_stay_inside_it(tmp_path, dtype):
    found = prepare(tmp_path, None, spec([1, 200], dtype), model=embedding(dtype), range=[0, 255])
    assert np.unique(found.judging()).tolist() == list(range(7))
    assert Session(embedding(dtype), SIGNATURE).run(found.evaluation[0])["out"].shape == (1, 200, 2)


def test_real_index_past_the_table_is_refused_before_the_runtime_meets_it(tmp_path):
    np.savez(tmp_path / "s.npz", x=np.full((1, 200), 7))
    with pytest.raises(SampleError, match="the table that it indexes"):
        prepare(tmp_path, tmp_path / "s.npz", spec([1, 200], "int32"), model=embedding("int32"))


@pytest.mark.parametrize("signature", ["decode", "encode"])
def test_lyra_runs_on_generated_integers(test_data, signature):
    model = test_data / "models/lyra_quantizer_multi_signature.tflite"
    inputs = [spec(t.shape, t.dtype, name=name) for name, t in read_graph(model).signatures[signature].inputs.items()]
    session = Session(model, signature)
    outputs = [session.run(row) for row in synthetic_rows(inputs, 3, hints=ModelHints(model, inputs))]
    assert all(np.isfinite(values).all() and values.any() for row in outputs for values in row.values())


def test_vocabulary_of_a_real_text_model_is_found(test_data):
    model = test_data / "models/movie_review_text.tflite"
    inputs = [spec([1, 256], "int32")]
    (row,) = synthetic_rows(inputs, 1, hints=ModelHints(model, inputs))
    words = next(node for node in read_graph(model).subgraph().nodes if node.op == "GATHER").input(0).shape[0]
    assert 0 <= row["image"].min() < 0.9 * words < row["image"].max() < words
