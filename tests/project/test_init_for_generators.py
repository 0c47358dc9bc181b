"""What `init` says that a model that writes text still needs."""

import pytest

from litepick.project.init import init_project
from tests.support.mock_hub import model_files, write_files


@pytest.fixture
def init(tmp_path):
    """Takes the files that differ from those of a plain model, and returns the lines that `init` shows."""

    def init(files):
        model = write_files(tmp_path / "model", model_files("LlamaForCausalLM", files))
        return init_project(tmp_path / "project", str(model), None, None)

    return init


def test_a_model_that_samples_needs_the_greedy_setting(init):
    lines = init({"generation_config.json": {"do_sample": True}})
    assert any("do_sample=True" in line and "LiteRT-LM" in line for line in lines)
    assert "model.greedy=true" in lines[-1]


def test_a_model_with_no_tokenizer_needs_one(init):
    assert "model.tokenizer=FILE" in init({"vocab.txt": None})[-1]


def test_a_greedy_model_with_a_tokenizer_needs_neither(init):
    shown = "\n".join(init({"generation_config.json": {"do_sample": False, "temperature": 0.7}}))
    assert "litepick run" in shown
    assert "model.greedy" not in shown and "model.tokenizer" not in shown
