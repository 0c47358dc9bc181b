"""Chooses the files of a repository that has its model only in ONNX, and reads its label names and its tokenizer."""

import json
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

from litepick.core.errors import ModelError
from litepick.core.model_formats import HUB_SCHEME
from litepick.core.wording import listed
from litepick.records.card import ModelCard, TokenizerCard
from litepick.sources.hub.contents import Contents
from litepick.sources.hub.plan import check_size
from litepick.sources.hub.tasks import refuse_generative

_USUAL_NAMES = ("onnx/model.onnx", "model.onnx")  # of the float model, among its quantized versions
DESCRIBING_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json")  # downloaded to the model's folder
_PLACEHOLDER_LABEL = re.compile(r"LABEL_\d+")
_TOKEN_INPUTS = {"input_ids", "attention_mask", "token_type_ids"}
_MAX_REAL_LENGTH = 10**6  # transformers writes a far larger number for a tokenizer with no limit


def onnx_files(contents: Contents) -> list[str]:
    """Returns the model's file and then those of its weights, or no files if the repository has PyTorch weights."""
    models = [file for file in contents.sizes if file.endswith(".onnx")]
    if not models or any(file.endswith(".safetensors") or "pytorch_model" in file for file in contents.sizes):
        return []
    refuse_generative(contents.read_json("config.json", {}), contents.label)
    chosen = [file for file in _USUAL_NAMES if file in models][:1] or models
    if len(chosen) > 1:
        raise ModelError(
            f"{contents.label} has no PyTorch weights, and several ONNX files: {listed(models)}. Download one with "
            f"`hf download {contents.label.removeprefix(HUB_SCHEME)} FILE --local-dir .`, and give that file."
        )
    # External weights have names that start with the model's, such as model.onnx_data.
    files = sorted(file for file in contents.sizes if file.startswith(chosen[0]))
    check_size(contents, files)
    return files


def with_repository_card(card: ModelCard, folder: Path, label: str, input_names: Collection[str]) -> ModelCard:
    """Adds to the ONNX file's own card what the `DESCRIBING_FILES` in `folder` say."""
    contents = Contents.of_folder(folder, label)
    config = contents.read_json("config.json", {})
    # A model that turns sound or a picture into text has a tokenizer too, which is for its output.
    takes_text = "input_ids" in input_names and set(input_names) <= _TOKEN_INPUTS
    tokenizer = _tokenizer(contents, config) if takes_text and "tokenizer.json" in contents.sizes else None
    return card.model_copy(update={"labels": card.labels or _labels(config), "tokenizer": tokenizer})


def is_multi_label(folder: Path, label: str) -> bool:
    config = Contents.of_folder(folder, label).read_json("config.json", {})
    return config.get("problem_type") == "multi_label_classification"


def _labels(config: dict[str, Any]) -> list[str] | None:
    by_number = config.get("id2label")
    if not isinstance(by_number, dict):
        return None
    names = [str(by_number.get(str(number), "")) for number in range(len(by_number))]
    return None if all(map(_PLACEHOLDER_LABEL.fullmatch, names)) else names


def _tokenizer(contents: Contents, config: dict[str, Any]) -> TokenizerCard:
    document, settings = contents.read_json("tokenizer.json", {}), contents.read_json("tokenizer_config.json", {})
    pad_token = settings.get("pad_token")
    pad_text = pad_token.get("content") if isinstance(pad_token, dict) else pad_token
    special_ids = {token.get("content"): token.get("id") for token in document.get("added_tokens") or ()}
    limits = (settings.get("model_max_length"), config.get("max_position_embeddings"))
    real_limits = [int(limit) for limit in limits if isinstance(limit, int | float) and 0 < limit < _MAX_REAL_LENGTH]
    return TokenizerCard(
        content=json.dumps(document, ensure_ascii=False),
        pad_id=special_ids.get(pad_text),
        max_length=min(real_limits, default=None),
        padding_side="left" if settings.get("padding_side") == "left" else "right",
        truncation_side="left" if settings.get("truncation_side") == "left" else "right",
    )
