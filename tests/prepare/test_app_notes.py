import numpy as np
import pytest

from litepick.prepare.app_notes import find_classifier
from litepick.prepare.labels import labels_in
from litepick.records.source import Classifier, Image
from litepick.samples.image import for_pixels
from litepick.tflite import metadata
from litepick.tflite.flatbuffer import Buffer
from litepick.tflite.reader import read_graph
from tests.support.graphs import Net, build_model
from tests.support.pictures import IMAGENET, LABELS, converted, picture_net
from tests.support.samples import spec

RGB = spec([1, 12, 10, 3])


def test_the_settings_reach_the_record_and_the_file_and_are_read_back_from_it(tmp_path):
    source, file = converted(
        tmp_path / "a", picture_net(RGB).build(), range=[0, 1], image={"resize": "crop", **IMAGENET}
    )
    image = source.main_entry_point.inputs[0].image
    assert image == Image(layout="nhwc", channels="rgb", height=12, width=10, resize="crop", range=(0, 1), **IMAGENET)
    assert source.main_entry_point.classifier == Classifier(output="scores", scores="per_label")
    again, copy = converted(tmp_path / "b", file.read_bytes(), labels=None, pictures=False)
    np.testing.assert_allclose(again.main_entry_point.inputs[0].image.scaling(), image.scaling(), rtol=1e-6)
    assert (again.main_entry_point.labels, copy.read_bytes()) == (LABELS, file.read_bytes())


@pytest.mark.parametrize(("tensor", "image"), [(RGB, {"channels": "bgr"}), (spec([1, 3, 12, 10]), {})])
def test_a_form_that_the_metadata_cannot_name_is_not_called_rgb(tmp_path, tensor, image):
    _, file = converted(tmp_path, picture_net(tensor).build(), range=[-1, 1], image=image)
    assert metadata.stated_pixels(read_graph(file), 0, 0) == metadata.Pixels([127.5] * 3, [127.5] * 3, None)


def test_a_shape_and_a_range_alone_make_no_picture(tmp_path):
    model = picture_net(RGB).build()
    source, file = converted(tmp_path, model, labels=None, pictures=False, range=[0, 1])
    assert (source.main_entry_point.inputs[0].image, source.main_entry_point.classifier, file.read_bytes()) == (
        None,
        None,
        model,
    )


def test_two_labels_name_a_single_value_but_stay_out_of_the_file(tmp_path):
    source, file = converted(tmp_path, picture_net(RGB, classes=1).build(), ["no", "yes"], range=[-255, 255])
    assert (source.main_entry_point.classifier.scores, labels_in(file)) == ("one_logit", None)


@pytest.mark.parametrize(("shape", "fits"), [([2], True), ([1, 2], True), ([1, 2, 1, 1], True), ([2, 1], False)])
def test_a_batch_is_not_taken_for_the_classes(tmp_path, shape, fits):
    assert bool(find_classifier([spec(shape)], ["no", "yes"], tmp_path / "absent")) == fits


def test_damaged_metadata_is_replaced():
    graph = read_graph(build_model([picture_net(RGB)], {metadata.NAME: b"about this model"}))
    assert (metadata.stated_pixels(graph, 0, 0), metadata.label_files(graph)) == (None, [])
    pixels = metadata.Pixels([1.0], [2.0], "rgb")
    notes = [metadata.TensorNote("image", pixels)], [metadata.TensorNote("scores", label_file="names")]
    graph = read_graph(build_model([picture_net(RGB)], {metadata.NAME: metadata.with_notes(graph, "tiny", 0, *notes)}))
    assert (metadata.stated_pixels(graph, 0, 0), metadata.label_files(graph)) == (pixels, ["names"])


@pytest.mark.slow
def test_a_published_models_own_metadata_is_kept_beside_a_new_range(test_data, tmp_path):
    original = test_data / "models/deeplabv3_float.tflite"
    source, same = converted(tmp_path / "a", original.read_bytes(), labels=None, pictures=False)
    assert source.main_entry_point.inputs[0].image.mean == [127.5]
    assert read_graph(same).metadata[metadata.NAME] == read_graph(original).metadata[metadata.NAME]
    _, file = converted(tmp_path / "b", original.read_bytes(), labels=None, range=[0, 1])
    old, new = (Buffer(read_graph(path).metadata[metadata.NAME]).root() for path in (original, file))
    assert [new.text(field) for field in (0, 1, 4, 5)] == [old.text(field) for field in (0, 1, 4, 5)] != [""] * 4
    assert labels_in(file) == labels_in(original)
    assert metadata.stated_pixels(read_graph(file), 0, 0).std == [255] * 3


@pytest.mark.parametrize(
    ("dtype", "quantization", "is_raw"),
    [("uint8", (1 / 128, 128), True), ("int8", (1 / 127.5, -1), True), ("uint8", (1 / 120, 128), False)],
)
def test_metadata_that_nearly_says_raw_pixels_gives_exactly_those(tmp_path, dtype, quantization, is_raw):
    tensor, net = spec(RGB.shape, dtype, quantization), Net()
    floats = net.op("DEQUANTIZE", [net.input("image", RGB.shape, dtype, quantization)], dtype="float32")
    net.output("scores", net.dense(floats, 3))
    notes = [metadata.TensorNote("image", metadata.Pixels([127.5], [127.5], "rgb"))], [metadata.TensorNote("scores")]
    model = build_model([net], {metadata.NAME: metadata.with_notes(read_graph(net.build()), "tiny", 0, *notes)})
    source, file = converted(tmp_path, model, labels=None, pictures=False)
    pixels = np.arange(256).repeat(3).reshape(-1, 3)
    fed = for_pixels(tensor, source.main_entry_point.inputs[0].image)(pixels, "")
    assert (np.array_equal(fed, pixels + np.iinfo(dtype).min), file.read_bytes()) == (is_raw, model)
