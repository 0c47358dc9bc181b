"""Pinning, downloading and working offline, with the hub's real client against a mock hub."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from litepick.config.model import ModelSettings
from litepick.core.errors import LitepickError
from litepick.core.files import files_under
from litepick.project.init import init_project
from litepick.sources.hub.repository import HubName, pin
from litepick.sources.onnx.model import OnnxModel
from litepick.sources.origin import locate
from litepick.stages import configure
from tests.support.mock_hub import WEIGHTS, mock_hub, model_files, write_files
from tests.support.onnx_models import onnx_model
from tests.support.servers import free_port

NAME = "team/tiny.v1"
NEEDED = ["config.json", "model.safetensors", "vocab.txt"]


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with mock_hub() as hub:
        for name in ("HF_TOKEN", "HF_HUB_CACHE", "HF_HUB_OFFLINE"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        yield hub


@pytest.fixture
def fetch(tmp_path_factory):
    return lambda path, **settings: locate(ModelSettings(path=path, **settings), tmp_path_factory.mktemp("scratch"))


def disconnect(monkeypatch):
    monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{free_port()}")


@pytest.mark.parametrize(
    ("typed", "meant"),
    [("hf:a/b", "hf:a/b@main"), ("hf://a/b/", "hf:a/b@main"), ("hf: gpt2@refs/pr/3", "hf:gpt2@refs/pr/3")],
)
def test_a_name_is_read_as_people_type_it(typed, meant):
    assert str(HubName.parse(typed)) == meant


@pytest.mark.parametrize("typed", ["hf:", "hf:a/b/c", "hf:../b", "hf:a/b@", "hf:a b"])
def test_a_malformed_name_is_refused(typed):
    with pytest.raises(LitepickError, match="Write it as hf:OWNER/NAME"):
        HubName.parse(typed)


@pytest.mark.parametrize("typed", [NAME, f"https://hub.example/{NAME}", f"hf-hub:{NAME}"])
def test_a_name_without_the_prefix_gets_the_right_spelling(tmp_path, typed):
    with pytest.raises(LitepickError, match=f"write hf:{NAME}"):
        init_project(tmp_path / "p", typed, None, None)


def test_only_the_needed_files_are_downloaded_and_they_then_serve_offline(hub, fetch, monkeypatch):
    others = dict.fromkeys(["pytorch_model.bin", "tf_model.h5", "onnx/model.onnx", "train.py", "README.md"], b"other")
    commit = hub.publish(NAME, model_files(files=others))
    origin = fetch(f"hf:{NAME}")
    assert (origin.label, origin.name) == (f"hf:{NAME}", "tiny_v1")
    assert files_under(origin.path) == sorted(hub.downloads) == NEEDED
    disconnect(monkeypatch)
    assert pin(f"hf:{NAME}") == f"hf:{NAME}@{commit}"
    assert (fetch(f"hf:{NAME}@{commit}").path / "model.safetensors").read_bytes() == WEIGHTS


@pytest.mark.slow
def test_another_programs_download_serves_offline_unless_it_may_lack_the_pooling(hub, fetch, monkeypatch):
    hub.publish(NAME, model_files())
    hub.publish("team/encoder", model_files("BertModel"))
    code = (
        f"import huggingface_hub as h\nfor n in {[NAME, 'team/encoder']}:\n for f in {NEEDED}: h.hf_hub_download(n, f)"
    )
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert files_under(fetch(f"hf:{NAME}").path) == NEEDED
    with pytest.raises(LitepickError, match=r"cannot be reached \(HF_HUB_OFFLINE is set\)"):
        fetch("hf:team/encoder")


def test_each_failure_names_its_cause(hub, fetch, monkeypatch):
    hub.publish(NAME, model_files())
    with pytest.raises(LitepickError, match=r"hf:team/typo does not exist on the Hugging Face hub, or is private"):
        fetch("hf:team/typo")
    with pytest.raises(LitepickError, match=r"has no branch, tag or commit 'v9'"):
        fetch(f"hf:{NAME}@v9")
    hub.failing_status = 503
    with pytest.raises(LitepickError, match=r"cannot be reached \(HTTP 503\)"):
        fetch(f"hf:{NAME}")
    disconnect(monkeypatch)
    with pytest.raises(LitepickError, match=r"cannot be reached \(.*refused.*not wholly in the cache"):
        fetch(f"hf:{NAME}")


def test_a_gated_model_opens_with_a_token_that_is_never_shown_or_stored(hub, fetch, monkeypatch, tmp_path):
    hub.publish(NAME, model_files())
    hub.gated, hub.token = {NAME}, "hf_the_right_token"
    monkeypatch.setenv("HF_TOKEN", "hf_another_token")
    with pytest.raises(LitepickError, match=r"is gated\. Accept its terms") as refusal:
        fetch(f"hf:{NAME}")
    assert "hf_another" not in str(refusal.value)
    monkeypatch.setenv("HF_TOKEN", hub.token)
    assert files_under(fetch(f"hf:{NAME}").path) == NEEDED
    assert not any(hub.token.encode() in (tmp_path / name).read_bytes() for name in files_under(tmp_path))


@pytest.mark.parametrize(
    ("files", "size", "message"),
    [
        (model_files("GPT2LMHeadModel", do_sample=True), 9, "model.greedy=true"),
        (model_files("LlamaForCausalLM"), 3 * 2**30, "or use LiteRT-LM"),
        (model_files("GPT2LMHeadModel", {"model.safetensors": None, "model.onnx": WEIGHTS}), 9, "is a generative"),
        (model_files(), 3 * 2**30, "3.0 GB of weights"),
        (model_files(files={"model.safetensors": None, "pytorch_model.bin": WEIGHTS}), 9, "allow_stored_code"),
    ],
    ids=["sampling", "large generator", "generative in ONNX", "large", "pickle"],
)
def test_a_refusal_comes_before_any_weights_are_downloaded(hub, fetch, files, size, message):
    hub.publish(NAME, files)
    hub.stated_sizes = {"model.safetensors": size}
    with pytest.raises(LitepickError, match=message):
        fetch(f"hf:{NAME}")
    assert hub.downloads == ["config.json"]


def test_a_generator_comes_with_its_rules_and_its_chat_template(hub, fetch):
    own = {"generation_config.json": {"num_beams": 4}, "chat_template.jinja": b"{{ messages }}"}
    hub.publish(NAME, model_files("LlamaForCausalLM", {**own, "README.md": b"unused"}))
    assert sorted(files_under(fetch(f"hf:{NAME}", greedy=True).path)) == sorted([*NEEDED, *own])


def test_a_repository_with_only_onnx_gives_its_float_file(hub, fetch):
    files = {"onnx/model.onnx": b"float", "onnx/model.onnx_data": b"data", "onnx/model_quantized.onnx": b"int8"}
    hub.publish(NAME, model_files(files={"model.safetensors": None, **files}))
    path = fetch(f"hf:{NAME}").path
    assert (path.read_bytes(), files_under(path.parent)) == (b"float", ["config.json", "model.onnx", "model.onnx_data"])
    hub.publish(NAME, {"encoder.onnx": b"a", "decoder.onnx": b"b"})
    with pytest.raises(LitepickError, match=f"several ONNX files.*hf download {NAME} FILE"):
        fetch(f"hf:{NAME}")


@pytest.mark.parametrize(("input_name", "takes_text"), [("input_ids", True), ("input_values", False)])
def test_a_repository_with_only_onnx_gives_its_labels_and_tokenizer(hub, fetch, input_name, takes_text):
    model = onnx_model(f"(int64[1, 2] {input_name}) => (float[1, 2] logits) {{ logits = Cast<to=1>({input_name}) }}")
    tokenizer = {"added_tokens": [{"id": 7, "content": "<blank>"}], "model": {}}
    files = {
        "model.safetensors": None,
        "onnx/model.onnx": model.SerializeToString(),
        "tokenizer.json": tokenizer,
        "tokenizer_config.json": {"model_max_length": 1e30, "pad_token": "<blank>", "padding_side": "left"},
    }
    hub.publish(NAME, model_files(files=files, id2label={"1": "yes", "0": "no"}, max_position_embeddings=64))
    card = OnnxModel(fetch(f"hf:{NAME}"), ModelSettings(path=f"hf:{NAME}")).card
    assert (card.labels, card.tokenizer is not None) == (["no", "yes"], takes_text)
    if takes_text:
        assert json.loads(card.tokenizer.content) == tokenizer
        assert (card.tokenizer.pad_id, card.tokenizer.max_length, card.tokenizer.padding_side) == (7, 64, "left")


def test_a_multi_label_classifier_in_onnx_gives_a_sigmoid_for_each_label(hub, fetch):
    model = onnx_model("(float[1, 2] x) => (float[1, 2] logits) { logits = Neg(x) }")
    files = {"model.safetensors": None, "onnx/model.onnx": model.SerializeToString()}
    hub.publish(NAME, model_files(files=files, problem_type="multi_label_classification"))
    source = OnnxModel(fetch(f"hf:{NAME}"), ModelSettings(path=f"hf:{NAME}"))
    assert source.card.roles == {"scores": "classes"}
    assert source.run({"x": [[0, -20]]})["scores"][0].tolist() == pytest.approx([0.5, 1])


def test_init_pins_the_commit_and_writes_a_workflow_for_it(hub, tmp_path):
    commit = hub.publish(NAME, {"config.json": b'{"architecture": "resnet18"}', "pytorch_model.bin": WEIGHTS})
    lines = init_project(tmp_path / "p", f"hf:{NAME}", None, None)
    assert yaml.safe_load((tmp_path / "p/params.yaml").read_text())["model"]["path"] == f"hf:{NAME}@{commit}"
    assert "model.allow_stored_code=true" in lines[-1]
    assert hub.downloads == ["config.json"]
    init_project(tmp_path / "p", f"hf:{NAME}", None, "github")
    requirements = (tmp_path / "p/litepick-requirements.txt").read_text().splitlines()
    assert requirements[0].startswith("litepick[timm] @")
    assert {"torch", "timm", "torchvision", "transformers"} <= {line.partition("==")[0] for line in requirements}
    assert "HF_TOKEN" in yaml.safe_load((tmp_path / "p/.github/workflows/litepick.yml").read_text())["env"]


@pytest.mark.slow
def test_dvc_sees_a_branch_move_and_a_commit_needs_no_hub(hub, project, monkeypatch):
    def model_to_convert():
        configure.run()
        return json.loads(Path("build/config/convert.json").read_text())["model"]["path"]

    project.edit("params.yaml", "models/tiny.tflite", f"hf:{NAME}")
    for layers in (1, 2):
        commit = hub.publish(NAME, model_files(num_hidden_layers=layers))
        assert model_to_convert() == f"hf:{NAME}@{commit}"
    project.edit("params.yaml", f"hf:{NAME}", f"hf:{NAME}@{'a' * 40}")
    disconnect(monkeypatch)
    assert model_to_convert() == f"hf:{NAME}@{'a' * 40}"


def test_init_copies_only_the_needed_files_of_a_folder(tmp_path):
    others = {".git/HEAD": b"ref", "checkpoint-9/optimizer.pt": WEIGHTS}
    folder = write_files(tmp_path / "trained", model_files(files=others))
    init_project(tmp_path / "p", str(folder), None, None)
    assert files_under(tmp_path / "p/models/trained") == NEEDED
    assert yaml.safe_load((tmp_path / "p/params.yaml").read_text())["model"]["path"] == "models/trained"
    assert "Kept" in init_project(tmp_path / "p", str(folder), None, None)[0]
