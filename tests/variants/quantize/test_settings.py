from pathlib import Path

import pytest
from pydantic import ValidationError
from ruamel.yaml import YAML

from litepick.config.runtime import RuntimeSettings
from litepick.config.runtime_names import tflite_version
from litepick.config.variant import VariantSettings

ROOT = Path(__file__).parents[3]


def test_the_shipped_files_are_valid():
    variants = {path.stem: VariantSettings(**YAML().load(path)) for path in (ROOT / "conf/variant").glob("*.yaml")}
    assert [name for name, settings in variants.items() if settings.uses_accuracy_gate] == ["int8_mixed"]
    assert [(ROOT / path).is_file() for path in variants["int4_dense"].watched_files()] == [True]
    assert RuntimeSettings(**YAML().load(ROOT / "conf/runtime.yaml")) == RuntimeSettings()


@pytest.mark.parametrize(
    "settings",
    [
        {"precision": "INT8", "recipe": "mine.json"},
        {"precision": "fp16", "search": True},
        {"precision": "dynamic", "integer_io": True},
        {"precision": "dynamic", "all_integer": True},
        {"precision": "int8", "dense_bits": 4},
        {"precision": "dynamic", "dynamic_dense": True},
        {"recipe": "mine.json", "keep_float": ["dense"]},
    ],
)
def test_a_setting_that_would_be_ignored_is_refused(settings):
    with pytest.raises(ValidationError, match=f"`{list(settings)[1]}`"):
        VariantSettings(**settings)


@pytest.mark.parametrize(
    ("runtime", "version"),
    [
        ("LiteRT 1.0.1", (2, 17)),
        ("litert 1.4", (2, 19)),
        ("com.google.ai.edge.litert:litert:1.4.1", (2, 19)),
        ("LiteRT v2.1.0", (2, 20)),
        ("LiteRT 3.0", (2, 23)),
        ("TensorFlow Lite 2.10", (2, 10)),
        ("org.tensorflow:tensorflow-lite:2.16.1", (2, 16)),
        ("TensorFlowLiteSwift 2.17.0", (2, 17)),
        ("2.14.0", (2, 14)),
    ],
)
def test_runtimes_as_people_write_them(runtime, version):
    assert tflite_version(runtime) == version


@pytest.mark.parametrize("runtime", [2.1, "2.1.0", "newest", "ONNX 1.4"])
def test_an_unclear_runtime_is_refused(runtime):
    with pytest.raises(ValidationError, match=r"Write it like|needs its library"):
        RuntimeSettings(android=runtime)
