"""The Python loader's pictures and labels. The loaders' rig holds the other two to the same."""

import numpy as np
import pytest

from litepick.bundle.loaders.python.model import LitepickModel
from tests.support.bundles import edit_manifest
from tests.support.pictures import FORMS, PictureModel, drawings, photos, turned
from tests.support.python_loader import HERE


@pytest.mark.parametrize("form", FORMS)
def test_a_picture_is_prepared_as_the_samples_were(tmp_path, form):
    subject = PictureModel(tmp_path, form)
    with LitepickModel(subject.bundle(HERE), state=tmp_path) as model:
        for picture in [*photos(), *drawings(), turned(photos()[0], 6), photos()[1].convert("P")]:
            subject.check(picture, model.prepare(picture)["image"], model.classify(picture, top=2), levels=0)


@pytest.mark.parametrize(
    ("scores", "value", "expected"),
    [
        ("one_probability", 0.25, [("no", 0, 0.75), ("yes", 1, 0.25)]),
        ("one_logit", 0.25, [("yes", 1, 0.25), ("no", 0, -0.25)]),
    ],
)
def test_one_value_ranks_two_labels(tmp_path, scores, value, expected):
    folder = PictureModel(tmp_path, "stretched").bundle(HERE)
    with edit_manifest(folder) as content:
        content["model"] |= {"labels": ["no", "yes"], "classifier": {"output": "scores", "scores": scores}}
    with LitepickModel(folder, state=tmp_path) as model:
        assert model.top_labels({"scores": np.array([[value]])}) == expected


def test_a_manifest_without_them_says_what_to_set(tmp_path):
    folder = PictureModel(tmp_path, "stretched").bundle(HERE)
    with edit_manifest(folder) as content:
        del content["model"]["classifier"], content["model"]["inputs"][0]["image"]
        content["model"]["labels"] = None
    with LitepickModel(folder, state=tmp_path) as model:
        with pytest.raises(ValueError, match=r"Set samples\.range"):
            model.prepare(photos()[0])
        with pytest.raises(ValueError, match=r"Set model\.labels"):
            model.top_labels({})
