"""Which role an output gets, from its values, the graph's last step, the labels and the user's word."""

import numpy as np
import pytest

from litepick.accuracy.recognition import Clues, find_roles
from litepick.config.model import ModelSettings
from litepick.core.errors import ConfigError
from litepick.tflite.heads import heads_of
from litepick.tflite.reader import read_graph
from tests.support.graphs import SIGNATURE, Net
from tests.support.outputs import detections, noise, rows, sigmoid, softmax

CLASS = np.arange(200) % 10
TRAINED = np.float32(8 * np.eye(10)[CLASS] + noise(200, 10))
RECTIFIED = np.maximum(3 * noise(200, 128), 0)
UNIT = RECTIFIED / np.linalg.norm(RECTIFIED, axis=1, keepdims=True)
WALK = np.cumsum(noise(200, 96), axis=1)


def roles_of(values, head, labels=None, inputs=(), **clues):
    return find_roles(rows(out=np.float32(values)), inputs, labels, Clues({"out": head}, **clues))


@pytest.mark.parametrize(
    ("values", "head", "names"),
    [
        (softmax(noise(200, 10) / 10), "unknown", "classes"),
        (np.log(softmax(TRAINED)), "unknown", "classes"),
        (TRAINED, "linear", "classes"),
        (4 * np.sign(noise(200, 1)) * [1, -1] + noise(200, 2) / 4, "linear", "classes"),
        (noise(200, 10) / 3, "linear", "classes regression"),
        (5 * noise(200, 3), "linear", "regression classes"),
        (sigmoid(8 * noise(200, 1)), "sigmoid", "classes"),
        (sigmoid(noise(200, 4)), "sigmoid", "regression classes"),
        (0.5 + noise(200, 1) / 10, "linear", "regression"),
        (8 * noise(200, 1) + noise(200, 24), "linear", "regression"),
        (WALK, "linear", "regression"),
        (WALK, "hidden", "regression"),
        (UNIT, "hidden", "embedding"),
        (UNIT[:, :4] / np.linalg.norm(UNIT[:, :4] + 1e-9, axis=1, keepdims=True), "hidden", "regression"),
        (RECTIFIED, "hidden", "features embedding"),
        (3 * noise(200, 128), "linear", "features embedding"),
        (3 * noise(200, 50), "linear", "classes features embedding regression"),
        (60 + 9 * noise(200, 64), "linear", "features embedding regression"),
        (3 * noise(20, 30, 128) ** 3, "hidden", "features"),
        (softmax(noise(8, 6, 6, 3)), "unknown", "mask"),
        (CLASS[:, np.newaxis], "arg_max", "classes"),
    ],
    ids=[
        *["a flat softmax", "a log-softmax", "trained logits", "two logits", "small logits", "a point", "an alarm"],
        *["a box", "a fraction", "temperatures", "a forecast", "a forecast with a skip", "a unit vector after a ReLU"],
        *["a quaternion", "pooled features", "a projection", "fifty numbers", "many prices"],
        *["an encoder's steps", "pixels' classes", "an arg-max"],
    ],
)
def test_without_labels(values, head, names):
    assert roles_of(values, head).names("out") == names.split()


@pytest.mark.parametrize(
    ("values", "head", "labels", "names", "labelled"),
    [
        (noise(200, 10) / 3, "linear", CLASS, "classes", True),
        (TRAINED, "linear", TRAINED + noise(200, 10, seed=1), "regression", True),
        (sigmoid(8 * noise(200, 1)), "sigmoid", sigmoid(7 * noise(200)), "regression", True),
        (30 + 9 * noise(200, 1), "linear", np.int64(30 + 9 * noise(200)), "regression", True),
        (noise(200, 1), "linear", np.int64(noise(200) > 0), "classes", True),
        (UNIT, "hidden", CLASS, "embedding", False),
        (RECTIFIED, "hidden", CLASS, "features embedding", False),
    ],
    ids=["classes", "targets", "fractions", "ages", "one logit", "identities", "features of known classes"],
)
def test_with_labels(values, head, labels, names, labelled):
    found = roles_of(values, head, labels)
    assert (found.names("out"), found.labelled == "out") == (names.split(), labelled)


@pytest.mark.parametrize("head", ["linear", "hidden"])
def test_a_forecast_of_many_unrelated_series_is_a_regression(head):
    series = np.float32(20 * noise(200, 1, 64) + noise(200, 1, 64, seed=1) * np.arange(9)[:, np.newaxis])
    assert roles_of(series[:, 8], head, inputs=rows(x=series[:, :8])).names("out") == ["regression"]


def test_class_names_and_state_settle_a_role():
    assert roles_of(noise(200, 10) / 3, "linear", class_names=10).names("out") == ["classes"]
    assert roles_of(noise(200, 10) / 3, "linear", state={"out"}).names("out") == ["features"]


@pytest.mark.parametrize("declared", [{}, {"out": "mask"}])
@pytest.mark.parametrize(("shape", "axis"), [((15, 12, 12), 1), ((12, 12, 15), 3), ((15, 15, 15), 3)])
def test_class_names_show_the_class_axis_of_a_mask_with_many_classes(shape, axis, declared):
    values = np.random.default_rng(0).normal(size=(8, *shape))
    role = roles_of(values, "linear", class_names=15, declared=declared).by_output["out"][0]
    assert (role.name, role.axis, role.width) == ("mask", axis, 15)


@pytest.mark.parametrize(
    ("picture", "shape", "axis"),
    [
        ((3, 48, 48), (15, 12, 12), 1),
        ((3, 50, 80), (15, 13, 20), 1),
        ((48, 48, 3), (15, 12, 12), 1),
        ((3, 48, 48), (12, 12, 15), 3),
        ((50, 80, 3), (13, 20, 15), 3),
        ((48, 48, 3), (15, 15, 15), 3),
    ],
)
def test_the_pictures_proportions_show_the_class_axis_of_a_mask_with_no_class_names(picture, shape, axis):
    random = np.random.default_rng(0)
    inputs = rows(picture=random.random((8, *picture), np.float32))
    role = roles_of(random.normal(size=(8, *shape)), "linear", inputs=inputs, declared={"out": "mask"}).by_output["out"]
    assert (role[0].axis, role[0].width) == (axis, 15)


def test_every_output_of_a_detector_is_its_detections():
    found = find_roles(rows(**detections(20), count=np.full(20, 5, "float32")))
    assert {name: found.names(name) for name in found.by_output} == {
        name: ["detections"] for name in ("boxes", "classes", "scores", "count")
    }


@pytest.mark.parametrize(
    ("input_shape", "head", "box_size", "is_detector"),
    [
        ((1, 8, 8, 3), "concatenation", 640, True),
        ((1, 192), "concatenation", 640, False),
        ((1, 8, 8, 3), "linear", 640, False),
        ((1, 8, 8, 3), "concatenation", 2, False),
    ],
    ids=["a detector", "no picture", "one layer", "one unit"],
)
def test_a_grid_of_boxes_in_pixels_beside_scores_is_a_raw_head(input_shape, head, box_size, is_detector):
    grid = sigmoid(noise(20, 7, 7, 6)) * [box_size, box_size, box_size, box_size, 1, 1]
    found = roles_of(grid, head, inputs=[{"x": np.zeros(input_shape, "float32")}] * 20)
    assert (found.names("out") == ["detections"]) == is_detector


@pytest.mark.parametrize("role", ["classes", "mask", "detections", "regression", "embedding", "features", "residual"])
@pytest.mark.parametrize("labels", [None, CLASS])
def test_the_users_word_overrules(role, labels):
    assert roles_of(TRAINED, "linear", labels, rows(x=noise(200, 10)), declared={"out": role}).names("out") == [role]


@pytest.mark.parametrize(("role", "message"), [("embedding", "no vector"), ("residual", "no input has its size")])
def test_a_role_that_cannot_fit_is_refused(role, message):
    with pytest.raises(ConfigError, match=message):
        roles_of(noise(200, 1), "linear", inputs=rows(x=noise(200, 3)), declared={"out": role})


def test_roles_are_read_as_people_type_them():
    typed = {"a": "Embeddings", "b": "class", "c": " feature", "d": "masks"}
    assert list(ModelSettings(outputs=typed).outputs.values()) == ["embedding", "classes", "features", "mask"]
    with pytest.raises(ValueError, match="regression"):
        ModelSettings(outputs={"a": "number"})


def test_the_last_step_is_found_through_shapes_and_constants():
    net = Net()
    x = net.input("x", [1, 4])
    plain, rectified = net.dense(x, 4), net.dense(x, 4, fused_activation_function="RELU")
    net.output("linear", net.reshape(net.op("MUL", [plain, net.weights([4], "float16")]), [1, 2, 2]))
    net.output("sigmoid", net.op("LOGISTIC", [plain])).output("hidden", net.reshape(rectified, [4]))
    net.output("unknown", net.op("SIN", [plain]))
    net.output("concatenation", net.op("CONCATENATION", [plain, rectified], [1, 8], axis=1))
    assert heads_of(read_graph(net.build()), SIGNATURE) == {name: name for name in net.outputs}
