"""The Python loader's `generate`, on the real runtime. tests/rigs/loaders compares it with the other loaders."""

import json
import runpy
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import pytest
from PIL import Image

from tests.support.bundles import edit_manifest, step
from tests.support.generators import CONTEXT, RATE, WORDS, TinyGenerator, generator_bundle, prompts, recordings
from tests.support.installs import RELEASES
from tests.support.projects import REPOSITORY
from tests.support.python_loader import HERE, loader

MODELS = {kind: TinyGenerator(kind) for kind in ("speech", "text", "prompt")}
PROMPT = prompts(1, seed=7)[0]
TEXT = MODELS["text"].text_for(PROMPT)


@pytest.fixture(scope="module")
def bundles(tmp_path_factory):
    return {kind: generator_bundle(tmp_path_factory.mktemp(kind), model, [HERE]) for kind, model in MODELS.items()}


@pytest.fixture
def folders(bundles, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return {kind: shutil.copytree(bundle / HERE, tmp_path / kind) for kind, bundle in bundles.items()}


@pytest.fixture
def model(folders):
    with loader.LitepickModel(folders["text"]) as loaded:
        yield loaded


@pytest.fixture
def watched(monkeypatch):
    """Records the signatures of each runtime on the CPU, and the names that pass in each of generate's calls."""

    class Watched(loader._CpuRuntime):
        opened, calls = [], []

        def __init__(self, file, signatures, step):
            super().__init__(file, signatures, step)
            self.opened.append(signatures)

        def run_in_place(self, signature, inputs, outputs):
            self.calls.append((signature, set(inputs), outputs))
            return super().run_in_place(signature, inputs, outputs)

    monkeypatch.setattr(loader, "_CpuRuntime", Watched)
    return Watched


@pytest.mark.parametrize("delegate", ["xnnpack", "cpu"])
@pytest.mark.parametrize("kind", MODELS)
def test_the_text_is_the_models_own(folders, kind, delegate):
    with edit_manifest(folders[kind]) as content:
        content["platforms"][HERE]["chain"] = [step(delegate).model_dump()]
    inputs, rate = (recordings(8, seed=1), RATE) if kind == "speech" else (prompts(8, seed=1), None)
    with loader.LitepickModel(folders[kind]) as model:
        assert [model.generate(data, rate=rate) for data in inputs] == list(map(MODELS[kind].text_for, inputs))
        assert model.generate(inputs[0], rate=rate, max_tokens=3) == MODELS[kind].text_for(inputs[0], 3)
        assert model.decode_step is model.step


def test_the_top_folder_of_the_bundle_works_too(bundles, tmp_path):
    (sound,) = recordings(1)
    with loader.LitepickModel(bundles["speech"], state=tmp_path) as model:
        assert model.generate(sound, rate=RATE) == MODELS["speech"].text_for(sound)


def test_one_runtime_takes_the_context_once_and_gives_only_tokens(watched, model):
    assert model.generate(PROMPT) == TEXT
    first, start, *later = watched.calls
    assert (watched.opened, first) == ([["encode", "decode"]], ("encode", {"input_ids", "attention_mask"}, [CONTEXT]))
    assert start == ("decode", {"token", "position", CONTEXT, "attention_mask"}, ["next_token"])
    assert later == [("decode", {"token", "position"}, ["next_token"])] * len(TEXT.split())


@pytest.mark.parametrize("kind", ["speech", "prompt"])
def test_after_the_gpu_an_interpreter_runs_decode(folders, watched, monkeypatch, kind):
    """The real CompiledModel runs the first entry point, but on the CPU."""
    from ai_edge_litert import compiled_model

    on_cpu = compiled_model.Options(compiled_model.HardwareAccelerator.CPU)
    monkeypatch.setattr(compiled_model, "Options", lambda *_, **__: on_cpu)
    with edit_manifest(folders[kind]) as content:
        content["platforms"][HERE]["chain"].insert(0, step("gpu").model_dump())
    data, rate = (recordings(1)[0], RATE) if kind == "speech" else (PROMPT, None)
    with loader.LitepickModel(folders[kind]) as model:
        assert (model.step["delegate"], model.decode_step["delegate"], model.skipped) == ("gpu", "xnnpack", [])
        assert (model.generate(data, rate=rate), watched.opened) == (MODELS[kind].text_for(data), [["decode"]])


def test_the_text_is_streamed_on_the_callers_thread_while_it_is_written(watched, model):
    seen = []
    text = model.generate(PROMPT, on_text=lambda piece: seen.append((piece, threading.get_ident(), len(watched.calls))))
    pieces, threads, calls_so_far = zip(*seen, strict=True)
    assert ("".join(pieces), text, set(threads)) == (TEXT, TEXT, {threading.get_ident()})
    assert calls_so_far[:3] == (3, 4, 5)


def test_cancelling_or_closing_gives_the_text_so_far(model):
    pieces = []
    text = model.generate(PROMPT, on_text=pieces.append, cancelled=lambda: len(pieces) == 2)
    assert text == "".join(pieces) == MODELS["text"].text_for(PROMPT, 3)
    assert model.generate(PROMPT, on_text=lambda _: model.close()) == MODELS["text"].text_for(PROMPT, 2)
    with pytest.raises(ValueError, match="The model is closed"):
        model.generate(PROMPT)


def test_a_callback_may_run_the_model_but_not_begin_another_text(model):
    other = model.prepare(WORDS[5])
    assert model.generate(PROMPT, cancelled=lambda: not model.run(other)) == TEXT
    with pytest.raises(ValueError, match="a callback cannot call `generate`"):
        model.generate(PROMPT, on_text=lambda _: model.generate(PROMPT))
    assert model.generate(PROMPT) == TEXT


def test_other_threads_wait_for_the_whole_text(model):
    inputs, closing = prompts(12, seed=2), []
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(model.generate, inputs)) == list(map(MODELS["text"].text_for, inputs))

        def close_from_elsewhere(_):
            if not closing:
                closing.append(threads.submit(model.close))
                assert not wait(closing, timeout=0.1).done

        assert model.generate(PROMPT, on_text=close_from_elsewhere) == TEXT


def test_long_sound_is_cut_in_a_pause_and_one_window_is_not_cut(folders):
    sound = np.random.default_rng(0).integers(-9000, 9000, 12000, np.int16)
    sound[6400:7400] //= 50
    text_for = MODELS["speech"].text_for
    with loader.LitepickModel(folders["speech"]) as model:
        assert model.generate(sound, rate=RATE) == f"{text_for(sound[:6900])} {text_for(sound[6900:])}"
        assert model.generate(sound[:RATE], rate=RATE) == text_for(sound[:RATE])


def test_only_a_transcript_loses_its_outer_whitespace(folders, monkeypatch):
    (sound,) = recordings(1)
    with loader.LitepickModel(folders["speech"]) as speech, loader.LitepickModel(folders["prompt"]) as prompt:
        monkeypatch.setattr(loader._Tokenizer, "decode", lambda *_: " a b\n")
        assert (speech.generate(sound, rate=RATE), prompt.generate(PROMPT)) == ("a b", " a b\n")


@pytest.mark.parametrize(
    ("method", "data", "options", "message"),
    [
        ("generate", " ".join(WORDS[:16]), {}, r"has 16 tokens, and the model has room for 15\. .* model\.shapes"),
        ("generate", PROMPT, {"max_tokens": 65}, "can write 1 to 64 tokens, so max_tokens cannot be 65"),
        ("generate", PROMPT, {"max_tokens": 0}, "cannot be 0"),
        ("generate", PROMPT, {"max_tokens": 2.5}, r"cannot be 2\.5"),
        ("generate", np.zeros(8), {"rate": RATE}, "takes one text"),
        ("classify", PROMPT, {}, "Call `generate`"),
        ("embed", PROMPT, {}, "Call `generate`"),
        ("detect", Image.new("RGB", (4, 4)), {}, "Call `generate`"),
    ],
)
def test_what_does_not_suit_the_model_is_refused(model, method, data, options, message):
    with pytest.raises(ValueError, match=message):
        getattr(model, method)(data, **options)


def test_a_tokenizer_that_gives_another_text_fails_the_load(folders):
    with edit_manifest(folders["speech"]) as content:
        content["model"]["generation"]["checks"] = [{"ids": [3, 1], "text": "other"}]
    with pytest.raises(loader.LoadError, match=r"turns \[3, 1\] into 'ba', and the model means 'other'"):
        loader.LitepickModel(folders["speech"])


def test_only_generate_needs_the_tokenizers_library(folders, monkeypatch):
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    (sound,) = recordings(1)
    with loader.LitepickModel(folders["speech"]) as model:
        assert list(model.run(model.prepare(sound, rate=RATE))) == [CONTEXT]
        with pytest.raises(ImportError, match="tokenizers"):
            model.generate(sound, rate=RATE)


def test_the_loader_of_an_earlier_release_refuses_the_bundle(folders, tmp_path):
    show = ["git", "show", f"{RELEASES['0.2.0']}:pipeline/litepick/bundle/loaders/litepick_model.py"]
    shown = subprocess.run(show, cwd=REPOSITORY, capture_output=True, check=False)
    if shown.returncode:
        pytest.skip("this needs the git history")
    (tmp_path / "earlier.py").write_bytes(shown.stdout)
    earlier = runpy.run_path(str(tmp_path / "earlier.py"))
    assert json.loads((folders["text"] / "manifest.json").read_bytes())["schema_version"] == 2
    with pytest.raises(earlier["LoadError"], match="has schema version 2, and this loader reads version 1"):
        earlier["LitepickModel"](folders["text"])
