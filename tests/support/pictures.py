"""Picture classifiers of each form, bundled, with what the pipeline's own preparation makes of some pictures."""

from dataclasses import dataclass

import numpy as np
from PIL import ExifTags, Image

from litepick.config.model import ModelSettings
from litepick.config.samples import SampleSettings
from litepick.core.layout import SourceFolder
from litepick.records.source import Classifier
from litepick.stages.convert import prepare_source
from litepick.tflite.session import Session, dequantize
from tests.support.bundles import Build, plan, step
from tests.support.graphs import SIGNATURE, Net
from tests.support.samples import prepare, spec

LABELS = ["cat", "café", "<dog>"]
IMAGENET = {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}
FORMS = {
    "stretched": (spec([1, 12, 10, 3]), {"range": [-1, 1]}),
    "cropped planes": (spec([1, 3, 9, 14]), {"range": [0, 1], "image": {"resize": "crop", **IMAGENET}}),
    "padded bgr": (
        spec([1, 12, 10, 3]),
        {"range": [0, 255], "image": {"resize": "pad", "channels": "bgr", "mean": [9, 50, 99]}},
    ),
    "flat grey": (spec([1, 48]), {"range": [0, 16], "image": {"size": [6, 8]}}),
    "with alpha": (spec([1, 8, 8, 4]), {"range": [0, 1]}),
    "quantized": (spec([1, 12, 10, 3], "uint8", (1 / 128, 128)), {}),
}


def photos():
    """Noise, which any other filter or offset would change. Wide, tall, and smaller than the input."""
    random = np.random.default_rng(0)
    sizes = [(23, 64), (57, 31), (5, 4)]
    return [Image.fromarray(random.integers([0, 0, 0, 200], 256, (*size, 4), np.uint8)) for size in sizes]


def drawings():
    """Black, red and white strokes with soft edges on a transparent ground, whose hidden colour is black."""
    alpha = np.zeros((16, 14), np.uint8)
    alpha[3:12, 4], alpha[3:12, 5:8], alpha[3:12, 8] = 90, 255, 170
    inks = [(0, 0, 0), (200, 0, 0), (255, 255, 255)]
    return [Image.fromarray(np.dstack([(alpha > 0)[..., None] * np.uint8(ink), alpha])) for ink in inks]


def turned(picture, orientation):
    """As a camera held that way would have saved it."""
    picture = picture.copy()
    picture.getexif()[ExifTags.Base.Orientation] = orientation
    return picture


def picture_net(tensor, classes=3):
    net = Net()
    steps = tensor.quantization and (tensor.quantization.scale, tensor.quantization.zero_point)
    x = net.input("image", tensor.shape, tensor.dtype, steps)
    x = net.op("DEQUANTIZE", [x], dtype="float32") if steps else x
    return net.output("scores", net.dense(net.reshape(x, [1, int(np.prod(tensor.shape))]), classes))


@dataclass
class PictureModel:
    root: object
    form: str

    def __post_init__(self):
        self.tensor, self.settings = FORMS[self.form]
        self.model = picture_net(self.tensor).build()

    def bundle(self, platform):
        image = self._prepare(photos()[0]).images["image"]
        inputs = [self.tensor.model_copy(update={"image": image, "range": (0, 1)})]
        classifier = Classifier(output="scores", scores="per_label")
        build = Build(self.root / "build", self.model, inputs=inputs, labels=LABELS, classifier=classifier)
        build.bundle(self.root / "dist", **{platform: plan(step("cpu"))})
        return self.root / "dist" / platform

    def check(self, picture, values, labels, levels):
        """`levels` is by how many of 255 a pixel may be off."""
        prepared = self._prepare(picture)
        expected, steps = prepared.judging(), self.tensor.quantization
        expected = dequantize(expected, steps.scale, steps.zero_point) if steps else expected
        level = max(prepared.images["image"].scaling()[0])
        np.testing.assert_allclose(np.ravel(values), expected.ravel(), rtol=0, atol=(levels + 0.01) * level)
        row = {"image": np.float32(values).reshape(self.tensor.shape)}
        scores = Session(self.model, SIGNATURE).run(row)["scores"].ravel()
        best = np.argsort(-scores)[:2]
        assert [label[:2] for label in labels] == [(LABELS[number], number) for number in best]
        np.testing.assert_allclose([label[2] for label in labels], scores[best], rtol=1e-4, atol=1e-4)

    def _prepare(self, picture):
        (self.root / "set").mkdir(exist_ok=True)
        picture.save(self.root / "set" / "only.png", exif=picture.getexif())
        return prepare(self.root, self.root / "set", self.tensor, model=self.model, **self.settings)


def converted(root, model, labels=LABELS, pictures=True, **settings):
    """The convert stage on a .tflite, with a label file and a folder of photos."""
    (root / "photos").mkdir(parents=True)
    for number, photo in enumerate(photos()):
        photo.save(root / "photos" / f"{number}.png")
    (root / "model.tflite").write_bytes(model)
    (root / "labels.txt").write_text("\n".join(labels or []))
    folder = SourceFolder(root / "source")
    given = ModelSettings(
        path=str(root / "model.tflite"),
        samples=str(root / "photos") if pictures else None,
        labels=labels and str(root / "labels.txt"),
    )
    return prepare_source(given, SampleSettings(**settings), folder), folder.model
