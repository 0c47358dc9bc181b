"""`generate` in all three loaders, and in Kotlin on both LiteRT 1 and 2. `gpu` stands for `metal` on iOS."""

import base64
import json

import numpy as np
import pytest
from tokenizers import Tokenizer, decoders, models

from litepick.core.files import sha256
from tests.support.bundles import FEATURE_PREFIX, edit_manifest, step
from tests.support.generators import (
    CONTEXT,
    RATE,
    WIDTH,
    WORDS,
    TinyGenerator,
    generator_bundle,
    prompts,
    recordings,
)
from tests.support.phone import Question, Tuning
from tests.support.task_bundles import sound_bundle

pytestmark = pytest.mark.rig

MODELS = {kind: TinyGenerator(kind) for kind in ("speech", "text", "prompt")}
PROMPT, RECORDING = prompts(1, seed=7)[0], recordings(1, seed=7)[0]
TEXT = MODELS["text"].text_for(PROMPT)


@pytest.fixture(scope="module")
def bundles(tmp_path_factory):
    return {kind: generator_bundle(tmp_path_factory.mktemp(kind), model) for kind, model in MODELS.items()}


class App:
    def __init__(self, name, phone, bundles):
        self.name, self.phone, self._bundles = name, phone, bundles
        self.platform, self.folder = name.removesuffix("_2"), phone.folder / "model"
        self.gpu = "metal" if name == "ios" else "gpu"

    def install(self, kind, accelerated=False):
        self.phone.install(self._bundles[kind] / self.platform)
        self._functions = {"detokenizer": "right"} | ({} if kind == "speech" else {"tokenizer": "right"})
        if accelerated:
            with edit_manifest(self.folder) as content:
                content["platforms"][self.platform]["chain"].insert(0, step(self.gpu).model_dump())
        return self

    def launch(self, *questions, **options):
        return self.phone.launch(questions=questions, **self._functions | options)


@pytest.fixture(params=["android", "android_2", "ios", "linux"])
def app(request, bundles):
    return App(request.param, request.getfixturevalue(request.param), bundles)


def asking(data, **options):
    return Question("generate", data, None if isinstance(data, str) else RATE, **options)


def texts_of(launch):
    """Also checks that the pieces of each streamed text add up to it."""
    for answer in launch.answers:
        assert not isinstance(answer, str), answer
        assert all(answer["pieces"]) and "".join(answer["pieces"]) in ("", answer["text"])
    return [answer["text"] for answer in launch.answers]


def runs_after_loading(launch):
    loaded = launch.calls.index(launch.made("loaded")[0])
    return [call for call in launch.calls[loaded:] if call["call"] == "run"]


def input_of(run, name, dtype=np.int32):
    return np.frombuffer(base64.b64decode(run["inputs"][name]), dtype)


@pytest.mark.parametrize("kind", MODELS)
def test_the_text_is_the_models_own_and_one_runtime_writes_it(app, kind):
    inputs = recordings(4, seed=1) if kind == "speech" else prompts(4, seed=1)
    questions = [asking(data, stream=number % 2 == 1) for number, data in enumerate(inputs)]
    launch = app.install(kind).launch(*questions, asking(inputs[0], max_tokens=3))
    expected = [MODELS[kind].text_for(data) for data in inputs]
    assert texts_of(launch) == [*expected, MODELS[kind].text_for(inputs[0], 3)]
    assert len(launch.answers[1]["pieces"]) == len(expected[1].split())
    assert (launch.delegate, launch.decode_delegate, len(launch.made("open"))) == ("xnnpack", "xnnpack", 1)


def test_only_the_token_and_the_position_go_in_and_only_the_next_token_comes_out(app):
    first, start, *later = runs_after_loading(app.install("prompt").launch(asking(PROMPT)))
    assert (first["signature"], set(start["inputs"])) == ("prefill", {"token", "position", CONTEXT, "attention_mask"})
    assert [input_of(run, "position").item() for run in later] == list(range(1, len(TEXT.split()) + 1))
    assert all((set(run["inputs"]), run["read"]) == ({"token", "position"}, ["next_token"]) for run in later)


def test_after_an_accelerator_a_second_runtime_takes_the_chain_of_decodes_own_device_class(app):
    app.install("prompt", accelerated=True)
    with edit_manifest(app.folder) as content:
        match = {"model": [app.phone.device["model"]]}
        own = {"name": "own", "match": match, "chain": [step("xnnpack", threads=3).model_dump()]}
        content["platforms"][app.platform]["entry_points"]["decode"] |= {"device_classes": [own]}
        del content["platforms"][app.platform]["entry_points"]["decode"]["chain"][0]
    launch = app.launch(asking(PROMPT))
    assert texts_of(launch) == [MODELS["prompt"].text_for(PROMPT)]
    assert (launch.delegate, launch.decode_delegate, launch.skipped) == (app.gpu, "xnnpack", {})
    assert [call["on"] for call in launch.made("open")] == [app.gpu, "xnnpack"]
    assert {(run["signature"], run["on"]) for run in launch.made("run")} == {
        ("prefill", app.gpu),
        ("decode", "xnnpack"),
    }
    assert app.launch().made("run") == []  # both self-checks are remembered


def test_a_core_ml_encoder_hands_its_context_to_a_tflite_decoder(ios, bundles):
    app = App("ios", ios, bundles).install("text")
    (app.folder / "encoder.mlmodel").write_text("a Core ML model")
    with edit_manifest(app.folder) as content:
        plain = content["artifacts"]["fp32"]
        encoder = content["artifacts"]["mlmodel"] = plain | {"path": "encoder.mlmodel", "entry_points": {}}
        for side in ("inputs", "outputs"):
            encoder[side] = [spec | {"feature": spec | {"name": FEATURE_PREFIX + spec["name"]}} for spec in plain[side]]
        content["platforms"]["ios"]["chain"].insert(0, step("coreml_native", "mlmodel").model_dump())
    ios.core_ml_model, ios.core_ml_signature = (app.folder / plain["path"]).read_bytes(), "encode"
    launch = app.launch(asking(PROMPT))
    assert texts_of(launch) == [TEXT]
    assert (launch.delegate, launch.decode_delegate, len(launch.made("open"))) == ("coreml_native", "xnnpack", 2)


def test_a_wrong_decode_fails_the_self_check_of_a_step_on_the_cpu(app):
    launch = app.install("text").launch(asking(PROMPT), faults={"xnnpack decode": "zeros"})
    assert (texts_of(launch), launch.delegate, launch.decode_delegate) == ([TEXT], "cpu", "cpu")
    assert launch.skipped["xnnpack"].startswith("the self-check missed logits")


def test_decodes_own_chain_falls_back_and_its_crashes_are_not_the_accelerators(app):
    app.install("text", accelerated=True)
    assert all(app.launch(faults={"xnnpack": "crash in open"}).killed for _ in range(2))
    launch = app.launch(asking(PROMPT))
    assert (texts_of(launch), launch.delegate, launch.decode_delegate) == ([TEXT], app.gpu, "cpu")
    assert launch.skipped["xnnpack"].startswith("for decode, it ended the")


def test_an_accelerator_is_closed_and_passed_over_if_no_step_runs_decode(app):
    with edit_manifest(app.install("text", accelerated=True).folder) as content:
        del content["platforms"][app.platform]["entry_points"]["decode"]["chain"][0]
    launch = app.launch(asking(PROMPT), faults={"cpu decode": "zeros"})
    assert (texts_of(launch), launch.delegate) == ([TEXT], "xnnpack")
    assert launch.skipped[app.gpu].startswith("no step works for decode. cpu: the self-check missed logits")


def test_cancelling_gives_the_text_so_far(app):
    long_sound = np.tile(RECORDING, 5)
    questions = [asking(RECORDING, cancel_after=count, stream=True) for count in (0, 1, 4)]
    launch = app.install("speech").launch(*questions, asking(long_sound, cancel_after=1), asking(RECORDING))
    speech = MODELS["speech"]  # its first call of `decode` gives no text
    assert texts_of(launch) == ["", "", speech.text_for(RECORDING, 3), "", speech.text_for(RECORDING)]


def test_a_callback_cannot_disturb_the_text_and_another_thread_waits_its_turn(app):
    actions = ["generate", "generate on another thread"]
    launch = app.install("text").launch(*(asking(PROMPT, stream=True, at_first_piece=action) for action in actions))
    assert texts_of(launch) == [TEXT, TEXT]
    refused, waited = (answer["second"] for answer in launch.answers)
    assert ("a callback cannot call `generate`" in refused, waited) == (True, TEXT)


@pytest.mark.parametrize(("name", "action"), [("android", "interrupt"), ("android", "close"), ("linux", "close")])
def test_closing_or_interrupting_from_a_callback_ends_the_text(request, bundles, name, action):
    app = App(name, request.getfixturevalue(name), bundles).install("text")
    stopped, after = app.launch(asking(PROMPT, stream=True, at_first_piece=action), asking(PROMPT)).answers
    assert stopped["text"] == "".join(stopped["pieces"]) == MODELS["text"].text_for(PROMPT, 2)
    assert after == "The model is closed." if action == "close" else after["text"] == TEXT


def test_long_sound_is_cut_in_its_pauses(app):
    sound = np.random.default_rng(0).integers(-9000, 9000, 3 * RATE, np.int16)
    sound[1000:3000] = 0  # this pause is too early in its window
    sound[6400:7400] //= 50
    sound[13000:14500] = 0  # any 1000 of these samples are as quiet, and the last are taken
    sound[20400:21400] //= 3
    parts = np.split(sound, [6900, 14000, 20900])
    stereo = np.float32(np.stack([sound, sound], axis=1) / 32768)
    launch = app.install("speech").launch(asking(sound, stream=True), asking(stereo, max_tokens=2))
    windows = [
        input_of(run, "waveform", np.float32) for run in runs_after_loading(launch) if "waveform" in run["inputs"]
    ]
    np.testing.assert_array_equal(windows, [np.pad(part / 32768, (0, RATE - len(part))) for part in parts] * 2)
    assert texts_of(launch) == [" ".join(MODELS["speech"].text_for(part, limit) for part in parts) for limit in (64, 2)]


@pytest.mark.parametrize(
    ("tokens", "pieces"),
    [
        (
            ["▁", "▁a", "<0xE6>", "<0x9D>", "<0xB1>", "<0xF0>", "<0x9F>", "<0x99>", "<0x82>", "e", "\u0301", "▁▁"],
            ["a", "東", "🙂", "e", "\u0301"],
        ),
        (["a", "<0xE6>", "<0x9D>"], ["a\ufffd\ufffd"]),
        (["a", "▁it", "▁'", "s", "▁b"], ["a", " it", "'s", " b"]),
        (["x", "▁y", "▁z", "▁a"], ["x", " y z a"]),
    ],
    ids=["bytes", "cut in a character", "the last token changes", "what was sent changes"],
)
def test_the_pieces_are_whole_characters_and_are_never_taken_back(app, tokens, pieces):
    row = {"waveform": np.pad(RECORDING / 32768, (0, RATE - len(RECORDING)))}
    spelling = dict(zip(MODELS["speech"].generate(row, len(tokens))["tokens"][1:].tolist(), tokens, strict=True))
    library = Tokenizer(models.WordLevel({spelling.get(id_, f"[{id_}]"): id_ for id_ in range(WIDTH)}, "[2]"))
    rewrites = [decoders.Replace(" 's", "'s"), decoders.Replace("x y z", "w")]
    library.decoder = decoders.Sequence(
        [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), *rewrites]
    )
    library.save(str(file := app.install("speech").folder / "tokenizer.json"))
    with edit_manifest(app.folder) as content:
        content["model"]["generation"] |= {"sha256": sha256(file), "checks": []}
    (answer,) = app.launch(asking(RECORDING, max_tokens=len(tokens), stream=True)).answers
    assert (answer["pieces"], answer["text"]) == (pieces, "".join(pieces))


def test_what_does_not_suit_the_model_is_refused(app):
    questions, messages = zip(
        (asking(" ".join(WORDS[:16])), "The prompt has 16 tokens, and the model has room for 15. Shorten it, or"),
        (asking(""), "The text is empty"),
        (asking(PROMPT, max_tokens=65), "can write 1 to 64 tokens"),
        (asking(PROMPT, max_tokens=0), "cannot be 0."),
        (asking(RECORDING), "The model takes one text."),
        (Question("classify", PROMPT), "Call `generate`."),
        (Question("embed", PROMPT), "Call `generate`."),
        strict=True,
    )
    longest = " ".join(WORDS[:15])
    *refusals, last = app.install("text").launch(*questions, asking(longest)).answers
    for refusal, message in zip(refusals, messages, strict=True):
        assert message in refusal
    assert last["text"] == MODELS["text"].text_for(longest)


def test_another_kind_of_model_writes_no_text(app, tmp_path):
    launch = app.phone.install(sound_bundle(tmp_path, app.platform)).launch(questions=[asking(RECORDING)])
    assert (launch.answers, launch.decode_delegate) == (["The model writes no text. Call `classify`."], None)


@pytest.mark.parametrize("name", ["android", "ios"])
def test_a_wrong_detokenizer_fails_the_load_and_a_missing_one_fails_only_generate(request, bundles, name):
    phone = request.getfixturevalue(name).install(bundles["speech"] / name)
    assert phone.launch(detokenizer="keeps special tokens").failure.startswith("The detokenizer turns [")
    launch = phone.launch([{"waveform": np.zeros(RATE)}], questions=[asking(RECORDING)])
    assert list(launch.outputs[0]) == [CONTEXT]
    assert launch.answers == ["Writing a text needs a detokenizer. Pass one when you load the model."]


def test_tune_times_a_typical_text(app):
    with edit_manifest(app.install("speech").folder) as content:
        content["platforms"][app.platform]["trials"] = [step(app.gpu).model_dump()]
    generation = json.loads((app.folder / "manifest.json").read_bytes())["model"]["generation"]
    calls = generation["prefix_length"] + generation["typical_tokens"]
    (record,) = app.launch(tuning=Tuning({"xnnpack": 100, "cpu": 400, app.gpu: 10})).records
    expected = [100 + calls * 100, 400 + calls * 400, 10 + calls * 100]
    assert [one["rounds_ms"][0] for one in record["steps"]] == pytest.approx(expected)
    assert record["outcome"] == "kept"  # an encoder that is ten times as fast hardly shortens this text
