"""The Vision model, fed bare pixels, gives what LiteRT gives on the tensors that the same pictures become."""

import math

import numpy as np
import pytest
from scipy import special

from litepick.bundle.verify import verify
from litepick.core.errors import ManifestError, ModelError
from litepick.core.files import sha256
from litepick.records.check import CheckedVariant
from litepick.records.prepared import PreparedSource
from litepick.records.source import Classifier, Image
from litepick.tflite.session import Session
from litepick.variants.coreml import steps, vision
from litepick.variants.coreml.evaluate import load_runner
from litepick.variants.coreml.library import ct
from litepick.variants.parents import Parent
from tests.support.bundles import PASSED, Build, plan, step
from tests.support.converting import settings_of
from tests.support.coreml_files import FORMATS
from tests.support.entry_points import change_entry_point
from tests.support.graphs import SIGNATURE, Net

LABELS = ["cat", "café", "<dog>"]
PLAIN = Image(layout="nhwc", channels="rgb", height=6, width=5, resize="stretch", range=(-1, 1))
FORMS = {
    "plain": ([1, 6, 5, 3], {}),
    "planes": ([1, 3, 6, 5], {"layout": "nchw", "range": (0, 1), "mean": [0.5, 0.4, 0.3], "std": [0.2, 0.3, 0.4]}),
    "bgr": ([1, 6, 5, 3], {"channels": "bgr", "range": (0, 255), "mean": [9, 50, 99], "std": [60]}),
    "flat grey": ([1, 30], {"channels": "grey"}),
}


def scorer(shape=(1, 6, 5, 3), classes=3, quantization=None):
    """Its scores are small, since a saturated softmax would hide a wrong scale."""
    net = Net()
    x = net.input("image", shape, "uint8" if quantization else "float32", quantization)
    x = net.op("DEQUANTIZE", [x], dtype="float32") if quantization else x
    scores = net.dense(net.reshape(x, [1, math.prod(shape)]), classes)
    return net.output("scores", net.op("MUL", [scores, net.constant(0.2)]))


class Pictured:
    """A converted model whose input is known to be a picture."""

    def __init__(self, convert, net, image=PLAIN, labels=LABELS, scores="per_label"):
        self.result, self.image = convert(net), image
        classifier = Classifier(output="scores", scores=scores) if labels else None
        inputs = [self.result.entry_point.inputs[0].model_copy(update={"image": image})]
        change_entry_point(self.result.folder, inputs=inputs, labels=labels, classifier=classifier)

    def path(self, artifact):
        assert artifact.vision, artifact.notes
        return self.result.coreml_folder / artifact.name / artifact.vision.path

    def run(self, artifact):
        """The Vision model's outputs on an RGB picture, and LiteRT's scores."""
        image, channels = self.image, 1 if self.image.channels == "grey" else 3
        pixels = np.random.default_rng(1).integers(0, 256, (image.height, image.width, channels), np.uint8)
        values = np.interp(pixels[..., ::-1] if image.channels == "bgr" else pixels, (0, 255), image.range)
        values = (values - (image.mean or 0)) / (image.std or 1)
        values = np.moveaxis(values, -1, 0) if image.layout == "nchw" else values
        row = {"image": np.float32(values).reshape(self.result.entry_point.inputs[0].shape)}
        expected = Session(self.result.folder.model, SIGNATURE).run(row)["scores"]
        return load_runner(self.path(artifact)).run({"image": pixels}), expected


@pytest.mark.parametrize("form", [*FORMS, "quantized"])
def test_a_picture_gives_a_label_and_probabilities(convert, form):
    shape, changes = FORMS.get(form, FORMS["plain"])
    net = scorer(shape, quantization=(1 / 40, 128) if form == "quantized" else None)
    model = Pictured(convert, net, PLAIN.model_copy(update=changes))
    for artifact in model.result.coreml(*FORMATS).values():
        about = ct.utils.load_spec(str(model.path(artifact))).description
        assert [feature.type.WhichOneof("Type") for feature in about.input] == ["imageType"]
        assert (about.predictedFeatureName, about.predictedProbabilitiesName) == ("classLabel", "classLabel_probs")
        assert (artifact.vision.label, artifact.vision.sha256) == ("classLabel", sha256(model.path(artifact)))
        assert artifact.inputs[0].shape == shape
        found, scores = model.run(artifact)
        assert found["classLabel"] == LABELS[scores.argmax()]
        assert found["classLabel_probs"] == pytest.approx(
            dict(zip(LABELS, special.softmax(scores[0]), strict=True)), abs=1e-5
        )


def test_every_variant_has_one_and_repeated_labels_stay_apart(convert):
    net = scorer()
    net.outputs = {"logits": net.outputs["scores"], "scores": net.op("SOFTMAX", [net.outputs["scores"]], beta=1.0)}
    model = Pictured(convert, net, labels=["crane", "owl", "crane"])
    for artifact in model.result.coreml("mlmodel_fp16", "mlmodel_int8", "mlpackage_fp16", "mlpackage_int8").values():
        found, scores = model.run(artifact)
        expected = dict(zip(["crane", "owl", "crane_1"], scores[0], strict=True))
        assert found["classLabel_probs"] == pytest.approx(expected, abs=0.01)
        np.testing.assert_allclose(special.softmax(found["logits"]), scores, atol=0.01)


@pytest.mark.parametrize("kind", ["one_logit", "one_probability"])
def test_one_value_gives_two_probabilities(convert, kind):
    model = Pictured(convert, scorer(classes=1), labels=["no", "yes"], scores=kind)
    found, scores = model.run(model.result.coreml("mlmodel")["mlmodel"])
    yes = special.expit(scores.item()) if kind == "one_logit" else scores.item()
    assert found["classLabel_probs"] == pytest.approx({"no": 1 - yes, "yes": yes}, abs=1e-5)


def test_without_labels_the_outputs_are_the_same_arrays(convert):
    net = Net()
    model = Pictured(convert, net.output("scores", net.conv(net.input("image", [1, 6, 5, 3]), 2)), labels=None)
    for artifact in model.result.coreml(*FORMATS).values():
        found, scores = model.run(artifact)
        assert artifact.vision.label is None
        np.testing.assert_allclose(found["scores"], scores, atol=1e-5)


def test_a_picture_with_alpha_has_none(convert):
    model = Pictured(convert, scorer([1, 6, 5, 4]), PLAIN.model_copy(update={"channels": "rgba"}))
    artifact = model.result.coreml("mlmodel")["mlmodel"]
    assert (artifact.status, artifact.vision) == ("built", None)
    assert "without alpha" in artifact.notes[-1]


def test_the_check_sees_swapped_channels(convert, tmp_path, monkeypatch):
    prepared_source = PreparedSource.read(Pictured(convert, scorer()).result.folder)
    parent, settings, twin = Parent.converted(prepared_source), settings_of("mlmodel"), tmp_path / "twin.mlmodel"
    saved = steps.save(settings, parent, prepared_source.source.main_entry_point, twin)
    monkeypatch.setitem(vision._COLORS, "rgb", ct.colorlayout.BGR)
    with pytest.raises(ModelError, match=r"its output 'scores' is off by .* from that of twin\.mlmodel"):
        vision.make(
            settings,
            parent,
            prepared_source,
            prepared_source.source.main_entry_point,
            twin,
            saved,
            tmp_path / "vision.mlmodel",
        )


def test_the_bundle_ships_it_beside_the_array_model_and_verifies_it(convert, tmp_path):
    model, dist = Pictured(convert, scorer()), tmp_path / "dist"
    build = Build(tmp_path / "build", scorer().build())
    for name, artifact in model.result.coreml(*FORMATS).items():
        path = model.result.coreml_folder / name / artifact.file
        build.variants[name] = CheckedVariant(artifact=artifact, path=str(path), accuracy=PASSED)
    build.bundle(dist, ios=plan(step("coreml_native", "mlmodel"), step("cpu")))
    for folder, prefix in ((dist, "ios/"), (dist / "ios", "")):
        shipped = [verify(folder).artifacts[name] for name in FORMATS]
        assert [one.path for one in shipped] == [f"{prefix}tiny.{kind}" for kind in FORMATS]
        assert [one.vision.path for one in shipped] == [f"{prefix}tiny_vision.{kind}" for kind in FORMATS]
    (dist / "ios/tiny_vision.mlmodel").write_text("another model")
    with pytest.raises(ManifestError, match=r"tiny_vision\.mlmodel has 13 bytes"):
        verify(dist)


def test_the_model_sees_only_the_crop_fraction_of_the_box_that_vision_crops(convert):
    model = Pictured(convert, scorer(), PLAIN.model_copy(update={"resize": "crop", "crop_fraction": 0.6}))
    pixels = np.random.default_rng(1).integers(0, 256, (10, 8, 3), np.uint8)
    middle = np.float32(pixels[None, 2:8, 1:6] / 127.5 - 1)
    scores = Session(model.result.folder.model, SIGNATURE).run({"image": middle})["scores"]
    expected = dict(zip(LABELS, special.softmax(scores[0]), strict=True))
    for artifact in model.result.coreml(*FORMATS).values():
        picture = ct.utils.load_spec(str(model.path(artifact))).description.input[0].type.imageType
        assert (picture.height, picture.width) == (10, 8)
        answers = load_runner(model.path(artifact)).run({"image": pixels})
        assert answers["classLabel_probs"] == pytest.approx(expected, abs=1e-5)
