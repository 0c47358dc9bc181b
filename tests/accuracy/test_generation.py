"""The gate of a model that writes text."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from litepick.accuracy.generation.gate import TextGate
from litepick.accuracy.generation.texts import WrittenText, repeats_itself
from litepick.accuracy.generation.verdict import Pair, judge_texts
from litepick.accuracy.generation.words import word_errors, words_of
from litepick.config.accuracy import AccuracySettings
from litepick.records.generation import DECODE
from litepick.records.source_texts import SourceText
from litepick.tflite.decoding import DecodingSession
from litepick.tflite.graph import new_node
from tests.support.generators import END, WIDTH, TinyGenerator, check_generator, prepare_generator


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    return prepare_generator(tmp_path_factory.mktemp("text"), TinyGenerator())


@pytest.fixture
def gate(prepared):
    source = prepared.source
    return TextGate.read(prepared.folder, source.main_entry_point, source.generation, AccuracySettings())


def judged(gate, graph, precision="dynamic"):
    return gate.judge_model(DecodingSession(graph, "encode"), precision)


def same_top_class(gate, graph):
    """Returns the share of the steps with the source's token, when each step is given the source's earlier tokens."""
    session, matches = DecodingSession(graph, "encode"), []
    for inputs, row in zip(gate.inputs, gate.reference, strict=True):
        session.start(inputs | session.run(inputs))
        tokens = SourceText.from_row(row).tokens.tolist()
        matches += [session.decode([0, *tokens][step], step)[0] == token for step, token in enumerate(tokens)]
    return np.mean(matches)


def with_successor(word, successor):
    damaged = TinyGenerator()
    damaged.successors[:, word] = 0
    damaged.successors[successor, word] = 20
    return damaged.graph()


def test_the_float_file_writes_the_sources_texts(prepared, gate):
    verdict = judged(gate, prepared.folder.model, "fp32")
    assert prepared.source.main_entry_point.conversion_fault is None
    assert (verdict.status, verdict.same_texts, verdict.agreement, verdict.rows) == ("passed", 1, 1, 30)
    assert verdict.score_error < 1e-5


def test_a_decoder_that_passes_step_by_step_and_derails_over_a_sentence_is_rejected(gate):
    graph = with_successor(30, 55)
    assert same_top_class(gate, graph) > gate.limits.min_agreement
    verdict = judged(gate, graph)
    assert verdict.score_error < gate.limits.max_score_error
    assert verdict.status == "failed"
    assert "writes a token that the source finds clearly worse" in verdict.detail


def test_a_decoder_that_loses_its_cache_is_rejected(gate):
    graph = TinyGenerator().graph()
    decode = graph.subgraph(DECODE)
    read, write = (next(node for node in decode.nodes if node.op == op) for op in ("READ_VARIABLE", "ASSIGN_VARIABLE"))
    decode.set_nodes([*decode.nodes[:-1], new_node(write.op, [write.input(), read.output], [])])
    assert judged(gate, graph).status == "failed"


def test_a_file_that_loops_fails_even_if_every_limit_is_off(gate):
    off = dict.fromkeys(["min_agreement", "max_score_error"])
    verdict = judged(replace(gate, limits=AccuracySettings(**off)), with_successor(40, 40))
    assert verdict.status == "failed"
    assert "it repeats itself in" in verdict.detail
    assert "it never ends in" in verdict.detail
    assert "and the source in none" in verdict.detail


def test_logits_that_are_not_finite_fail_on_the_first_samples(gate):
    damaged = TinyGenerator()
    damaged.memory[0, 0] = np.nan
    verdict = judged(gate, damaged.graph())
    assert (verdict.status, verdict.rows) == ("failed", 8)
    assert "not finite" in verdict.detail


def test_a_float_file_gets_no_allowance_for_quantization(gate):
    slightly_off = TinyGenerator()
    slightly_off.memory *= 1.03
    assert judged(gate, slightly_off.graph(), "dynamic").status == "passed"
    assert "more than fp32 rounding explains" in judged(gate, slightly_off.graph(), "fp32").detail


def test_a_wrong_export_keeps_every_file_from_shipping(tmp_path):
    wrong = TinyGenerator()
    wrong.memory *= 1.1
    prepared = prepare_generator(tmp_path, TinyGenerator(), graph=wrong.graph())
    assert "the exported loop differs from the library's own" in prepared.source.main_entry_point.conversion_fault
    assert check_generator(tmp_path, prepared).variants["fp32"].accuracy.status == "failed"


def test_the_users_metric_gets_the_texts(gate, prepared, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("length.py").write_text(
        "def words(outputs, _, labels):\n    return sum(len(row['text'].split()) for row in outputs)"
    )
    gate = replace(gate, limits=AccuracySettings(metric="length.py:words"))
    verdict = judged(gate, prepared.folder.model)
    assert verdict.status == "passed"
    assert verdict.metric == verdict.source_metric > 500
    assert "accuracy.min_relative_score" in judged(gate, with_successor(30, WIDTH - 1)).detail


RIGHT = "one two three four five six seven eight nine ten"
WRONG = "one two three four five six seven ate nine tin"


def pairs(count, text=RIGHT, source_text=RIGHT, label=RIGHT, tokens=(5, 6, END), source_tokens=(5, 6, END)):
    ours = WrittenText(list(tokens), [0.01] * 3, [False] * 3)
    return [Pair(ours, SourceText(np.array(source_tokens), *[None] * 3), text, source_text, label)] * count


def verdict_on(texts, is_speech=True):
    return judge_texts(texts, [END], AccuracySettings(), "dynamic", is_speech=is_speech)


def test_speech_may_lose_one_point_of_word_error():
    assert verdict_on(pairs(95) + pairs(5, WRONG)).status == "passed"
    verdict = verdict_on(pairs(92) + pairs(8, WRONG))
    assert (verdict.word_error, verdict.source_word_error) == (pytest.approx(0.016), 0)
    assert verdict.detail.startswith("word error rate 1.6% against the source's 0% (accuracy.max_word_error_increase")


def test_a_rise_that_chance_explains_gives_a_warning():
    verdict = verdict_on(pairs(8) + pairs(4, WRONG) + pairs(3, source_text=WRONG))
    assert verdict.status == "passed"
    assert "That may be chance" in verdict.warnings[0]


def test_without_transcripts_speech_is_held_to_the_sources_words():
    texts = pairs(10, label=None) + pairs(30, WRONG, label=None)
    assert "15% of the source's words change" in verdict_on(texts).detail
    assert verdict_on(texts, is_speech=False).status == "passed"  # after a near-tie, a text may rightly go another way


def test_wrong_transcripts_are_named_and_lift_no_limit():
    assert "Check that the transcripts belong" in verdict_on(pairs(40, label="other words")).warnings[0]
    assert "of the source's words change" in verdict_on(pairs(40, "one two three four", label="other words")).detail


def test_a_source_that_often_never_ends_may_tip_either_way():
    both, only_ours = pairs(9, tokens=(5, 6), source_tokens=(5, 6)), pairs(1, tokens=(5, 6))
    assert verdict_on(pairs(20) + both + only_ours * 3).status == "passed"
    assert verdict_on(pairs(20) + both + only_ours * 4).detail == "it never ends in 13 of 33 texts, and the source in 9"
    assert verdict_on(pairs(200) + only_ours).status == "failed"


@pytest.mark.parametrize(
    ("tokens", "expected"),
    [
        ([1] * 16, True),
        ([1] * 15, False),
        ([7, 8, *[1, 2, 3, 4, 5, 6] * 3, 9], True),
        ([*range(20)] * 2, False),
        ([*range(40)], False),
        ([], False),
    ],
)
def test_repeats(tokens, expected):
    assert repeats_itself(tokens) is expected


@pytest.mark.parametrize(
    ("text", "right", "errors"),
    [
        (" It’s raining, isn't it?", "ITS RAINING ISNT IT", 0),  # noqa: RUF001 - a typographer's apostrophe
        ("a b c d", "a x c", 2),
        ("", "a b", 2),
        ("b c a", "a b c", 2),
        ("今天天气很好。", "今天天气不好", 1),
        ("नमस्ते दुनिया", "नमस्ते दोस्त", 1),
    ],
)
def test_word_errors(text, right, errors):
    assert word_errors(words_of(text), words_of(right)) == errors
