"""The models that the benchmarks run on, each with real samples where there are any."""

import functools
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.hub import MINILM_REPOSITORY, RESNET18_REPOSITORY, minilm_samples, torch_python
from litepick.core.errors import suggest
from litepick.core.worker import Worker
from litepick.records.rows import Array

EXAMPLE = Path(__file__).parents[1] / "models"
MOBILENET_V1, MOBILENET_V2, MINILM = "mobilenet_v1_025_float", "mobilenet_v2", "minilm"
_CROPS = 120
# The side, the values of black and white, and the number of crops.
_PICTURES: dict[str, tuple[int, int, int, int]] = {
    "resnet8_cifar10.h5": (32, 0, 255, _CROPS),
    "vww_mobilenet.h5": (96, 0, 1, _CROPS),
    "resnet8_cifar10_float.tflite": (32, 0, 255, _CROPS),
    f"{MOBILENET_V1}.tflite": (224, -1, 1, 300),
    "deeplabv3_float.tflite": (257, -1, 1, _CROPS),
    "face_detection_fp16.tflite": (128, -1, 1, _CROPS),
    "selfie_segmentation_fp16.tflite": (256, 0, 1, _CROPS),
}
_WITHOUT_SAMPLES = (
    "kws_dscnn_savedmodel",
    "asl_keypoints.keras",
    "mnist_lstm_stateful.tflite",
    "movie_review_text.tflite",
)
_IMAGENET_MEAN, _IMAGENET_DEVIATION = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])


@dataclass(frozen=True)
class Model:
    path: Path  # a file, a folder or hf:NAME
    samples: Path | None
    python: Path | None = None  # with PyTorch
    short_name: str | None = None

    @property
    def name(self) -> str:
        return self.short_name or self.path.stem


def published() -> Path:
    return Path(os.environ["LITEPICK_TEST_DATA"]).resolve() / "models"


def example() -> Model:
    return Model(EXAMPLE / "digits.keras", EXAMPLE / "digits.npz")


def corpus(folder: Path) -> dict[str, Callable[[], Model]]:
    """By name, each made when it is called for. LITEPICK_BENCHMARK_MODELS may list a few."""
    models, modern = published(), published().with_name("modern-models")
    gestures = models / "gesture_point_history.hdf5"
    ready = [
        example(),
        Model(gestures, gestures.with_suffix(".npz")),
        *(Model(file, file.with_suffix(".npz")) for file in sorted(modern.glob("*.tflite"))),
        *(Model(models / name, None) for name in _WITHOUT_SAMPLES),
    ]
    makers: dict[str, Callable[[], Model]] = {
        MOBILENET_V2: partial(mobilenet_v2, folder),
        MINILM: partial(_minilm, folder),
        "resnet18": partial(_resnet18, folder),
        **{Path(name).stem: partial(_with_crops, models / name, folder) for name in _PICTURES},
        **{model.name: partial(replace, model) for model in ready},
    }
    chosen = [name.strip() for name in os.environ.get("LITEPICK_BENCHMARK_MODELS", "").split(",") if name.strip()]
    for name in set(chosen) - set(makers):
        sys.exit(f"The corpus has no model {name!r}. {suggest(name, makers)}")
    return {name: makers[name] for name in chosen or makers}


def _with_crops(path: Path, folder: Path) -> Model:
    return Model(path, _saved(folder / f"{path.name}.npy", photo_crops(*_PICTURES[path.name])))


def _minilm(folder: Path) -> Model:
    return Model(Path(f"hf:{MINILM_REPOSITORY}"), minilm_samples(folder), torch_python(), MINILM)


def _resnet18(folder: Path) -> Model:
    crops = (photo_crops(224, 0, 1) - _IMAGENET_MEAN) / _IMAGENET_DEVIATION
    samples = _saved(folder / "resnet18.npy", np.ascontiguousarray(crops.transpose(0, 3, 1, 2), np.float32))
    return Model(Path(f"hf:{RESNET18_REPOSITORY}"), samples, torch_python(), "resnet18")


def photo_crops(side: int, low: float, high: float, count: int = _CROPS) -> Array:
    random = np.random.default_rng(0)
    photos = [Image.open(file).convert("RGB") for file in sorted((published() / "photos").iterdir())]
    crops = []
    for number in range(count):
        photo = photos[number % len(photos)]
        size = min(photo.size) * random.uniform(0.6, 1)
        left, top = (random.uniform(0, length - size) for length in photo.size)
        crops.append(np.asarray(photo.resize((side, side), box=(left, top, left + size, top + size))))
    return np.asarray(low + np.stack(crops) / 255 * (high - low), np.float32)


@functools.cache
def mobilenet_v2(folder: Path) -> Model:
    """Seeded weights, not trained ones. Several benchmarks share it."""
    crops = photo_crops(224, -1, 1)
    with Worker(600) as worker:
        worker.call(_save_mobilenet_v2, folder / "mobilenet_v2.keras", crops[:24])
    return Model(folder / "mobilenet_v2.keras", _saved(folder / "mobilenet_v2.npy", crops))


def _save_mobilenet_v2(path: Path, images: Array) -> None:
    import keras

    keras.utils.set_random_seed(0)
    model = keras.applications.MobileNetV2(weights=None)
    # With its initial batch-norm statistics the outputs are constant, and any comparison of them passes.
    for layer in model.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0
    model(images, training=True)
    model.save(path)


def _saved(path: Path, rows: Array) -> Path:
    np.save(path, rows)
    return path
