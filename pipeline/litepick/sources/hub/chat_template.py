"""Turns a chat template into the tokens that a tokenizer puts around every text."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from tokenizers import Tokenizer

from litepick.core.errors import ModelError
from litepick.sources.json_tree import mappings_in

# The template must give each of these the same surroundings. They start and end with different kinds of token.
MESSAGES = ("Where does the rain come from?", "name three red fruits", "12 and 30 make 42.")

Document = dict[str, Any]  # the content of a tokenizer.json


def with_chat_template(content: str, prompts: Mapping[str, str], label: str) -> str:
    """Returns a tokenizer.json that makes a text the user's only message, and then starts the assistant's answer.

    `prompts` holds what the template makes of each of `MESSAGES`.
    """
    original = _load(content)
    wanted = {message: _ids(original, prompt) for message, prompt in prompts.items()}
    for document in _ways_to_start_a_text(content):
        tokenizer = _load(json.dumps(document))
        shared = set.intersection(*(_surroundings(ids, _ids(tokenizer, message)) for message, ids in wanted.items()))
        if shared:
            return json.dumps(document | {"post_processor": _template(original, *min(shared))}, ensure_ascii=False)
    raise ModelError(
        f"{label} has a chat template that changes the tokens of the user's message, so the loaders cannot apply it. "
        "Save the model without the template, and write it into each prompt, in the samples and in the app."
    )


def end_of_turn_warnings(content: str, after_answer: str, end_tokens: list[int]) -> list[str]:
    """Warns if the template closes an answer with a special token at which the library does not stop.

    `after_answer` is the text that the template puts after the assistant's message.
    """
    tokenizer = _load(content)
    added = tokenizer.get_added_tokens_decoder()
    closing = next((id_ for id_ in _ids(tokenizer, after_answer) if id_ in added and added[id_].special), None)
    if closing is None or closing in end_tokens:
        return []
    return [
        f"The chat template ends an answer with {added[closing].content}, but the model's config does not stop there, "
        f"so a text may run on. Add {closing} to eos_token_id in generation_config.json."
    ]


def _ways_to_start_a_text(content: str) -> Iterator[Document]:
    """Yields the tokenizer as it is, then with no space before a text, and then with one.

    Many tokenizers put a space before a text, which a message in the middle of a template does not get. And where the
    template has a space before the message, that space becomes a part of the message's first token.
    """
    yield json.loads(content)
    document = json.loads(content)
    for step in mappings_in(document["pre_tokenizer"]):
        step |= {key: off for key, off in (("prepend_scheme", "never"), ("add_prefix_space", False)) if key in step}
    normalizers = [
        step for step in mappings_in(document["normalizer"]) if step.get("type") not in (None, "Sequence", "Prepend")
    ]
    for steps in (normalizers, [{"type": "Prepend", "prepend": " "}, *normalizers]):
        yield document | {"normalizer": {"type": "Sequence", "normalizers": steps} if steps else None}


def _load(content: str) -> Tokenizer:
    tokenizer = Tokenizer.from_str(content)
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


def _ids(tokenizer: Tokenizer, text: str) -> tuple[int, ...]:
    return tuple(tokenizer.encode(text, add_special_tokens=False).ids)


def _surroundings(whole: tuple[int, ...], part: tuple[int, ...]) -> set[tuple[tuple[int, ...], tuple[int, ...]]]:
    """Returns the tokens before and after each place where `whole` has `part`."""
    starts = (start for start in range(len(whole)) if whole[start : start + len(part)] == part)
    return {(whole[:start], whole[start + len(part) :]) for start in starts}


def _template(tokenizer: Tokenizer, before: tuple[int, ...], after: tuple[int, ...]) -> Document:
    tokens = {
        name: {"id": name, "ids": ids, "tokens": list(map(tokenizer.id_to_token, ids))}
        for name, ids in (("before", before), ("after", after))
    }

    def pieces(*texts: str) -> list[Document]:
        first, last = ({"SpecialToken": {"id": name, "type_id": 0}} for name in tokens)
        return [first, *({"Sequence": {"id": text, "type_id": 0}} for text in texts), last]

    return {"type": "TemplateProcessing", "single": pieces("A"), "pair": pieces("A", "B"), "special_tokens": tokens}
