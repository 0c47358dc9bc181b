"""A text model's shorter signatures, in every loader."""

import numpy as np
import pytest

from litepick.bundle.self_check.patterns import _half_padded
from tests.rigs.loaders.conftest import LITERT_2
from tests.support.bundles import edit_manifest, step
from tests.support.graphs import SIGNATURE
from tests.support.phone import Question, Tuning
from tests.support.runtimes import on_interpreter
from tests.support.task_bundles import END, FULL_LENGTH, PAD, START, TEXT_INPUTS, WORDS, lengths_bundle, summing_net

pytestmark = pytest.mark.rig

# Each mask, and the shortest signature with room for it.
MASKS = [
    ([1, 0, 0, 0, 0, 0, 0, 0], "four"),
    ([1, 1, 1, 1, 0, 0, 0, 0], "four"),
    ([1, 1, 1, 1, 1, 0, 0, 0], "six"),
    ([1, 0, 0, 0, 0, 1, 0, 0], "six"),
    ([1, 1, 1, 1, 1, 1, 1, 0], SIGNATURE),
    ([0, 0, 0, 0, 0, 0, 1, 1], SIGNATURE),
    ([0, 0, 0, 0, 0, 0, 0, 0], SIGNATURE),
]
ROWS = [{"ids": np.where(mask, 257 + np.arange(8), PAD), "mask": mask, "types": np.arange(8) % 3} for mask, _ in MASKS]


@pytest.fixture(scope="module", params=["android", "android_2", "ios", "linux"])
def app(request):
    return request.param


@pytest.fixture(scope="module")
def accelerator(app):
    return "coreml" if app == "ios" else "gpu"


@pytest.fixture(scope="module")
def bundle(app, accelerator, tmp_path_factory):
    platform, runtime = ("android", LITERT_2) if app == "android_2" else (app, None)
    return lengths_bundle(tmp_path_factory.mktemp("build"), platform, step(accelerator), runtime=runtime)


@pytest.fixture
def phone(request, app, bundle):
    return request.getfixturevalue(app).install(bundle)


def signatures_of_rows(launch):
    return [call["signature"] for call in launch.made("run")[-len(ROWS) :]]


def assert_full_length_answers(launch):
    run = on_interpreter(summing_net(FULL_LENGTH).build())
    for row, outputs in zip(ROWS, launch.outputs, strict=True):
        raw = {name: np.array(row[name], dtype).tobytes() for name, dtype in TEXT_INPUTS.items()}
        assert outputs["sums"] == run(raw, SIGNATURE)["sums"].tolist()


@pytest.mark.parametrize("lengths", [{}, {"input": "ids", "padding": PAD}])
def test_the_shortest_signature_with_room_gives_the_full_lengths_answer(phone, accelerator, lengths):
    with edit_manifest(phone.folder / "model") as content:
        content["model"]["lengths"] |= lengths
    launch = phone.launch(ROWS)
    assert (launch.delegate, signatures_of_rows(launch)) == (accelerator, [signature for _, signature in MASKS])
    assert_full_length_answers(launch)


def test_embed_takes_the_shorter_signature(phone):
    launch = phone.launch(questions=[Question("embed", ("a", "b"))], tokenizer="right")
    ids = np.array([START, WORDS["a"], END, WORDS["b"], END])
    assert (launch.made("run")[-1]["signature"], launch.answers) == ("six", [[ids @ np.arange(1, 6), 15, 4 + 5]])


def test_a_step_fails_if_one_signature_misses_its_own_self_check(phone, accelerator):
    launch = phone.launch(ROWS, faults={f"{accelerator} six": "zeros"})
    assert (launch.delegate, "the self-check missed sums" in launch.skipped[accelerator]) == ("xnnpack", True)
    checked = [call["signature"] for call in launch.made("run") if call["on"] == "xnnpack"][: -len(ROWS)]
    assert checked == [SIGNATURE, SIGNATURE, "four", "four", "six", "six"]
    assert signatures_of_rows(launch) == [signature for _, signature in MASKS]


def test_the_self_check_is_not_cut_to_a_shorter_signature(phone, accelerator):
    with edit_manifest(phone.folder / "model") as content:
        for case in content["artifacts"]["fp32"]["self_check"]:
            case["inputs"]["mask"] = _half_padded(2).model_dump()  # such a text fits the signature `four`
            case["outputs"]["sums"]["tolerance"] = 1e9
    assert list(phone.launch(faults={f"{accelerator} {SIGNATURE}": "one NaN"}).skipped) == [accelerator]


def test_a_file_without_shorter_signatures_runs_at_full_length(phone, accelerator):
    launch = phone.launch(ROWS, faults={accelerator: "zeros", "xnnpack": "zeros"})
    assert (launch.delegate, set(signatures_of_rows(launch))) == ("cpu", {SIGNATURE})
    assert_full_length_answers(launch)


@pytest.mark.parametrize(
    ("six_ms", "full_ms", "enough_ms", "outcome"),
    [(600, 300, None, "kept"), (150, 1200, None, "adopted"), (150, 300, 400, "adopted"), (150, 300, 700, "kept")],
)
def test_tuning_compares_the_typical_length_and_holds_the_full_one_to_the_budget(
    phone, accelerator, six_ms, full_ms, enough_ms, outcome
):
    with edit_manifest(phone.folder / "model") as content:
        (own,) = content["platforms"].values()
        own |= {"trials": [own["chain"].pop(0)], "budgets": {"enough_ms": enough_ms}}
    ms = {"xnnpack": 600, "xnnpack six": 300, accelerator: full_ms, f"{accelerator} six": six_ms, "cpu": 3000}
    (record,) = phone.launch(tuning=Tuning(ms)).records
    assert (record["outcome"], [one["rounds_ms"][0] for one in record["steps"]]) == (outcome, [300, 3000, six_ms])


def test_metal_runs_only_a_file_with_one_length(ios, tmp_path):
    launch = ios.install(lengths_bundle(tmp_path, "ios", step("metal"), step("metal", "full"))).launch(ROWS)
    assert launch.skipped == {"metal": "the Metal delegate cannot run a file with several lengths"}
    assert (launch.delegate, len(launch.made("create"))) == ("metal", 1)
    assert_full_length_answers(launch)
