"""Folders that the real transformers, timm and sentence-transformers saved, against those libraries' own answers."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from tokenizers import Tokenizer

from litepick.config.model import ModelSettings
from litepick.config.samples import SampleSettings
from litepick.core.errors import ModelError
from litepick.core.layout import SourceFolder
from litepick.records.card import Pooling
from litepick.records.rows import Rows
from litepick.samples.card_settings import with_card_defaults
from litepick.samples.prepare import prepare_samples
from litepick.sources import hub
from litepick.sources.child_process import ChildProcess
from litepick.sources.hub import model as hub_model
from litepick.sources.origin import Origin
from litepick.tflite.session import Session
from tests.support.converting import Converted
from tests.support.graphs import SIGNATURE
from tests.support.samples import model_taking, spec

pytestmark = pytest.mark.rig

PICTURE_MODELS = ["timm", "timm_backbone", "vit", "vit_without_pooler", "convnext", "mobilevit", "yolos"]
LABELS = ["no", "sí", "maybe"]
NEGATED_BERT = """
from transformers import BertForSequenceClassification

class Negated(BertForSequenceClassification):
    def forward(self, input_ids, attention_mask, token_type_ids, **options):
        return {"logits": -super().forward(input_ids, attention_mask, token_type_ids, **options).logits}
"""


@pytest.fixture(scope="module")
def saved(python, tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    blobs = np.random.default_rng(0).integers(0, 256, (3, 4, 3), np.uint8)
    Image.fromarray(blobs).resize((400, 300), Image.Resampling.BICUBIC).save(folder / "photo.png")
    subprocess.run([python, Path(__file__).with_name("save_hub_models.py"), folder], check=True, timeout=600)
    return folder


@pytest.fixture(scope="module")
def child(python, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_HOME", str(tmp_path_factory.mktemp("hf")))  # transformers copies a model's own code there
        return ChildProcess(hub_model._PROGRAM, str(python))


@pytest.fixture
def load(saved, python, child, monkeypatch, tmp_path):
    """Loads every model in the same process, so that the libraries are imported only once."""
    monkeypatch.setattr(hub_model, "ChildProcess", lambda *_: child)

    def load(name, **settings):
        return hub.load(Origin(saved / name, "m", "m"), ModelSettings(python=str(python), **settings), tmp_path)

    return load


def expected(folder):
    """Returns the inputs that the library made, and its outputs."""
    arrays = np.load(folder / "expected.npz")
    return [{key.partition(".")[2]: arrays[key] for key in arrays if key.startswith(side)} for side in ("in", "out")]


def with_shapes(model, inputs):
    return [spec.model_copy(update={"shape": list(inputs[spec.name].shape)}) for spec in model.inputs]


@pytest.mark.parametrize("name", [*PICTURE_MODELS, "bert", "answers", "cased", "dense", "wav2vec2"])
def test_the_inputs_and_answers_are_the_librarys(saved, load, name):
    model, (inputs, outputs) = load(name), expected(saved / name)
    assert {spec.name for spec in model.inputs} == inputs.keys()
    answers = model.run(inputs)
    assert answers.keys() == outputs.keys()
    for output, values in outputs.items():
        np.testing.assert_allclose(answers[output], values, atol=1e-5 * np.abs(values).max())


@pytest.mark.parametrize("name", PICTURE_MODELS)
def test_a_photo_is_prepared_as_the_library_prepares_it(saved, load, name, tmp_path):
    card, photos = load(name).card, tmp_path / "photos"
    photos.mkdir()
    shutil.copy(saved / "photo.png", photos)
    settings = with_card_defaults(SampleSettings(), card, str(photos))
    inputs = [spec([1, 3, *settings.image.size])]
    folder = SourceFolder(tmp_path / "source").entry_point(SIGNATURE)
    folder.root.mkdir(parents=True)
    folder.model.write_bytes(model_taking(inputs))
    prepare_samples(str(photos), settings, inputs, folder, model=folder.model, class_names=None, card=card)
    ours, theirs = Rows(folder.evaluation)[0]["image"], expected(saved / name)[0]["pixel_values"]
    assert ours.shape == theirs.shape
    assert np.abs(ours - theirs).mean() < 0.012 * np.ptp(theirs)  # the libraries crop at whole pixels


def test_the_card_says_what_the_outputs_mean(load):
    assert load("timm").card.labels[1].startswith("goldfish")
    assert load("convnext").card.picture.crop_fraction == 0.875
    assert (load("vit").card.labels, load("bert").card.roles) == (LABELS, {"logits": "classes"})
    assert load("mobilevit").card.labels is None  # its names are LABEL_0 and LABEL_1
    assert (load("yolos").card.labels, load("yolos").card.detector_form) == (LABELS, "detr")
    assert load("timm_backbone").card.embedding == load("dense").card.embedding == "embedding"
    assert (load("mean").card.pooling, load("dense").card.pooling) == (Pooling(mode="mean", normalize=True), None)
    assert load("wav2vec2").card.feature_extractor["sampling_rate"] == 16000


@pytest.mark.parametrize(("name", "max_length"), [("bert", 20), ("cased", 20), ("mean", 12), ("dense", 12)])
def test_the_tokenizer_has_the_repositorys_case_prompt_and_limit(saved, load, name, max_length):
    card, (inputs, _) = load(name).card.tokenizer, expected(saved / name)
    ids = inputs["input_ids"][inputs["attention_mask"] == 1].tolist()
    assert Tokenizer.from_str(card.content).encode("The Cat sat").ids == ids
    assert (card.max_length, card.pad_id) == (max_length, 0)


def test_a_head_with_no_trained_weights_is_refused(saved, load, tmp_path):
    folder = shutil.copytree(saved / "cased", tmp_path / "untrained")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps({**config, "architectures": ["BertForSequenceClassification"]}))
    model = load(folder)
    with pytest.raises(ModelError, match=r"m has no weights for classifier\.bias, classifier\.weight"):
        model.write_float(with_shapes(model, expected(folder)[0]), tmp_path, tmp_path / "m.tflite")


def test_a_models_own_code_runs_only_when_it_is_allowed(saved, load, tmp_path):
    folder = shutil.copytree(saved / "bert", tmp_path / "custom")
    (folder / "negated.py").write_text(NEGATED_BERT)
    config = json.loads((folder / "config.json").read_text())
    config["auto_map"] = {"AutoModelForSequenceClassification": "negated.Negated"}
    (folder / "config.json").write_text(json.dumps(config))
    with pytest.raises(ModelError, match=r"model\.allow_stored_code=true"):
        load(folder)
    inputs, outputs = expected(folder)
    np.testing.assert_allclose(
        load(folder, allow_stored_code=True).run(inputs)["logits"], -outputs["logits"], atol=1e-5
    )


def test_a_pickle_that_only_the_config_names_is_not_read(saved, load, tmp_path):
    folder = shutil.copytree(saved / "bert", tmp_path / "pickled")
    (folder / "adapter_model.bin").write_bytes(b"not read")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps({**config, "transformers_weights": "adapter_model.bin"}))
    with pytest.raises(ModelError, match="m makes its library read weights from a pickle"):
        load(folder)


def test_a_multi_label_classifier_gives_a_sigmoid_for_each_label(saved, load, tmp_path):
    folder = shutil.copytree(saved / "bert", tmp_path / "tags")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps({**config, "problem_type": "multi_label_classification"}))
    (inputs, outputs), model = expected(folder), load(folder)
    np.testing.assert_allclose(model.run(inputs)["scores"], 1 / (1 + np.exp(-outputs["logits"])), atol=1e-5)
    assert (model.card.labels, model.card.roles) == (LABELS, {"scores": "classes"})


def test_more_tokens_than_the_model_has_positions_for_are_refused(load, tmp_path):
    model = load("bert")
    inputs = [spec.model_copy(update={"shape": [1, 21]}) for spec in model.inputs]
    with pytest.raises(ModelError, match=r"m cannot run on input_ids \[1, 21\]"):
        model.write_float(inputs, tmp_path, tmp_path / "m.tflite")


def test_a_whole_head_converts_with_the_librarys_answers(saved, load, tmp_path):
    model, (inputs, outputs) = load("dense"), expected(saved / "dense")
    model.write_float(with_shapes(model, inputs), tmp_path, tmp_path / "m.tflite")
    answers = Session(tmp_path / "m.tflite", model.signature).run({k: np.int32(v) for k, v in inputs.items()})
    np.testing.assert_allclose(answers["embedding"], outputs["embedding"], atol=1e-4)


def test_a_timm_model_converts_from_photos_with_the_extra_alone(saved, environments, tmp_path):
    """That environment has PyPI's torchvision, which was built for another PyTorch than its own."""
    (tmp_path / "photos").mkdir()
    shutil.copy(saved / "photo.png", tmp_path / "photos")
    python = environments / "torch-extra/bin/python"
    result = Converted(saved / "timm", SourceFolder(tmp_path / "source"), python=python, samples=tmp_path / "photos")
    assert (result.source.format, result.entry_point.classifier.output) == ("hub", "logits")
    assert result.entry_point.inputs[0].image.resize == "crop"
    assert result.tflite_error() < 1e-4
