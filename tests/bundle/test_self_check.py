import json
import shutil

import numpy as np
import pytest

from litepick.bundle.loaders.python.self_check import pattern_values, self_check_miss
from litepick.bundle.self_check.choose import Choice
from litepick.bundle.self_check.memo import Memo
from litepick.bundle.self_check.observe import Subject
from litepick.records.detector import Detector
from litepick.records.manifest import SelfCheckCase
from litepick.records.rows import Rows
from litepick.tflite.session import Session
from tests.support.bundles import Build, plan, step
from tests.support.graphs import SIGNATURE, Net, classifier


def shipped(build):
    manifest = build.bundle(build.root / "dist", linux=plan(step("cpu")))
    return manifest.artifacts["fp32"].model_dump(), manifest.warnings


def passes(artifact, run):
    return not any(self_check_miss(case, artifact["inputs"], run) for case in artifact["self_check"])


def saturating(dtype="float32"):
    """Is the left or the right half brighter, or neither? Noise always gets a sure "neither"."""
    net = Net()
    sides = np.broadcast_to(np.where(np.arange(32) < 16, 1, -1)[:, None], (32, 32, 3)).ravel() / 20
    weights = np.array([sides, -sides, 0 * sides]).astype(dtype).astype(np.float32)
    operands = [net.input("image", [1, 32, 32, 3]), net.constant(weights), net.constant([0.0, 0.0, 12.0])]
    return net.output("scores", net.op("SOFTMAX", [net.op("FULLY_CONNECTED", operands, [1, 3])], beta=1.0)).build()


def test_a_classifier_that_saturates_on_noise_gets_a_check_that_no_constant_passes(tmp_path):
    session = Session(saturating(), SIGNATURE)
    noise = np.random.default_rng(0).random((20, 1, 32, 32, 3))
    assert all(session.run({"image": image})["scores"][0, 2] > 0.99 for image in noise)

    artifact, warnings = shipped(Build(tmp_path, saturating()))
    assert warnings == []
    assert passes(artifact, session.run)
    halved = Session(saturating("float16"), SIGNATURE, xnnpack=False)
    assert passes(artifact, lambda row: halved.run({"image": row["image"].astype(np.float16)}))
    answers = [np.array(case["outputs"]["scores"]["values"]) for case in artifact["self_check"]]
    for constant in [*answers, np.mean(answers, axis=0), *np.eye(3), np.zeros(3), np.full(3, 1 / 3)]:
        assert not passes(artifact, lambda _, constant=constant: {"scores": constant})


def test_the_memo_spares_the_work_only_for_the_same_file_and_code(tmp_path):
    build = Build(tmp_path, saturating())
    artifact, _ = shipped(build)
    choice = Choice([SelfCheckCase(**case) for case in artifact["self_check"]], catches_constants=True)
    build.folder.record.touch()
    file, worked_out = shutil.copy(build.folder.model, tmp_path / "file.tflite"), []

    def recall(software="1"):
        subjects = [Subject(file, SIGNATURE, [], ["cpu"])]
        return Memo(tmp_path / "memo", software).recall(
            subjects,
            [build.folder.record, build.folder.model, build.entry_folder.reference],
            lambda: worked_out.append(1) or choice,
        )

    assert (recall(), recall(), len(worked_out)) == (choice, choice, 1)
    file.write_bytes(saturating("float16"))
    assert (recall(), recall("2"), len(worked_out)) == (choice, choice, 3)
    (tmp_path / "memo").write_text("{torn")
    assert (recall("2"), len(worked_out)) == (choice, 4)


def test_stays_small_and_in_range_for_a_large_image_and_output(tmp_path):
    net = Net()
    net.output("mask", net.conv(net.input("image", [1, 128, 128, 3]), 8, size=1))
    artifact, _ = shipped(Build(tmp_path, net.build(), input_range=(-1, 1)))
    assert len(json.dumps(artifact["self_check"])) < 1500
    for case in artifact["self_check"]:
        assert np.abs(pattern_values(case["inputs"]["image"], [1, 128, 128, 3])).max() <= 1
    run = Session(net.build(), SIGNATURE).run
    assert passes(artifact, run)
    assert not passes(artifact, lambda row: {"mask": run(row)["mask"].transpose(0, 3, 1, 2)})
    assert not passes(artifact, lambda row: {"mask": run(row)["mask"] * (np.arange(128) < 64)[:, None, None]})


@pytest.mark.parametrize("dtype", ["int32", "float32"])
def test_feeds_an_embedding_valid_indices(tmp_path, dtype):
    net = Net()
    tokens = net.input("tokens", [1, 20], dtype)
    indices = tokens if dtype == "int32" else net.op("CAST", [tokens], dtype="int32")
    net.output("vectors", net.op("GATHER", [net.weights([50, 4]), indices], [1, 20, 4], axis=0))
    artifact, warnings = shipped(Build(tmp_path, net.build(), input_range=None))
    assert (warnings, len(artifact["self_check"])) == ([], 2)
    for case in artifact["self_check"]:
        assert set(pattern_values(case["inputs"]["tokens"], [1, 20]).ravel()) <= set(range(50))


def test_leaves_out_an_output_that_honest_rounding_would_change(tmp_path):
    net = Net()
    x = net.input("x", [1, 64])
    net.output("steady", net.dense(x, 4)).output("chaotic", net.op("SIN", [net.op("MUL", [x, net.constant([1e5])])]))
    artifact, _ = shipped(Build(tmp_path, net.build()))
    assert [list(case["outputs"]) for case in artifact["self_check"]] == [["steady"], ["steady"]]


def test_an_integer_file_on_a_gpu_may_answer_as_the_float_model_does(tmp_path):
    def model(slope_above_one):
        net = Net()
        leaky = net.op(
            "LEAKY_RELU", [net.op("SUB", [net.constant([[1.0]]), net.input("x", [1, 1])])], alpha=slope_above_one
        )
        return net.output("y", leaky).build()

    in_float, clipping = model(20.0), model(0.0)
    build = Build(tmp_path, in_float, input_range=(0, 2)).add("int8", clipping, "int8")
    for delegate, float_passes in [("gpu", True), ("xnnpack", False)]:
        manifest = build.bundle(tmp_path / delegate, android=plan(step(delegate, "int8"), step("cpu", "int8")))
        artifact = manifest.artifacts["int8"].model_dump()
        assert manifest.warnings == []
        assert passes(artifact, Session(in_float, SIGNATURE).run) == float_passes


def test_avoids_inputs_on_which_the_model_itself_gives_nan(tmp_path):
    net = Net()
    net.output("y", net.op("LOG", [net.input("x", [1, 6])]))
    artifact, _ = shipped(Build(tmp_path, net.build(), input_range=(-0.3, 1)))
    assert artifact["self_check"] and passes(artifact, Session(net.build(), SIGNATURE).run)


@pytest.mark.parametrize(("constant", "cases", "warning"), [(5.0, 2, "not a stuck output"), (0.0, 0, "no self-check")])
def test_says_so_when_the_model_ignores_synthetic_input(tmp_path, constant, cases, warning):
    net = Net()
    net.output("y", net.op("MAXIMUM", [net.input("x", [1, 4]), net.constant([constant])]))
    artifact, (found,) = shipped(Build(tmp_path, net.build(), input_range=(-2, -1)))
    assert (len(artifact["self_check"]), warning in found) == (cases, True)


def test_a_file_that_the_host_cannot_run_ships_without_one(tmp_path):
    build = Build(tmp_path, classifier().build())
    build.variants["fp32"] = build.variants["fp32"].model_copy(
        update={"cannot_run": {"cpu": "Flex", "xnnpack": "Flex"}}
    )
    artifact, warnings = shipped(build)
    assert artifact["self_check"] == []
    assert warnings == ["fp32 ships with no self-check, because this host cannot run it: Flex"]


def test_a_type_that_the_loaders_cannot_convert_means_none(tmp_path):
    net = Net()
    artifact, warnings = shipped(
        Build(tmp_path, net.output("y", net.op("CAST", [net.input("x", [1, 4])], dtype="uint32")).build())
    )
    assert (artifact["self_check"], warnings) == (
        [],
        ["fp32 ships with no self-check: the loaders cannot convert uint32."],
    )


def test_the_pattern_is_fixed_for_good():
    """Loaders that are already in apps compute it too."""
    values = pattern_values({"seed": 2**31 - 1, "grid": [2, 2], "low": 0, "high": 100, "whole": True}, [3, 4])
    assert values.tolist() == [[24, 24, 29, 29], [24, 24, 29, 29], [65, 65, 12, 12]]


def unsure_detector():
    """Its only output is its sorted scores, which are all low, as DETR's are on noise."""
    net = Net()
    signs = np.random.default_rng(0).choice([-1e-3, 1e-3], (40, 48))
    operands = [
        net.input("image", [1, 4, 4, 3]),
        net.constant(np.float32(signs)),
        net.constant(np.float32([-4.5] * 40)),
    ]
    scores = net.op("LOGISTIC", [net.op("FULLY_CONNECTED", operands, [1, 40])])
    best, places = net.tensor([1, 20]), net.tensor([1, 20], "int32")
    net.node("TOPK_V2", [scores, net.constant(20, "int32")], [best, places])
    return net.output("scores", best).build()


def test_a_detector_that_finds_nothing_in_synthetic_input_is_checked_by_its_sorted_scores(tmp_path):
    def self_check(name, detector):
        build = Build(tmp_path / name, unsure_detector(), detector=detector)
        reference = [{**row, "scores": row["scores"] + 0.98} for row in Rows(build.entry_folder.reference)]
        Rows.write(build.entry_folder.reference, reference)
        return shipped(build)[0]

    assert not self_check("plain", None)["self_check"]
    artifact = self_check("decoded", Detector(boxes="", classes="", scores="scores", decoded_from="detr"))
    session = Session(unsure_detector(), SIGNATURE)
    for factor, is_right in [(1, True), (1.25, True), (0, False), (3, False), (np.nan, False)]:
        assert passes(artifact, lambda row, factor=factor: {"scores": session.run(row)["scores"] * factor}) == is_right
