"""Turns a chat template into the tokens that a tokenizer puts around every text."""

from typing import Any

from ..base import Refusal

_MESSAGES = ("Where does the rain come from?", "name three red fruits")


def with_chat_template(content: dict[str, Any], tokenizer: Any) -> dict[str, Any]:
    """Returns a tokenizer.json that makes a text the user's only message, and then starts the assistant's answer."""
    before, after = _surroundings(tokenizer, _MESSAGES[0])
    if (before, after) != _surroundings(tokenizer, _MESSAGES[1]):
        raise _cannot_follow()
    tokens = {
        name: {"id": name, "ids": ids, "tokens": tokenizer.convert_ids_to_tokens(ids)}
        for name, ids in (("before", before), ("after", after))
    }

    def template(*texts: str) -> list[dict[str, Any]]:
        first, last = ({"SpecialToken": {"id": name, "type_id": 0}} for name in tokens)
        return [first, *({"Sequence": {"id": text, "type_id": 0}} for text in texts), last]

    processor = {"type": "TemplateProcessing", "single": template("A"), "pair": template("A", "B")}
    return content | {"post_processor": processor | {"special_tokens": tokens}}


def _surroundings(tokenizer: Any, message: str) -> tuple[list[int], list[int]]:
    chat = [{"role": "user", "content": message}]
    prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True, tokenize=False)
    whole, own = (tokenizer.encode(text, add_special_tokens=False) for text in (prompt, message))
    for start in range(len(whole)):
        if whole[start : start + len(own)] == own:
            return whole[:start], whole[start + len(own) :]
    raise _cannot_follow()


def _cannot_follow() -> Refusal:
    return Refusal(
        "has a chat template that changes the tokens of the user's message, so the loaders cannot apply it. Save the "
        "model without the template, and write it into each prompt, in the samples and in the app."
    )
