"""A file with two entry points gets a verdict for each."""

import numpy as np
import pytest

from litepick.check.index import index_of
from litepick.check.variants import check_variants
from litepick.config.accuracy import AccuracySettings
from litepick.config.delegate import DelegateSettings
from litepick.config.runtime import RuntimeSettings
from litepick.core.layout import ArtifactFolder, SourceFolder
from litepick.records.rows import Rows
from litepick.records.source import Source
from litepick.variants.quantize.describe import describe
from tests.support.entry_points import entry_folder, entry_point_of
from tests.support.graphs import build_model, classifier
from tests.support.sources import source_folder


def two_signatures(step_seed):
    encode, step = classifier(), classifier(features=6, classes=5, seed=step_seed)
    encode.signature, step.signature = "encode", "step"
    return build_model([encode, step])


@pytest.fixture
def folder(tmp_path):
    """A source with an entry point for each signature. Each is prepared alone, and then the two are joined."""
    model = two_signatures(step_seed=1)
    joined, other = (source_folder(tmp_path / name, model, signature=name) for name in ("encode", "step"))
    entry_folder(other).root.rename(joined.entry_point("step").root)
    entry_points = [entry_point_of(joined), entry_point_of(other)]
    Source.read(joined.record).model_copy(update={"entry_points": entry_points}).write(joined.record)
    return joined


def a_built_variant(folder, name, model):
    files = ArtifactFolder(folder.root.parent / name)
    files.root.mkdir()
    path = files.root / "model.tflite"
    path.write_bytes(model)
    describe(name, path, entry_point_of(folder)).write(files.record)
    return files


def test_a_variant_passes_only_if_every_entry_point_does(folder):
    right = a_built_variant(folder, "right", two_signatures(step_seed=1))
    wrong_step = a_built_variant(folder, "wrong_step", two_signatures(step_seed=2))
    check = check_variants(folder, [right, wrong_step], AccuracySettings(), RuntimeSettings(), DelegateSettings())

    statuses = {
        name: {signature: verdict.status for signature, verdict in variant.accuracy_by_signature.items()}
        for name, variant in check.variants.items()
    }
    assert statuses == {
        "right": {"encode": "passed", "step": "passed"},
        "wrong_step": {"encode": "passed", "step": "failed"},
    }
    assert [variant.accuracy.status for variant in check.variants.values()] == ["passed", "failed"]
    assert check.variants["wrong_step"].accuracy.detail.startswith("in the signature 'step', ")
    assert [entry.name for entry in index_of(check, folder, AccuracySettings()).variants] == ["right"]


def test_each_entry_point_has_its_own_verdict_on_half_precision(folder):
    reference = folder.entry_point("step").reference
    Rows.write(reference, [{"scores": np.roll(row["scores"], 1)} for row in Rows(reference)])
    check = check_variants(folder, [], AccuracySettings(), RuntimeSettings(), DelegateSettings())
    assert [entry_point.half_precision.safe for entry_point in check.source.entry_points] == [True, False]


def test_any_signature_gets_its_own_folder_inside_the_source(tmp_path):
    signatures = ["", "..", "a/b", "a_b", "A_B", "long" * 100, "long" * 101]
    roots = [SourceFolder(tmp_path).entry_point(signature).root for signature in signatures]
    for root in roots:
        root.mkdir(parents=True)
    assert len({root.name.lower() for root in roots}) == len(signatures)
    assert {root.resolve().parent for root in roots} == {tmp_path.resolve() / "entry_points"}
