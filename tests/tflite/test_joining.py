import numpy as np

from litepick.tflite.joining import join
from litepick.tflite.reader import read_graph
from litepick.tflite.session import Session
from litepick.tflite.writer import save_graph
from tests.support.graphs import SIGNATURE, Net, build_model, loop


def joined(path, **models):
    save_graph(join({key: read_graph(model) for key, model in models.items()}), path)
    return path


def test_each_signature_gives_its_models_answers_and_calls_its_own_subgraphs(tmp_path):
    models = {"twice": build_model(loop(2)), "five_times": build_model(loop(5))}
    file, row = joined(tmp_path / "m.tflite", **models), {"x": np.float32([[1, -2, 3, -4]])}
    expected = {key: Session(model, SIGNATURE).run(row)["y"] for key, model in models.items()}
    assert not np.allclose(*expected.values())
    for key, answer in expected.items():
        np.testing.assert_array_equal(Session(file, key).run(row)["y"], answer)


def test_weights_that_two_models_share_are_stored_once(tmp_path):
    def dense(rows):
        net = Net()
        return build_model([net.output("y", net.dense(net.input("x", [rows, 64]), 64))])

    assert joined(tmp_path / "m.tflite", one=dense(1), many=dense(8)).stat().st_size < 1.2 * len(dense(1))
