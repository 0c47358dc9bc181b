"""Shows what a tokenizer's chat template does, as plain texts."""

from collections.abc import Sequence
from typing import Any

_ANSWER = "That is hard to say."


def render_chats(tokenizer: Any, messages: Sequence[str]) -> tuple[dict[str, str], str]:
    """Returns the prompt for each of the user's messages, and the text that follows the assistant's answer."""

    def render(*turns: str) -> str:
        chat = [{"role": role, "content": turn} for role, turn in zip(("user", "assistant"), turns, strict=False)]
        return str(tokenizer.apply_chat_template(chat, add_generation_prompt=len(turns) == 1, tokenize=False))

    return {message: render(message) for message in messages}, render(messages[0], _ANSWER).partition(_ANSWER)[2]
