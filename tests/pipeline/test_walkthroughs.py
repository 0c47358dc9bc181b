import json
import re
import shutil
import sys
import sysconfig

import pytest

from litepick.bundle.loaders.python.model import LitepickModel
from tests.support.manual import COLORS, follow, photo_of, write_photos
from tests.support.projects import REPOSITORY, Project

PROGRAMS = sysconfig.get_path("scripts")
STRONGEST_COLOR = """
import keras, numpy
model = keras.Sequential([keras.Input((32, 32, 3)), keras.layers.Conv2D(3, 1, use_bias=False),
    keras.layers.GlobalAveragePooling2D(), keras.layers.Softmax()])
model.set_weights([8 * numpy.eye(3)[::-1].reshape(1, 1, 3, 3)])
model.save("flowers.keras")
"""


@pytest.mark.slow
def test_a_keras_classifier_to_an_android_app(tmp_path):
    Project(tmp_path).run(sys.executable, "-c", STRONGEST_COLOR)
    write_photos(tmp_path / "photos")
    (tmp_path / "app").mkdir()
    printed = follow("A Keras classifier", tmp_path, PROGRAMS)

    assert "samples.range=[BLACK,WHITE]" in printed
    assert "lock file" not in printed and "git add" not in printed
    assert re.search(r"^convert +[\d.]+ (s|min)$", printed, re.MULTILINE) and printed.splitlines()[-1].startswith(
        "Next: "
    )
    manifest = json.loads((tmp_path / "app/model/manifest.json").read_text())
    assert [step["delegate"] for step in manifest["platforms"]["android"]["chain"]] == ["xnnpack", "cpu"]
    assert (tmp_path / "app/model/LitepickModel.kt").is_file()
    with LitepickModel(tmp_path / "flowers/dist/linux", state=tmp_path / "state") as model:
        assert [model.classify(photo_of(color, 99))[0].name for color in COLORS] == COLORS
    vision = Project(tmp_path / "flowers").manifest["artifacts"]["mlmodel"]["vision"]
    assert vision["label"] == "classLabel" and (tmp_path / "flowers/dist" / vision["path"]).is_file()


@pytest.mark.slow
def test_a_tflite_alone(tmp_path, test_data):
    shutil.copy(test_data / "modern-models/shuffle_net.tflite", tmp_path / "model.tflite")
    shutil.copy(test_data / "modern-models/shuffle_net.npz", tmp_path / "samples.npz")
    follow("A `.tflite` alone", tmp_path, PROGRAMS)
    gpu = json.loads(Project(tmp_path).run("litepick", "inspect", "model_gpu.tflite", "--json").output)["delegates"][
        "gpu"
    ]
    assert gpu["delegated"] == gpu["total"]
    assert (tmp_path / "project/baseline.json").is_file() and "mlmodel" in Project(tmp_path / "project").manifest[
        "artifacts"
    ]


@pytest.mark.parametrize(
    "page", [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))], ids=lambda page: page.name
)
def test_every_link_of_the_manual_leads_somewhere(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)(?:#([^)]*))?\)", prose):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.+)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings], file
