"""Changes that keep every name, shape and type, from the samples to the finding."""

import numpy as np
import pytest

from litepick.core.layout import SourceFolder
from litepick.diff.manifests import compare
from litepick.records.manifest import Expected, SelfCheckCase
from litepick.records.rows import Rows
from litepick.records.source import Quantization, TensorSpec
from litepick.samples.statistics import summarize_values
from tests.support.results import a_check, a_hash, a_manifest, a_variant


def pictures(seed, rows=40):
    random = np.random.default_rng(seed)
    light = random.uniform(0.2, 0.7, (rows, 1, 1, 1)) + np.array([0.06, 0, -0.06])
    return np.clip(light + random.normal(0, 0.2, (rows, 8, 8, 3)), 0, 1)


def table(seed, rows=300):
    """Normal, heavy-tailed, mostly zero, a rare flag, and far from zero."""
    random = np.random.default_rng(seed)
    sparse = random.exponential(5, rows) * (random.random(rows) < 0.05)
    columns = random.normal(0, 1, rows), random.lognormal(0, 1.5, rows), sparse, random.random(rows) < 0.02
    return np.stack([*columns, random.normal(20, 3, rows)], axis=1)


def logits(seed, classes=6):
    return np.random.default_rng(seed).normal(0, 3, (64, classes))


def softmax(values, axis=1):
    return np.exp(values) / np.exp(values).sum(axis, keepdims=True)


def sigmoid(values):
    return 1 / (1 + np.exp(-values))


@pytest.fixture
def manifest(tmp_path_factory):
    def build(samples=None, outputs=None, *, source=None, recorded=True, quantization=None):
        folder = SourceFolder(tmp_path_factory.mktemp("source")).entry_point("serving_default")
        x = np.float32(table(0, 8) if samples is None else samples)
        y = np.asarray(logits(0) if outputs is None else outputs, "uint8" if quantization else "float32")
        Rows.write(folder.evaluation, ({"x": row[None]} for row in x))
        Rows.write(folder.reference, ({"y": row[None]} for row in y))
        tensors = {
            "inputs": [TensorSpec(name="x", shape=[1, *x.shape[1:]], dtype="float32", range=(x.min(), x.max()))],
            "outputs": [TensorSpec(name="y", shape=[1, *y.shape[1:]], dtype=y.dtype.name, quantization=quantization)],
        }
        cases = [
            SelfCheckCase(inputs={}, outputs={"y": Expected(positions=range(row.size), values=row.flat, tolerance=0)})
            for row in y[:2]
        ]
        values = summarize_values(folder, **tensors) if recorded else None
        variant = a_variant("fp32", artifact=tensors)
        check = a_check(variant, **tensors, values=values, source_sha256=a_hash(source or str(folder.root)))
        found = a_manifest(check, platforms=["android"])
        file = found.artifacts["fp32"].model_copy(update={"self_check": cases})
        return found.model_copy(update={"artifacts": {"fp32": file}})

    return build


def regressions(old, new):
    return [one.what for one in compare(old, new).findings if one.status == "regression"]


@pytest.mark.parametrize("recorded", [True, False])
@pytest.mark.parametrize(
    "prepare",
    [
        lambda x: x * 255,
        lambda x: x * 2 - 1,
        lambda x: x - 0.5,
        lambda x: (x - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225],
        lambda x: x * 255 - [104, 117, 124],
    ],
)
def test_pictures_that_are_prepared_otherwise_are_a_regression_either_way(manifest, prepare, recorded):
    plain, prepared = manifest(pictures(0), recorded=recorded), manifest(prepare(pictures(1)))
    assert regressions(plain, prepared) == regressions(prepared, plain) == ["scale of input x"]


@pytest.mark.parametrize(
    ("prepare", "what"),
    [
        (lambda x: x / 255, "scale of input x"),
        (lambda x: x * 3, "scale of input x"),
        (lambda x: (x - x.mean(0)) / x.std(0), "scale of input x"),
        (lambda x: x * [9.81, 1, 1, 1, 1], "scale of input x, channel 0"),
        (lambda x: x + np.array([0, 0, 0, 0, 273.15]), "scale of input x, channel 4"),
    ],
)
def test_features_in_other_units_are_a_regression(manifest, prepare, what):
    (found,) = regressions(manifest(table(0, 1000)), manifest(prepare(table(0, 1000))))
    assert found.startswith(what)


@pytest.mark.parametrize("layout", [(0, 1, 2, 3), (0, 3, 1, 2)])
def test_rgb_that_became_bgr_is_a_regression(manifest, layout):
    rgb, bgr = (manifest(x.transpose(layout)) for x in (pictures(0), pictures(0)[..., ::-1]))
    assert regressions(rgb, bgr) == ["order of channels in input x"]


@pytest.mark.parametrize("draw", [pictures, table])
def test_other_samples_and_new_weights_are_no_regression(manifest, draw):
    sizes = (8, 35, 35, 60, 120, 300)
    manifests = [manifest(draw(seed, rows), logits(seed) * (1 + seed / 2)) for seed, rows in enumerate(sizes)]
    assert not any(regressions(old, new) for old in manifests[1:] for new in manifests[1:])
    assert not regressions(manifests[0], manifests[-1])


@pytest.mark.parametrize("recorded", [True, False])
def test_one_faulty_row_is_no_regression(manifest, recorded):
    faulty = np.vstack([table(0), [99_999, -99_999, 0, 0, 0]])
    assert not regressions(manifest(table(0), recorded=recorded), manifest(faulty))


def test_livelier_samples_for_the_same_model_are_no_regression(manifest):
    assert not regressions(manifest(table(0)[:, :2], source="same"), manifest(table(1)[:, :2] * 2.5, source="same"))


@pytest.mark.parametrize(
    ("before", "after", "classes"),
    [
        (softmax, lambda y: y, 6),
        (softmax, lambda y: np.log(softmax(y)), 6),
        (softmax, sigmoid, 6),
        (softmax, lambda y: 100 * softmax(y), 6),
        (sigmoid, lambda y: y, 1),
        (lambda y: y / np.linalg.norm(y, axis=1, keepdims=True), lambda y: y, 32),
    ],
)
def test_another_kind_of_output_is_a_regression_either_way(manifest, before, after, classes):
    old, new = manifest(outputs=before(logits(0, classes))), manifest(outputs=after(logits(1, classes)))
    assert regressions(old, new) == regressions(new, old) == ["kind of output y"]


def test_probabilities_are_known_on_any_axis_and_when_quantized(manifest):
    per_pixel = softmax(logits(0, 48).reshape(64, 3, 4, 4))
    quantized = np.minimum(softmax(logits(0, 100)) * 256, 255).round()
    for found in (
        manifest(outputs=per_pixel),
        manifest(outputs=quantized, quantization=Quantization(scale=1 / 256, zero_point=0)),
    ):
        assert found.model.values.output_kinds == {"y": "probabilities"}


def test_a_regressor_may_stray_outside_0_to_1_but_not_change_its_unit(manifest):
    metres = np.linspace(0.01, 0.99, 64)[:, None]
    assert not regressions(manifest(outputs=metres), manifest(outputs=metres * 1.2 - 0.1))
    assert regressions(manifest(outputs=metres + 1), manifest(outputs=metres * 100 + 100)) == ["scale of output y"]


def test_a_baseline_without_these_facts_falls_back_on_its_self_checks_and_says_so(manifest):
    old = manifest(outputs=softmax(logits(0)), recorded=False)
    assert regressions(old, manifest(outputs=logits(0))) == ["kind of output y"]
    diff = compare(old, manifest(outputs=softmax(logits(1))))
    assert not diff.regressed and "not compared model, scale and kind of values: not recorded" in diff.as_text()


def test_no_row_can_be_read_from_the_manifest(manifest):
    assert manifest(table(0, 29)).model.values.inputs == manifest(pictures(0, 3)).model.values.inputs == {}
    rows = table(0, 1000)
    without, with_it = (manifest(x).model.values.inputs["x"] for x in (rows[1:], rows))
    assert without.mean == with_it.mean and with_it.mean[3] == with_it.deviation[3] == 0
