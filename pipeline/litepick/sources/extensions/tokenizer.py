"""Puts the tokenizer that `model.tokenizer` names on the source's card, in place of any that the source brought."""

import json
from pathlib import Path
from typing import Any, Literal

from litepick.config.model import ModelSettings
from litepick.core.errors import ConfigError
from litepick.core.files import read_text
from litepick.core.wording import listed
from litepick.records.card import TokenizerCard
from litepick.sources.base import SourceModel

_MAX_TOKENIZER_BYTES = 128 * 2**20
_HOW_TO_SAVE = "In transformers, tokenizer.save_pretrained(FOLDER) writes a tokenizer.json."


def add_tokenizer(model: SourceModel, settings: ModelSettings) -> SourceModel:
    if settings.tokenizer:
        content, document = _read(Path(settings.tokenizer))
        if model.card.tokenizer is None:
            _require_stated_sides(Path(settings.tokenizer), document)
        # How many tokens the model takes, and on which sides it pads and cuts, stay as the source states them.
        card = model.card.tokenizer or TokenizerCard(
            content=content,
            padding_side=_direction(document.get("padding")),
            truncation_side=_direction(document.get("truncation")),
        )
        # So does the id for padding, if it stands for the same token in both files.
        pad_tokens = {_added_token(file, card.pad_id) for file in (document, json.loads(card.content))}
        pad_id = card.pad_id if len(pad_tokens) == 1 and None not in pad_tokens else None
        card = card.model_copy(update={"content": content, "pad_id": pad_id})
        model.card = model.card.model_copy(update={"tokenizer": card})
    return model


def _read(path: Path) -> tuple[str, dict[str, Any]]:
    if not path.is_file():
        raise ConfigError(f"model.tokenizer is {path}, which is not a file. Name a tokenizer.json. {_HOW_TO_SAVE}")
    if path.stat().st_size > _MAX_TOKENIZER_BYTES:
        raise ConfigError(f"{path} is over the limit of {_MAX_TOKENIZER_BYTES >> 20} MB. Check model.tokenizer.")
    content = read_text(path)
    if content.startswith("version https://git-lfs"):
        raise ConfigError(f"{path} is a Git LFS pointer, not the tokenizer. Run `git lfs pull`.")
    try:
        document = json.loads(content)
    except (ValueError, RecursionError):
        document = None
    if not (isinstance(document, dict) and isinstance(document.get("model"), dict)):
        raise ConfigError(f"model.tokenizer is {path}, which is not a whole tokenizer.json. {_HOW_TO_SAVE}")
    return content, document


def _require_stated_sides(path: Path, document: dict[str, Any]) -> None:
    """Refuses a tokenizer that pads or cuts on the left, if transformers wrote that only into the file beside it.

    That file is no dependency of the stage, so the loaders' behaviour must not come from it.
    """
    config_path = path.with_name("tokenizer_config.json")
    try:
        config = dict(json.loads(read_text(config_path)))
    except (OSError, TypeError, ValueError):
        return
    calls = {
        "padding": 'enable_padding(direction="left", pad_id=...)',
        "truncation": 'enable_truncation(512, direction="left")',
    }
    lost = [step for step in calls if config.get(f"{step}_side") == "left" and not document.get(step)]
    if lost:
        raise ConfigError(
            f"{config_path} puts the {listed(lost)} on the left, and {path.name} does not say so. Open that with "
            f"tokenizers.Tokenizer.from_file, call {listed([calls[step] for step in lost])}, and save it again."
        )


def _added_token(document: dict[str, Any], token_id: int | None) -> str | None:
    """Returns the special token that has this id in a tokenizer.json, if there is one."""
    if token_id is None:
        return None
    tokens = document.get("added_tokens") or []
    return next((token.get("content") for token in tokens if token.get("id") == token_id), None)


def _direction(setting: object) -> Literal["left", "right"]:
    return "left" if isinstance(setting, dict) and setting.get("direction") == "Left" else "right"
