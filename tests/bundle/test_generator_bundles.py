"""The manifest of a model that writes text."""

import json

import pytest

from litepick.bundle.verify import verify
from litepick.core.errors import ManifestError
from tests.support.bundles import edit_manifest
from tests.support.generators import TinyGenerator, generator_bundle, prompts


@pytest.fixture
def bundle(tmp_path):
    return generator_bundle(tmp_path, TinyGenerator("speech"), ["android"])


def test_it_has_version_2_and_one_file_for_both_entry_points(bundle):
    manifest = verify(bundle)
    (artifact,) = manifest.artifacts.values()
    assert (manifest.schema_version, manifest.model.generation.tokenizer) == (2, "android/tokenizer.json")
    assert artifact.self_check
    for case in artifact.entry_points["decode"].self_check:
        assert (case.inputs["position"].high, list(case.outputs)) == (0, ["logits"])
    assert len(artifact.entry_points["decode"].self_check) == 2


def test_a_speech_models_tokenizer_is_verified(bundle):
    (bundle / "android/tokenizer.json").write_text("{}")
    with pytest.raises(ManifestError, match=r"tokenizer\.json has been changed"):
        verify(bundle)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda content: content.update(schema_version=1), "every such model has"),
        (lambda content: content["platforms"]["android"].pop("entry_points"), "android has no chain for decode"),
        (lambda content: content["artifacts"]["fp32"].pop("entry_points"), "does not describe decode"),
        (lambda content: content["model"]["generation"]["context"].append("lost"), "needs 'lost'"),
    ],
)
def test_a_manifest_that_a_loader_could_not_follow_is_refused(bundle, edit, message):
    with edit_manifest(bundle) as content:
        edit(content)
    with pytest.raises(ManifestError, match=message):
        verify(bundle)


def test_no_prompt_and_no_text_is_shipped(tmp_path):
    model = TinyGenerator()
    shipped = json.dumps(
        json.loads((generator_bundle(tmp_path, model) / "manifest.json").read_text()), ensure_ascii=False
    )
    assert not [text for prompt in prompts(40) for text in (prompt, model.text_for(prompt)) if text in shipped]
