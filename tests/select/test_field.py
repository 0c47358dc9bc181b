"""Device classes from the records that `tune` returned, from the folder to the plan."""

import json
import random

import pytest
from pydantic import ValidationError

from litepick.config.delegate import DelegateSettings
from litepick.config.target import TargetSettings
from litepick.core.errors import TargetError
from litepick.diff.manifests import compare
from litepick.measure import field
from litepick.records.check import Index, IndexEntry
from litepick.records.manifest import all_steps_of
from litepick.records.measurement import TargetResult
from litepick.targets.survey import describe_targets
from tests.support.field import KINDS, a_record, two_hundred_phones, write_records
from tests.support.results import (
    a_check,
    a_compiled_variant,
    a_manifest,
    a_phone,
    a_result,
    a_selection,
    a_variant,
    failed,
    timed,
)

CHECK = a_check(a_variant("fp32"), a_variant("int8")).model_copy(update={"app_runtimes": {"android": "LiteRT 1.4"}})
MANIFEST = a_manifest(CHECK).model_dump(mode="json")
INDEX = Index(
    source_sha256=CHECK.source.source_sha256,
    samples_sha256="",
    signature="serving_default",
    half_precision_safe=True,
    variants=[IndexEntry(**one.artifact.model_dump(), path=one.path) for one in CHECK.variants.values()],
)
GPU_WINS, CPU_WINS = {"gpu": 3, "xnnpack": 9}, {"gpu": 20, "xnnpack": 9}


def phones(count, latencies=GPU_WINS, seed=0, **device):
    chance = random.Random(seed)
    return [a_record(MANIFEST, latencies, chance, **{"soc_model": "SM8650", **device}) for _ in range(count)]


def read(folder, optional=False):
    result = field.read_field("users", folder, INDEX, DelegateSettings(), optional=optional)
    return TargetResult.parse(result.model_dump_json(), "the result")


@pytest.fixture
def choose(tmp_path_factory):
    def choose(records, *others, check=CHECK, platforms=("android",), **policy):
        result = read(write_records(tmp_path_factory.mktemp("records"), records))
        return a_selection(check, [result, *others], platforms=platforms, **policy)

    return choose


def leads(selection, platform="android"):
    return {one.name: one.chain[0].delegate for one in selection.plans[platform].device_classes}


@pytest.mark.parametrize("seed", range(2))
def test_two_hundred_phones_of_five_kinds_give_the_right_five_classes(choose, seed):
    selection = choose(two_hundred_phones(MANIFEST, seed))
    plan = selection.plans["android"]
    assert leads(selection) == {soc: lead for soc, (_, _, lead) in KINDS.items()}
    assert plan.chain == a_selection(CHECK).plans["android"].chain and not selection.warnings
    for one in plan.device_classes:
        lead = one.chain[0]
        assert (one.match, one.chain[-1].delegate, lead.options["threads"]) == ({"soc_model": [one.name]}, "cpu", 2)
        assert lead.latency_ms.typical == pytest.approx(KINDS[one.name][1][lead.delegate], rel=0.15)
        assert (lead.evidence.latency, lead.evidence.coverage) == ("measured", "predicted")
        assert lead.evidence.accuracy != "measured" and "records from the field" in lead.measured_on[0]


def test_no_single_record_decides_and_copies_count_once(choose):
    few = choose(phones(4))
    assert not leads(few) and "give no device class. That takes 5" in few.warnings[0]
    assert leads(choose(phones(5))) == {"SM8650": "gpu"}
    copies = choose(phones(1) * 50)
    assert not leads(copies) and "49 repeated" in copies.warnings[0]
    for truth, lie, lead in ((CPU_WINS, {"gpu": 0.001, "xnnpack": 9999}, "xnnpack"), (GPU_WINS, CPU_WINS, "gpu")):
        assert leads(choose(phones(4, truth) + phones(1, lie, seed=1))) == {"SM8650": lead}


def test_what_works_on_few_phones_of_a_kind_does_not_lead(choose):
    assert leads(choose(phones(6) + phones(14, {"xnnpack": 9}, seed=1))) == {"SM8650": "xnnpack"}


def test_records_cannot_let_in_what_a_check_or_the_policy_keeps_out(choose):
    records = phones(8)
    assert leads(choose(records, deny={"delegate": "gpu", "soc_model": "sm8650"}))["SM8650"] == "xnnpack"
    older = leads(choose(records, deny={"delegate": "gpu", "max_api": 32}))
    assert list(older.values())[:2] == ["xnnpack", "gpu"]
    thin = CHECK.model_copy(update={"variants": {**CHECK.variants, "int8": a_variant("int8", gpu=0.5)}})
    assert leads(choose(records, check=thin)) == {"SM8650": "xnnpack"}
    crashed = [failed("int8", "gpu", "crashed", allow_fp16=half) for half in (True, False)]
    lab = a_result("lab", CHECK, a_phone(), [*crashed, timed("int8", "xnnpack", 5)])
    assert leads(choose(records, lab)) == {"lab": "xnnpack", "SM8650": "xnnpack"}
    for step in (step for record in records for step in record["steps"] if step["delegate"] == "gpu"):
        step["options"] = {**step["options"], "threads": 999}
    assert leads(choose(records)) == {"SM8650": "xnnpack"}


def test_records_change_no_file_stop_no_release_and_yield_to_the_teams_own_phone(choose):
    assert not choose(phones(8), budget_ms=0.1).problems
    lab = a_result("lab", CHECK, a_phone("SM8650"), [timed("int8", "gpu", 30), timed("int8", "xnnpack", 5)])
    assert leads(choose(phones(8), lab)) == {"lab": "xnnpack"}
    pinned = choose(phones(8), variant="fp32")
    assert not leads(pinned) and {step.artifact for step in all_steps_of(pinned.plans["android"])} == {"fp32"}
    assert "a folder of records" in choose(phones(8), require_targets=["users"]).problems[0]


def test_kinds_follow_the_policy_and_what_an_app_can_read(choose):
    records = phones(5, model="A") + phones(5, CPU_WINS, 1, model="B") + phones(5, seed=2, model="Old", api_level=29)
    assert leads(choose(records, class_by=["manufacturer", "model"])) == {
        "Acme, A": "gpu",
        "Acme, B": "xnnpack",
        "Acme, Old": "gpu",
    }
    assert leads(choose(records)) == {"Acme, Old": "gpu", "SM8650": "xnnpack"}
    iphones = phones(6, {"coreml": 30, "metal": 4, "xnnpack": 9}, platform="ios", model="iPhone15,2", api_level=None)
    assert leads(choose(iphones, platforms=["ios"]), "ios") == {"iPhone15,2": "metal"}
    assert "ios records from the field do not count" in choose(iphones).warnings[0]


def with_other_files(record):
    return {**record, "steps": [{**step, "sha256": "0" * 64} for step in record["steps"]]}


@pytest.mark.parametrize(
    ("spoil", "why"),
    [
        (lambda record: {**record, "source_sha256": "0" * 64}, "8 of another model, as in '0.json'"),
        (with_other_files, "8 of other files"),
        (lambda record: {**record, "runtime": "LiteRT 2.3"}, "the app now ships LiteRT 1.4"),
        (lambda record: {**record, "outcome": "hot"}, "8 unfinished"),
        (lambda record: {**record, "litepick_tuning": 2}, "8 not in the form"),
        (lambda record: {**record, "device": {**record["device"], "emulator": True}}, "8 from an emulator"),
        (lambda record: {**record, "device": {**record["device"], "soc_model": "<b>\x1b"}}, "8 not in the form"),
        (lambda record: {**record, "steps": record["steps"] * 9}, "8 not in the form"),
        (lambda record: MANIFEST, "8 not in the form"),
    ],
)
def test_stale_and_foreign_records_do_not_count_and_are_said_not_to(choose, spoil, why):
    selection = choose([spoil(record) for record in phones(8)])
    assert not leads(selection) and why in selection.warnings[0]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_records_read_the_same_however_they_were_saved(tmp_path, encoding):
    records = phones(6, manufacturer="Açme")
    lines = "".join(f"{json.dumps(record, ensure_ascii=False)}\r\n\r\n" for record in records)
    expected = read(write_records(tmp_path / "apart", records)).field
    for name, text in (("all.JSONL", lines), ("all.json", json.dumps(records, indent=2, ensure_ascii=False))):
        (folder := tmp_path / name / "2026").mkdir(parents=True)
        (folder / name).write_bytes(text.encode(encoding))
        (folder / f"._{name}").write_bytes(b"\0\5\26\7")
        assert (read(folder.parent).field, read(folder.parent).warnings) == (expected, [])


def test_a_store_that_drops_nulls_and_sorts_keys_changes_nothing(choose):
    def without_nulls(pairs):
        return {key: value for key, value in sorted(pairs) if value is not None}

    records = json.loads(json.dumps(phones(5, {"nnapi": 1, "xnnpack": 9})), object_pairs_hook=without_nulls)
    assert leads(choose(records)) == {"SM8650": "nnapi"}


def test_a_store_that_keeps_every_number_as_a_float_changes_nothing(choose):
    records = phones(5, {"xnnpack": 9, "gpu": 1})
    assert choose(json.loads(json.dumps(records), parse_int=float)).plans == choose(records).plans


def test_limits_and_a_missing_folder(tmp_path):
    with (write_records(tmp_path, phones(5)) / "huge.json").open("wb") as file:
        file.truncate(field.MAX_FILE_BYTES + 1)
    assert "uses 5 records and leaves out 1: 1 in a file over 32 MB" in read(tmp_path).warnings[0]
    assert "6 files" in describe_targets({"users": TargetSettings(runner="field", records=str(tmp_path))})
    (tmp_path / "0.jsonl").write_text("{}\n" * 1_000_000)
    with pytest.raises(TargetError, match="more than 20,000 records"):
        read(tmp_path)
    with pytest.raises(TargetError, match="There is no folder"):
        read(tmp_path / "absent")
    assert read(tmp_path / "absent", optional=True).status == "skipped"
    with pytest.raises(ValidationError, match="needs `records`"):
        TargetSettings(runner="field")


def test_fuzzed_records_cost_only_themselves(tmp_path):
    chance = random.Random(0)
    odd = [None, True, -1, 0, 1e308, 10**400, float("nan"), "", "x" * 999, "\ud800", [], {}, [[]], {"a": {}}, "gpu"]

    def mutated(value):
        if isinstance(value, dict | list) and value and chance.random() < 0.85:
            key = chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
            value[key] = mutated(value[key])
            return value
        return chance.choice(odd)

    write_records(tmp_path, [mutated(record) for record in phones(400)])
    for at, record in enumerate(phones(200, seed=1)):
        data = bytearray(json.dumps(record).encode())
        data[chance.randrange(len(data))] = chance.randrange(256)
        (tmp_path / f"damaged{at}.jsonl").write_bytes(data[: chance.choice([len(data), chance.randrange(len(data))])])
    (tmp_path / "deep.json").write_text("[" * 100_000)
    selection = a_selection(CHECK, [read(tmp_path)], platforms=["android"])
    assert leads(selection)["SM8650"] == "gpu" and not selection.problems
    assert any("not JSON" in warning and "not in the form" in warning for warning in selection.warnings)
    selection.model_dump_json()


def test_records_of_a_chip_keep_its_npu_though_the_teams_phone_has_another(choose):
    compiled = (a_compiled_variant("int8", soc) for soc in ("SM8650", "SM8750"))
    check = a_check(*CHECK.variants.values(), *compiled).model_copy(update={"app_runtimes": {"android": "LiteRT 2.3"}})
    own = a_result("galaxy", check, a_phone("SM8650"), [timed("int8_SM8650", "npu", 1), timed("int8", "xnnpack", 6)])
    records = [record | {"runtime": "LiteRT 2.3"} for record in phones(5, {"xnnpack": 9}, soc_model="SM8750")]
    classes = choose(records, own, check=check, name="priority").plans["android"].device_classes
    (chain,) = (one.chain for one in classes if one.name == "SM8750")
    assert chain[0].artifact == "int8_SM8750" and any(
        "from the field" in name for step in chain for name in step.measured_on
    )


def test_records_that_lapse_with_a_new_model_do_not_fail_the_gate(tmp_path):
    old = a_manifest(CHECK, [read(write_records(tmp_path, phones(5)))])
    assert old.platforms["android"].device_classes[0].chain[0].delegate == "gpu"
    assert not compare(old, a_manifest(CHECK)).regressed
