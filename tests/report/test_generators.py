"""What a reviewer is shown about a model that writes text."""

import csv
import html
import json
import re

import pytest

from litepick.bundle.write import write_bundle
from litepick.core.layout import SourceFolder
from litepick.records.check import Cause
from litepick.records.manifest import Manifest
from litepick.report.dvc_files import write_dvc_files
from litepick.report.report import as_html
from litepick.report.summary import summarize
from litepick.report.text import as_description, as_markdown, as_terminal_text
from tests.support import results
from tests.support.generators import TinyGenerator, check_generator, prepare_generator, prompts
from tests.support.timed_generators import CheckedGenerator


@pytest.fixture(scope="module")
def roots(tmp_path_factory):
    return {kind: tmp_path_factory.mktemp(kind) for kind in ("speech", "prompt")}


@pytest.fixture(scope="module")
def generators(roots):
    return {kind: CheckedGenerator.build(root, kind) for kind, root in roots.items()}


@pytest.fixture
def speech(generators):
    return generators["speech"]


def page_of(summary):
    text = re.sub(r"(?s)<style>.*?</style>|</?(b|code)>", "", as_html(summary))
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", text)).split())


def texts_of(summary):
    """The terminal's, Markdown's and MLflow's."""
    return [render(summary).replace("\\", "") for render in (as_terminal_text, as_markdown, as_description)]


def metrics_of(summary, folder):
    write_dvc_files(summary, folder)
    return json.loads((folder / "metrics.json").read_text())


def published(generator, root, folder, *found):
    selection = results.a_selection(generator.check, found)
    top = write_bundle(selection, generator.check, list(found), SourceFolder(root / "source"), folder)
    manifests = {name: Manifest.read(folder / path) for name, path in top.platform_manifests.items()}
    return summarize(selection, generator.check, list(found), manifests=manifests)


def test_the_speed_is_shown_with_its_evidence_and_never_invented(speech, tmp_path):
    summary = speech.summary(speech.on_phone(20, 2, memory_mb=30))
    for text in texts_of(summary):
        assert "on android: first token 24 ms, tokens per second 500, peak memory 30 MB (measured on pixel)" in text
        assert "Speed on ios: nothing has timed the first token" in text
        assert "Estimate for" not in text
    android, _, ios = page_of(summary).partition(" ios predicted ")
    assert "First token 24 ms Tokens per second 500 Peak memory 30 MB Measured on pixel" in android
    assert "Nothing has timed the first token" in ios and "How long it may take" not in ios
    metrics = metrics_of(summary, tmp_path)
    figures = {"first_token_ms": 24, "tokens_per_second": 500, "peak_memory_mb": 30}
    assert metrics["android"].items() >= {**figures, "speed_evidence": "measured", "speed_targets": "pixel"}.items()
    assert metrics["ios"]["speed_evidence"] == "not timed" and not figures.keys() & metrics["ios"].keys()


def test_a_speed_from_before_the_sustained_run_says_so(speech):
    assert "(measured on pixel, before the sustained run)" in as_terminal_text(speech.summary(speech.on_phone(hot=40)))


def test_a_speed_names_its_step_if_some_phones_start_with_another(speech):
    other = speech.on_phone(300, gpu=900, device=results.a_phone("SM8550")).model_copy(update={"target": "galaxy"})
    text = as_terminal_text(speech.summary(speech.on_phone(200, gpu=5), other))
    assert "first token 304 ms" in text
    assert "(measured on the slowest of galaxy and pixel, with XNNPACK (2 threads))" in text


def test_every_latency_is_said_to_be_that_of_a_whole_text(speech, tmp_path):
    summary, generation = speech.summary(speech.on_phone(20, 2)), speech.check.source.generation
    calls, page = generation.typical_calls, page_of(summary)
    note = f"a whole typical text of {generation.typical_tokens} tokens: one call of encode and {calls} of decode"
    assert all(note in text for text in (*texts_of(summary), page))
    assert f"{20 + 2 * calls} ms for a whole text" in page
    assert "| Chain of encode | Whole text |" in as_markdown(summary)
    assert re.findall("Latency(?! of a whole text)", page + as_terminal_text(summary)) == []
    write_dvc_files(summary, tmp_path)
    assert json.loads((tmp_path / "latency.json").read_text())[0]["candidate"].endswith(", whole text")


def test_decode_has_a_chain_of_its_own_only_after_an_accelerator(speech):
    on_gpu = speech.summary(speech.on_phone(200, 2, gpu=5), platforms=["android"])
    assert all("After an accelerator, it takes XNNPACK (2 threads), then plain" in text for text in texts_of(on_gpu))
    assert "it takes this chain. First XNNPACK (2 threads): 2 ms for each token" in page_of(on_gpu)
    on_cpu = speech.summary(platforms=["android"], trials=False)
    for text in (*texts_of(on_cpu), page_of(on_cpu)):
        assert "runs in the same runtime as encode, where XNNPACK takes" in text
        assert "After an accelerator" not in text


@pytest.mark.parametrize(
    ("kind", "limit"), [("speech", "It reads 1 s of sound at a time"), ("prompt", "A prompt may have 15 tokens")]
)
def test_the_limits_are_shown(generators, kind, limit):
    summary = generators[kind].summary()
    for text in (*texts_of(summary), page_of(summary)):
        assert f"{limit}, and the text that it writes is cut off after 64 tokens." in text


@pytest.mark.parametrize("kind", ["speech", "prompt"])
def test_accuracy_is_in_terms_of_texts_and_no_text_is_shown(generators, roots, kind, tmp_path):
    summary = published(generators[kind], roots[kind], tmp_path / "dist")
    shown = [*texts_of(summary), page_of(summary)]
    rate = "word error rate 0%, against the source's 0%; " * (kind == "speech")
    for text in shown:
        assert f"{rate}the source's exact text on 100% of the samples" in text
        assert re.findall("(?i)worst class|top class|role of", text) == []
    assert "the model's tokens into text" in shown[-1]
    metrics = metrics_of(summary, tmp_path)["android"]
    assert (metrics["same_texts"], metrics.get("word_error")) == (1, 0 if kind == "speech" else None)

    samples = prompts(40)
    if kind == "speech":
        with (roots[kind] / "recordings/metadata.csv").open() as table:
            samples = [row["transcription"] for row in csv.DictReader(table)]
    manifest = Manifest.read(tmp_path / "dist/manifest.json")
    everything = " ".join([*shown, summary.model_dump_json(), manifest.model_dump_json()])
    assert [sample for sample in samples if sample in everything] == []


def test_a_core_ml_encoder_is_not_taken_for_the_whole_model(speech, tmp_path):
    both = speech.with_core_ml_encoder()
    summary = both.summary(both.on_iphone_with_core_ml(), platforms=["ios"])
    assert summary.plans["ios"].chain[0].artifact == "mlmodel"
    metrics = metrics_of(summary, tmp_path)["ios"]
    assert metrics["size_bytes"] == sum(variant.artifact.bytes for variant in both.check.variants.values())
    assert metrics["same_texts"] == 1 and "error" not in metrics
    assert "it holds only encode, so no text was judged" in page_of(summary)


def test_a_refused_layer_is_explained_without_a_remedy_that_the_user_cannot_apply(speech):
    variant = speech.check.variants["fp32"]
    cause = Cause(nodes=list(range(10, 100)), reason="unsupported op", remedy="Pad with zeros.", share_alone=1)
    changes = {"coverage": variant.coverage | {"gpu": results.a_coverage(0.1)}, "causes": {"gpu": [cause]}}
    check = speech.check.model_copy(update={"variants": {"fp32": variant.model_copy(update=changes)}})
    page = page_of(CheckedGenerator(check).summary())
    assert "It refuses 90 GATHER nodes: unsupported op." in page and "Where the graph of encode is cut" in page
    assert re.findall("Pad with zeros|Remedy|Mending|takes too little", page) == []


def test_the_runner_up_is_compared_by_its_texts(tmp_path):
    check = check_generator(tmp_path, prepare_generator(tmp_path, TinyGenerator("speech")), ("fp32", "fp16"))
    sentence = results.a_selection(check).plans["android"].runner_up.summary
    assert re.search(r"word error rate \S+ against \S+; the source's exact text on \S+ against \S+\.$", sentence)
