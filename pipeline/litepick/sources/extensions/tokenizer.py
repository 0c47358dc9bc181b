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
    # A generator has taken the file already, since its chat template must go into it.
    if settings.tokenizer and not model.card.decoding:
        card = with_tokenizer_file(model.card.tokenizer, Path(settings.tokenizer))
        model.card = model.card.model_copy(update={"tokenizer": card})
    return model


def with_tokenizer_file(own: TokenizerCard | None, path: Path) -> TokenizerCard:
    """Returns the card for the tokenizer.json at `path`. `own` is the one that the source brought."""
    content, document = _read(path)
    if own is None:
        _require_stated_sides(path, document)
        return TokenizerCard(
            content=content,
            padding_side=_direction(document.get("padding")),
            truncation_side=_direction(document.get("truncation")),
        )
    # How many tokens the model takes, and on which sides it pads and cuts, stay as the source states them.
    # So does the id for padding, if it stands for the same token in both files.
    pad_token = _added_token(document, own.pad_id)
    is_same = pad_token is not None and pad_token == _added_token(json.loads(own.content), own.pad_id)
    return own.model_copy(update={"content": content, "pad_id": own.pad_id if is_same else None})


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
