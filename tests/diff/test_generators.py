"""What `diff` guards in a model that writes text."""

import pytest

from litepick.core.errors import ManifestError
from litepick.diff.manifests import compare
from litepick.records.generation import DECODE
from tests.support.results import a_host, a_manifest, a_phone
from tests.support.timed_generators import CheckedGenerator

FIRST_TOKEN, RATE, MEMORY = "time to the first token", "tokens per second", "peak memory"
WHOLE_TEXT = "latency of a whole text"


@pytest.fixture(scope="module")
def speech(tmp_path_factory):
    return CheckedGenerator.build(tmp_path_factory.mktemp("speech"), "speech")


@pytest.fixture(scope="module")
def text(tmp_path_factory):
    return CheckedGenerator.build(tmp_path_factory.mktemp("text"), "text")


def changed(record, **changes):
    return record.model_copy(update=changes)


def with_model(manifest, **changes):
    return changed(manifest, model=changed(manifest.model, **changes))


def with_generation(manifest, **changes):
    return with_model(manifest, generation=changed(manifest.model.generation, **changes))


def with_files(manifest, **changes):
    return changed(manifest, artifacts={name: changed(one, **changes) for name, one in manifest.artifacts.items()})


def with_accuracy(manifest, **figures):
    return with_files(manifest, accuracy=changed(manifest.artifacts["fp32"].accuracy, **figures))


def with_decode_chain(manifest, chain):
    plan = manifest.platforms["android"]
    later = {DECODE: changed(plan.entry_points[DECODE], chain=chain)}
    return changed(manifest, platforms={"android": changed(plan, entry_points=later)})


def retrained(manifest):
    return with_model(with_files(manifest, sha256="1" * 64), source_sha256="1" * 64)


def found(old, new, status="regression"):
    return {one.what for one in compare(old, new).findings if one.status == status}


def test_a_generator_is_no_different_from_itself(speech):
    manifest = speech.manifest(speech.on_phone())
    findings = {one.what: one for one in compare(manifest, manifest).findings}
    assert {one.status for one in findings.values()} == {"same"}
    assert [findings[what].new for what in (FIRST_TOKEN, RATE, MEMORY)] == ["24 ms", "500", "30 MB"]


@pytest.mark.parametrize(
    ("timings", "regressions"),
    [
        ({"first": 28}, {FIRST_TOKEN}),
        ({"decode": 2.8}, {RATE, WHOLE_TEXT}),
        ({"memory_mb": 40}, {MEMORY}),
        ({"first": 22, "decode": 2.2, "memory_mb": 34}, set()),
        ({"first": 28, "decode": 2.8, "noise": 0.8}, set()),
        ({"first": 40, "decode": 4, "memory_mb": 60, "device": a_phone("SM8550")}, {"device class"}),
    ],
)
def test_speed_and_memory_count_only_beyond_the_noise_and_on_the_same_device(speech, timings, regressions):
    old = speech.manifest(speech.on_phone(noise=timings.get("noise", 0.01)))
    assert found(old, retrained(speech.manifest(speech.on_phone(**timings)))) == regressions


def test_fewer_tokens_per_second_are_worse_and_more_are_better(speech):
    slow, fast = (speech.manifest(speech.on_phone(decode=ms)) for ms in (4, 2))
    (finding,) = (one for one in compare(slow, retrained(fast)).findings if one.what == RATE)
    assert (finding.status, finding.old, finding.new) == ("improvement", "250", "500")


@pytest.mark.parametrize(
    ("yardsticks", "regressions"), [((1, 1.5), set()), ((1, 1), {FIRST_TOKEN, RATE, WHOLE_TEXT})], ids=["busy", "idle"]
)
def test_a_machine_that_was_busy_only_during_decode_fails_nothing(speech, yardsticks, regressions):
    old = speech.manifest(speech.on_phone(2, 2, device=a_host(), yardsticks=(1, 1)))
    new = speech.manifest(speech.on_phone(2, 3, device=a_host(), yardsticks=yardsticks))
    assert found(old, retrained(new)) == regressions


def test_the_same_file_with_the_same_options_is_never_slower(speech):
    old, new = speech.manifest(speech.on_phone()), speech.manifest(speech.on_phone(40, 4, memory_mb=60))
    assert found(old, new, "change") == {WHOLE_TEXT, FIRST_TOKEN, RATE, MEMORY} and not found(old, new)


def test_samples_with_longer_texts_are_no_slowdown(speech):
    source = speech.check.source
    longer = changed(source, generation=changed(source.generation, typical_tokens=60))
    other = CheckedGenerator(changed(speech.check, source=longer))
    old, new = speech.manifest(speech.on_phone()), retrained(other.manifest(other.on_phone()))
    assert WHOLE_TEXT in found(old, new, "not_compared") and RATE in found(old, new, "same")
    assert not found(old, new)


def test_a_lost_timing_is_a_regression(speech):
    assert found(speech.manifest(speech.on_phone()), speech.manifest()) >= {"latency evidence"}


@pytest.mark.parametrize(
    ("figures", "other_source", "regressions"),
    [
        ({"word_error": 0.15}, False, {"word error rate"}),
        ({"word_error": 0.105}, False, set()),
        ({"word_error": 0.15, "source_word_error": 0.15}, False, set()),
        ({"word_error": 0.15, "source_word_error": 0.15}, True, {"word error rate"}),
        ({"word_error": 0.13, "source_word_error": 0.13, "rows": 20}, True, set()),
        ({"word_error": None, "source_word_error": None}, False, {"accuracy check"}),
        ({"same_texts": 0.5, "score_error": 0.03}, False, set()),
        ({"agreement": 0.7}, False, {"sentences with no clear mistake"}),
    ],
)
def test_with_transcripts_the_word_error_rate_decides(speech, figures, other_source, regressions):
    old = with_accuracy(speech.manifest(), word_error=0.1, source_word_error=0.1)
    new = with_accuracy(old, **figures)
    assert found(old, retrained(new) if other_source else new) == regressions


@pytest.mark.parametrize(
    ("figures", "regressions"),
    [
        ({"same_texts": 0.7}, set()),
        ({"same_texts": 0.3}, {"texts that are the source's"}),
        ({"word_error_against_source": 0.4}, {"words that differ from the source's"}),
        ({"score_error": 0.05}, {"score error"}),
    ],
)
def test_without_labels_closeness_to_the_source_decides(text, figures, regressions):
    old = with_accuracy(text.manifest(), same_texts=0.8, word_error_against_source=0.05, score_error=0.02)
    assert found(old, with_accuracy(old, **figures)) == regressions


def test_the_texts_are_still_compared_when_a_core_ml_encoder_leads(speech):
    both = speech.with_core_ml_encoder()
    old = both.manifest(both.on_iphone_with_core_ml(), platforms=["ios"])
    assert old.platforms["ios"].chain[0].artifact == "mlmodel"
    worse = with_accuracy(old, word_error=0.2).artifacts["fp32"]
    assert found(old, changed(old, artifacts=old.artifacts | {"fp32": worse})) == {"word error rate"}


def test_the_chain_of_decode_is_guarded(speech):
    old = speech.manifest()
    first, *rest = old.platforms["android"].entry_points[DECODE].chain
    for chain, status, what in (
        ([changed(first, options=first.options | {"threads": 4}), *rest], "change", "chain"),
        ([changed(first, coverage=first.coverage - 0.2), *rest], "regression", "coverage of XNNPACK"),
        (rest, "regression", "first step"),
    ):
        findings = compare(old, with_decode_chain(old, chain)).findings
        assert (status, "android, decode", what) in [(one.status, one.where, one.what) for one in findings]


def test_a_baseline_without_a_chain_for_decode_is_refused(speech):
    new = speech.manifest()
    with pytest.raises(ManifestError, match="Restore it from git"):
        compare(changed(new, platforms={"android": changed(new.platforms["android"], entry_points={})}), new)


def test_the_tokenizer_of_a_speech_model_is_guarded(speech):
    old = speech.manifest()
    assert found(old, with_generation(old, sha256="2" * 64)) == {"tokenizer"}
    assert found(old, with_generation(old, tokenizer_bytes=10**6)) == {"size"}


def test_a_limit_may_rise_but_not_fall(speech, text):
    def with_length(manifest, length):
        return with_model(manifest, inputs=[changed(spec, shape=[1, length]) for spec in manifest.model.inputs])

    for low, high, what in (
        (with_generation(text.manifest(), max_tokens=32), text.manifest(), "longest text"),
        (with_length(text.manifest(), 8), text.manifest(), "longest prompt"),
        (with_length(speech.manifest(), 4000), speech.manifest(), "window of sound"),
    ):
        assert found(high, low) == found(low, high, "change") == {what}
        assert not found(low, high)


def test_the_context_tensors_are_no_part_of_the_interface(speech):
    old = speech.manifest()
    outputs = [changed(spec, name="context_keys_7", shape=[1, 2, 3]) for spec in old.model.outputs]
    new = with_files(with_generation(with_model(old, outputs=outputs), context=["context_keys_7"]), outputs=outputs)
    assert not found(old, new) and "context" not in compare(old, new).as_text()


def test_another_kind_of_model_is_a_regression(speech, text):
    assert found(a_manifest(), speech.manifest()) == {"kind of model", "schema version"}
    assert found(speech.manifest(), a_manifest()) == found(speech.manifest(), text.manifest()) == {"kind of model"}
