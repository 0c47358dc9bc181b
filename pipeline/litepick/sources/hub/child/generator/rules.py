"""Reads from a model's generation config which tokens it may write at each position."""

from typing import Any, NamedTuple

import torch

from ..base import Refusal

# These say how the library runs its loop and what it returns. They are turned off without the user's consent.
_LOOP_SETTINGS = {
    "forced_eos_token_id": None,  # the loaders cut a text off, and need no token that is forced in at the limit
    "return_dict_in_generate": False,
    "num_return_sequences": 1,
    "num_beam_groups": None,
    "max_time": None,
    "cache_implementation": None,
    "prompt_lookup_num_tokens": None,
}


class Rules(NamedTuple):
    start: int | None  # the decoder's first input; a model with no encoder starts from the prompt's last token
    # The tokens to choose from at each position before the text, such as Whisper's language and task.
    prefix: list[list[int]]
    suppressed_first: list[int]  # the text cannot start with these
    suppressed: list[int]  # the text never has these
    end: list[int]

    def blocked(self, vocabulary_size: int) -> Any:
        """Returns a row for each position that is true for the tokens it cannot have. The last row holds from there."""
        rows = torch.zeros(len(self.prefix) + 2, vocabulary_size, dtype=torch.bool)
        for position, choices in enumerate(self.prefix):
            rows[position] = True
            rows[position, choices] = False
        # A config may list tokens that a model with a smaller vocabulary lacks.
        rows[-2:, [token for token in self.suppressed if token < vocabulary_size]] = True
        rows[-2, [token for token in self.suppressed_first if token < vocabulary_size]] = True
        return rows


def make_greedy(model: Any, not_greedy: dict[str, Any]) -> None:
    """Changes the model's generation config so that the library's loop does what the loaders do."""
    config = model.generation_config
    for name, off in (not_greedy | _LOOP_SETTINGS).items():
        setattr(config, name, off)
    config.bad_words_ids = [word for word in config.bad_words_ids or () if len(word) == 1] or None
    if not model.config.is_encoder_decoder:
        config.forced_bos_token_id = None  # the library would apply it only to a prompt of one token
    elif getattr(config, "forced_decoder_ids", None) is None:
        config.forced_decoder_ids = getattr(model.config, "forced_decoder_ids", None)


def read_rules(config: Any, has_encoder: bool, *, takes_sound: bool) -> Rules:
    start = next((token for token in (config.decoder_start_token_id, config.bos_token_id) if token is not None), None)
    if has_encoder and start is None:
        raise Refusal("names no token to start its text with. Set decoder_start_token_id in generation_config.json.")
    end = config.eos_token_id if isinstance(config.eos_token_id, list) else [config.eos_token_id]
    end = [token for token in end if token is not None]
    single_bad_words = [word[0] for word in config.bad_words_ids or () if word[0] not in end]
    return Rules(
        start=start if has_encoder else None,
        prefix=_speech_prefix(config) if takes_sound else _forced_start(config),
        suppressed_first=list(config.begin_suppress_tokens or ()),
        suppressed=[*(config.suppress_tokens or ()), *single_bad_words],
        end=end,
    )


def set_language(config: Any, language: str) -> None:
    """Takes a code such as `en`, as a multilingual speech model's config lists them."""
    codes = sorted(token.strip("<|>") for token in getattr(config, "lang_to_id", None) or ())
    if not codes:
        raise Refusal("has no choice of languages, so model.language does not apply. Remove that setting.")
    if language.lower() not in codes:
        raise Refusal(f"has no language {language!r} (model.language). Choose from: {', '.join(codes)}.")
    config.language = language.lower()


def _forced_start(config: Any) -> list[list[int]]:
    return [] if config.forced_bos_token_id is None else [[config.forced_bos_token_id]]


def _speech_prefix(config: Any) -> list[list[int]]:
    """A speech model's config may name a language and a task, or give their tokens. It detects a language left open."""
    languages = getattr(config, "lang_to_id", None) or {}
    language, task = getattr(config, "language", None), getattr(config, "task", None)
    if language or task:
        tasks = [config.task_to_id[task or "transcribe"]] if hasattr(config, "task_to_id") else []
        tokens = [_language_token(languages, language) if language else None, *tasks]
    else:
        tokens = [token for _, token in getattr(config, "forced_decoder_ids", None) or [(1, None)]]
    prefix = [sorted(languages.values()) if token is None else [token] for token in tokens]
    prefix = [choices for choices in prefix if choices]
    if not hasattr(config, "no_timestamps_token_id"):
        return prefix or _forced_start(config)
    last = [config.no_timestamps_token_id]
    return prefix if prefix[-1:] == [last] else [*prefix, last]


def _language_token(languages: dict[str, int], language: str) -> int:
    """A config may give a language as a code, as a token or by its English name."""
    from transformers.models.whisper.tokenization_whisper import TO_LANGUAGE_CODE

    code = language.lower().strip("<|>")
    return languages[f"<|{TO_LANGUAGE_CODE.get(code, code)}|>"]
