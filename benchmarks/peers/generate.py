"""What the peers of the benchmark `generators` do. It runs in an environment with PyTorch and no litepick.

Usage: python generate.py TASK MODEL INPUTS.json OUTPUT. Each task is a function below, and runs on one thread.
"""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import torch
import transformers

_RATE = 16_000
_TURNS = 7


def texts(name: str, inputs: dict[str, Any], output: Path) -> None:
    """Writes the library's own greedy text for each prompt, or for each recording in a .npy file."""
    model, tokenizer, written = _load(name), transformers.AutoTokenizer.from_pretrained(name), []
    for sample in inputs["samples"]:
        given = (
            {"input_features": _features(name, sample)}
            if sample.endswith(".npy")
            else tokenizer([sample], return_tensors="pt")
        )
        tokens = model.generate(**given, max_new_tokens=inputs["max_tokens"], do_sample=False)[0]
        start = 0 if model.config.is_encoder_decoder else given["input_ids"].shape[1]
        written.append(tokenizer.decode(tokens[start:], skip_special_tokens=True, clean_up_tokenization_spaces=False))
    output.write_text(json.dumps(written))


def tokens_per_second(name: str, inputs: dict[str, Any], output: Path) -> None:
    """Times a text of one token and a long one, so that the prompt's time drops out."""
    model, count = _load(name), inputs["tokens"]
    given = transformers.AutoTokenizer.from_pretrained(name)([inputs["prompt"]], return_tensors="pt")

    def seconds_for(tokens: int) -> float:
        return _seconds(lambda: model.generate(**given, min_new_tokens=tokens, max_new_tokens=tokens, do_sample=False))

    output.write_text(json.dumps((count - 1) / (seconds_for(count) - seconds_for(1))))


def ctranslate2_seconds(name: str, inputs: dict[str, Any], output: Path) -> None:
    """Times CTranslate2's int8 from the sound to the tokens. It is told the language, which litepick's file detects."""
    sys.path.insert(0, inputs["library"])
    import ctranslate2

    folder = str(output.with_name("ctranslate2_model"))
    ctranslate2.converters.TransformersConverter(name).convert(folder, quantization="int8", force=True)
    model = ctranslate2.models.Whisper(folder, compute_type="int8", intra_threads=1)
    extractor, sound = transformers.AutoFeatureExtractor.from_pretrained(name), np.load(inputs["recording"])
    prompt = ["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"]

    def transcribe() -> Any:
        features = np.ascontiguousarray(extractor(sound, sampling_rate=_RATE).input_features)
        return model.generate(ctranslate2.StorageView.from_array(features), [prompt], beam_size=1)[0]

    output.write_text(json.dumps({"seconds": _seconds(transcribe), "tokens": len(transcribe().sequences_ids[0])}))


def decoder_without_cache(name: str, inputs: dict[str, Any], output: Path) -> None:
    """Converts a decoder that reads the whole text and the encoder's output in each call."""
    import litert_torch

    class Decoder(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.whole = _load(name)

        def forward(self, tokens: Any, encoded: Any, last: Any) -> Any:
            decoder = self.whole.get_decoder()
            states = decoder(input_ids=tokens, encoder_hidden_states=encoded, use_cache=False).last_hidden_state
            return self.whole.get_output_embeddings()(states.index_select(1, last))

    decoder = Decoder().eval()
    config = decoder.whole.config
    encoded = torch.zeros(1, config.max_source_positions, config.d_model)
    examples = torch.zeros(1, inputs["length"], dtype=torch.int32), encoded, torch.zeros(1, dtype=torch.int32)
    litert_torch.convert(decoder, examples).export(str(output))


def _load(name: str) -> Any:
    (architecture,) = transformers.AutoConfig.from_pretrained(name).architectures
    return getattr(transformers, architecture).from_pretrained(name, dtype=torch.float32).eval()


def _features(name: str, recording: str) -> Any:
    extractor = transformers.AutoFeatureExtractor.from_pretrained(name)
    return extractor(np.load(recording), sampling_rate=_RATE, return_tensors="pt").input_features


def _seconds(work: Callable[[], object]) -> float:
    times = []
    for _ in range(_TURNS):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return median(times)


if __name__ == "__main__":
    task, model_name, inputs_file, output_file = sys.argv[1:]
    torch.set_num_threads(1)
    globals()[task](model_name, json.loads(Path(inputs_file).read_text()), Path(output_file))
