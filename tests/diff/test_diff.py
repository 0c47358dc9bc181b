import json
import re

import pytest

from litepick.core.errors import ManifestError
from litepick.diff.manifests import compare
from litepick.records.accuracy import ClassFigures
from litepick.records.manifest import Binding, Manifest
from litepick.records.source import Classifier, Image, Quantization
from litepick.records.vision import VisionModel
from tests.support.results import (
    INPUTS,
    a_check,
    a_coverage,
    a_host,
    a_manifest,
    a_phone,
    a_result,
    a_skipped_result,
    a_variant,
    an_accuracy,
    timed,
)

CHECK = a_check(a_variant("fp32"))
GALAXY = a_phone("SM8550", "samsung", "SM-S911B")


def result(ms=10.0, *, target="host", device=None, **figures):
    return a_result(target, CHECK, device or a_host(), [timed("fp32", "xnnpack", ms, **figures)])


def measured(*results):
    return a_manifest(CHECK, results, platforms=["android"])


def retrained(manifest, **facts):
    """With other files of the same size."""
    files = {name: one.model_copy(update={"sha256": "1" * 64, **facts}) for name, one in manifest.artifacts.items()}
    model = manifest.model.model_copy(update={"source_sha256": "1" * 64})
    return manifest.model_copy(update={"artifacts": files, "model": model})


def of(*variants, **source):
    return a_manifest(a_check(*variants or [a_variant("fp32")], **source))


def found(diff, status):
    return [(one.where, one.what) for one in diff.findings if one.status == status]


def test_a_manifest_is_no_different_from_itself():
    diff = compare(measured(result()), measured(result()))
    assert {one.status for one in diff.findings if one.where == "linux"} == {"same"} and not diff.regressed
    assert found(diff, "not_compared") == [("android", "latency")]


@pytest.mark.parametrize(
    ("ms", "noise", "status"),
    [
        (13, 0.01, "regression"),
        (13, 0.1, "regression"),
        (11, 0.01, "same"),
        (7, 0.01, "improvement"),
        (13, 0.8, "not_compared"),
    ],
)
def test_latency_counts_only_outside_the_noise_and_the_threshold(ms, noise, status):
    diff = compare(measured(result(10, noise=noise)), retrained(measured(result(ms, noise=noise))))
    assert ("linux", "latency") in found(diff, status) and diff.regressed == (status == "regression")


def test_the_same_file_with_the_same_options_is_never_slower_but_with_other_options_it_can_be():
    assert found(compare(measured(result(10)), measured(result(30))), "change") == [("linux", "latency")]
    assert found(compare(measured(result(10)), measured(result(30, threads=1))), "regression") == [("linux", "latency")]


def on_the_host(best, yardstick):
    (one,) = result(best * 1.7).measurements
    rounds = [each.model_copy(update={"best_ms": best, "yardstick_ms": yardstick}) for each in one.rounds]
    return measured(a_result("host", CHECK, a_host(), [one.model_copy(update={"rounds": rounds})]))


def assert_percentages_agree(diff):
    (latency,) = (one for one in diff.findings if (one.where, one.what) == ("linux", "latency"))
    before, after = (float(figure.removesuffix(" ms")) for figure in (latency.old, latency.new))
    shown, low, high = map(int, re.findall(r"([+-]\d+)%", latency.note))
    assert low <= shown <= high and shown == pytest.approx(100 * (after / before - 1), abs=1)


@pytest.mark.parametrize(
    ("best", "yardstick", "regressed"), [(10.7, 0.02, False), (14, 0.03, True), (14, 0.045, False)]
)
def test_a_percentage_is_that_of_the_figures_beside_it_whatever_the_machine_did(best, yardstick, regressed):
    diff = compare(on_the_host(10, 0.03), retrained(on_the_host(best, yardstick)))
    assert diff.regressed == regressed
    assert_percentages_agree(diff)


@pytest.mark.parametrize(("name", "lost"), [("resnet", []), ("gesture", [("model", "Core ML file mlmodel")])])
def test_real_runs_of_one_file_on_a_shared_machine_show_no_slowdown(test_data, name, lost):
    old, new = (Manifest.read(test_data / f"cases/diff/{name}_{side}.json") for side in ("old", "new"))
    assert found(compare(old, new), "regression") == lost
    assert_percentages_agree(compare(old, new))


@pytest.mark.parametrize(
    ("ms", "figures", "compute", "regressions"),
    [
        (13, {"noise": 0.8}, 130, ["compute"]),
        (11.2, {}, 130, ["compute"]),
        (13, {"device": a_host(cores=2)}, 130, ["compute"]),
        (13, {"noise": 0.8}, 110, []),
        (13, {}, 130, ["latency"]),
        (10, {}, 130, []),
    ],
)
def test_compute_decides_where_the_timings_cannot(ms, figures, compute, regressions):
    old = measured(result(10))
    old = old.model_copy(update={"artifacts": {"fp32": old.artifacts["fp32"].model_copy(update={"compute": 100})}})
    diff = compare(old, retrained(measured(result(ms, **figures)), compute=compute))
    assert [what for where, what in found(diff, "regression") if where == "linux"] == regressions
    assert (("android", "compute") in found(diff, "regression")) == (compute == 130)


def test_work_that_leaves_the_delegate_is_a_regression_though_its_nodes_are_few():
    def leaving(share):
        variant = a_variant("fp32", artifact={"compute": 1000, "sha256": str(share)})
        variant.coverage["coreml"] = a_coverage(0.98, compute_share=1 - share)
        return of(variant)

    assert found(compare(leaving(0.01), leaving(0.3)), "regression") == [
        ("ios", "compute outside the Core ML delegate")
    ]
    assert not compare(leaving(0.01), leaving(0.03)).regressed
    assert ("ios", "compute") in found(compare(of(), leaving(0.3)), "not_compared")


def test_a_core_ml_file_that_is_lost_or_renames_a_feature_is_a_regression_even_outside_the_chains():
    def shipping(name="mlmodel", feature="image", vision=None):
        binding = Binding(**dict(INPUTS[0]), feature=INPUTS[0].model_copy(update={"name": feature}))
        fields = {"format": name, "path": f"ios/digits.{name}", "inputs": [binding], "vision": vision}
        files = of().artifacts
        return of().model_copy(update={"artifacts": {**files, name: files["fp32"].model_copy(update=fields)}})

    for new in (of(), shipping("mlpackage")):
        assert "Core ML file mlmodel: digits.mlmodel -> absent" in compare(shipping(), new).as_text()
        assert compare(shipping(), new).regressed
    assert ("mlmodel", "input image") in found(compare(shipping(), shipping(feature="x")), "regression")
    assert not compare(of(), shipping()).regressed
    twinned = shipping(vision=VisionModel(path="ios/digits_vision.mlmodel", sha256="0", bytes=1))
    assert found(compare(twinned, shipping()), "regression") == [("model", "Vision twin of mlmodel")]
    assert not compare(shipping(), twinned).regressed


def test_losing_the_labelled_output_is_a_regression():
    model = of().model.model_copy(update={"classifier": Classifier(output="scores", scores="per_label")})
    classifying = of().model_copy(update={"model": model})
    assert found(compare(classifying, of()), "regression") == [("model", "labelled output")]
    assert not compare(of(), classifying).regressed


def test_thresholds_are_arguments():
    assert not compare(measured(result(10)), retrained(measured(result(13))), max_slowdown=0.4).regressed
    assert compare(measured(result(10)), retrained(measured(result(11))), max_slowdown=0.05).regressed


@pytest.mark.parametrize("device", [a_host(soc_model="EPYC 7763"), a_host(cores=2), a_host(soc_model=None)])
def test_timings_from_different_or_unknown_devices_are_listed_and_not_compared(device):
    diff = compare(measured(result(10)), retrained(measured(result(90, device=device))))
    assert not diff.regressed and ("linux", "latency") in found(diff, "not_compared")


def test_a_renamed_target_with_a_new_system_is_still_the_same_device():
    old, new = (
        result(target="a", device=a_phone()),
        result(20, target="b", device=a_phone(api_level=35, os_version="15")),
    )
    assert ("android/a", "latency") in found(compare(measured(old), retrained(measured(new))), "regression")


def test_each_class_is_compared_with_itself():
    def phones(pixel):
        return measured(result(pixel, target="pixel", device=a_phone()), result(40, target="galaxy", device=GALAXY))

    assert found(compare(phones(10), retrained(phones(14))), "regression") == [("android/pixel", "latency")]


def test_a_quick_run_is_compared_with_the_cold_figure_of_a_full_one():
    full = measured(result(10, hot=20))
    assert not compare(measured(result(10)), retrained(full)).regressed
    diff = compare(full, retrained(measured(result(14))))
    assert found(diff, "regression") == [("linux", "cold latency")]
    assert ("linux", "sustained latency") in found(diff, "not_compared")


def test_evidence_that_is_no_longer_measured_is_a_regression():
    pixel, galaxy = result(target="pixel", device=a_phone()), result(target="galaxy", device=GALAXY)
    alone = compare(measured(pixel), measured(a_skipped_result("pixel", CHECK)))
    assert ("android", "latency evidence") in found(alone, "regression") and "no phone is attached" in alone.as_text()
    assert found(compare(measured(pixel, galaxy), measured(galaxy)), "regression") == [
        ("android/pixel", "device class")
    ]
    assert found(compare(measured(result()), measured()), "regression") == [("linux", "plan")]
    assert not compare(measured(), measured(pixel, galaxy, result())).regressed
    assert not compare(measured(pixel), measured(pixel, galaxy)).regressed


@pytest.mark.parametrize(
    ("old", "new", "regressed"),
    [
        ({}, {"top1": 0.96}, True),
        ({}, {"top1": 0.97}, False),
        ({}, {"top1": 0.96, "rows": 100}, False),
        ({}, {"top1": 0.8, "rows": 100}, True),
        ({}, {"top1": 0.96, "source_top1": 0.96}, False),
        ({}, {"top1": 0.945, "source_top1": 0.965}, True),
        ({}, {"top1": 0.5, "source_top1": 0.5}, True),
        ({}, {"top1": None}, True),
        ({}, {"samples": "generated"}, True),
        ({}, {"status": "not_checked"}, True),
        ({"samples": "generated"}, {}, False),
        ({"metric": 0.5}, {"metric": 0.4}, True),
        ({"metric": 0.5}, {"metric": 0.4, "higher_is_better": False}, False),
        ({"metric": 0.5}, {"metric": 0.6, "higher_is_better": False}, True),
        ({"top1": None, "agreement": 1}, {"top1": None, "agreement": 0.95}, True),
        ({"top1": None}, {"top1": None, "error": 0.05}, True),
    ],
)
def test_accuracy(old, new, regressed):
    before, after = (of(a_variant("fp32", accuracy=an_accuracy().model_copy(update=change))) for change in (old, new))
    assert compare(before, after).regressed == regressed


def test_a_metric_is_not_said_to_come_from_labels():
    accuracies = (an_accuracy().model_copy(update={"top1": None, "metric": metric}) for metric in (0.5, 0.4))
    before, after = (of(a_variant("fp32", accuracy=accuracy)) for accuracy in accuracies)
    assert {what for _, what in found(compare(before, after), "regression")} == {"evaluation metric"}


@pytest.mark.parametrize(
    ("change", "status"),
    [
        ({"recall": 0.2}, "regression"),
        ({"recall": 0.9, "rows": 500, "index": 1}, "same"),
        ({"recall": 0.8}, "same"),
        ({"recall": 0.2, "source_recall": 0.2}, "change"),
        ({"recall": 0.2, "source_recall": None}, "not_compared"),
    ],
)
def test_a_rare_class_that_is_lost_is_a_regression_though_top_1_holds(change, status):
    def with_worst(**change):
        worst = ClassFigures(**{"output": "digit", "index": 5, "rows": 10, "recall": 1, "source_recall": 1, **change})
        return of(a_variant("fp32", accuracy=an_accuracy().model_copy(update={"worst_class": worst})))

    assert ("android", "worst class") in found(compare(with_worst(), with_worst(**change)), status)
    assert ("android", "worst class") in found(compare(of(), with_worst(**change)), "not_compared")


def test_size():
    assert not compare(of(), of(a_variant("fp32", artifact={"bytes": 4_300_000}))).regressed
    assert ("ios", "size") in found(compare(of(), of(a_variant("fp32", artifact={"bytes": 4_500_000}))), "regression")


def test_coverage_that_falls_or_costs_an_accelerator_is_a_regression():
    slipped = compare(of(), of(a_variant("fp32", coreml=0.92)))
    assert found(slipped, "regression") == [("ios", "coverage of the Core ML delegate")]
    lost = compare(of(), of(a_variant("fp32", coreml=0.4)))
    assert found(lost, "regression") == [("ios", "first step")] and "40 of 100 nodes" in lost.as_text()


def test_a_move_to_int8_with_its_own_node_count_is_no_regression():
    diff = compare(of(), of(a_variant("fp32"), a_variant("int8", xnnpack=0.9)))
    assert not diff.regressed and ("android", "chain") in found(diff, "change")


@pytest.mark.parametrize(
    "change",
    [
        {"name": "pixels"},
        {"shape": [1, 9, 9, 1]},
        {"dtype": "uint8"},
        {"quantization": Quantization(scale=2, zero_point=0)},
    ],
)
def test_a_changed_interface_is_a_regression(change):
    inputs = [INPUTS[0].model_copy(update=change)]
    assert ("model", "input image") in found(compare(of(), of(inputs=inputs)), "regression")
    assert ("ios", "input image") in found(
        compare(of(), of(a_variant("fp32", artifact={"inputs": inputs}))), "regression"
    )


def test_reordered_labels_are_a_regression_but_new_weights_and_ranges_are_not():
    assert "class 0 was cat, and is dog" in compare(of(labels=["cat", "dog"]), of(labels=["dog", "cat"])).as_text()
    diff = compare(of(), of(source_sha256="0" * 64, inputs=[INPUTS[0].model_copy(update={"range": (1, 24)})]))
    assert not diff.regressed and found(diff, "change") == [("model", "source")]


def test_every_form_leads_with_the_regression_and_keeps_names_as_text():
    diff = compare(of(), of(inputs=[*INPUTS, INPUTS[0].model_copy(update={"name": '<script>"$x|\n\x1b[2J'})]))
    assert diff.as_text().startswith("regression") and "litepick accept" in diff.as_text()
    assert "\x1b" not in diff.as_text()
    assert diff.as_markdown().startswith("### litepick: 1 regression.")
    assert '| input &lt;script&gt;"\\$x\\| ' in diff.as_markdown() and "<script>" not in diff.as_markdown()
    parsed = json.loads(json.dumps(diff.as_json()))
    assert parsed["regressed"] and parsed["findings"][0]["what"].startswith('input <script>"$x|')


def test_a_damaged_baseline_is_refused_by_name():
    good = of()
    hollow = {"ios": good.platforms["ios"].model_copy(update={"chain": []})}
    for damage in ({"artifacts": {}}, {"platforms": hollow}):
        with pytest.raises(ManifestError, match="In the old manifest, a chain of"):
            compare(good.model_copy(update=damage), good)


@pytest.mark.parametrize(
    ("change", "shown"),
    [
        ({"channels": "bgr"}, "rgb -> bgr"),
        ({"resize": "crop"}, "resize stretch -> resize crop"),
        ({"range": (-1, 1)}, "0 to 1 -> -1 to 1"),
        ({"mean": [0.5, 0.5, 0.4]}, "0 to 1 -> -0.5 to 0.5 / -0.4 to 0.6"),
        ({"range": (0, 255), "std": [255] * 3}, None),
    ],
)
def test_other_preprocessing_is_a_regression_but_another_way_to_write_it_is_not(change, shown):
    def preparing(**change):
        fields = {"layout": "nhwc", "channels": "rgb", "height": 8, "width": 8, "resize": "stretch", "range": (0, 1)}
        image = Image(**{**fields, "mean": [0] * 3, "std": [1] * 3, **change})
        return of(inputs=[INPUTS[0].model_copy(update={"image": image})])

    diff = compare(preparing(), preparing(**change))
    assert diff.regressed == bool(shown) and (not shown or f"preprocessing of input image: {shown} " in diff.as_text())
    assert compare(preparing(), of()).regressed and not compare(of(), preparing()).regressed
