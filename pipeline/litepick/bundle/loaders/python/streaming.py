"""Turning tokens into pieces of text while they are being written."""

from collections.abc import Callable, Iterable

_Detokenize = Callable[[list[int]], str]

_INCOMPLETE = "\ufffd"  # what a tokenizer gives for a character whose last bytes are still to come


def _streamed_text(tokens: Iterable[int], detokenize: _Detokenize, on_text: Callable[[str], object] | None) -> str:
    """Returns the text of the tokens, and passes it to `on_text` piece by piece.

    A tokenizer may change the end of its text when it sees the next token, such as to remove a space before an
    apostrophe. So a piece is held back until one more token has left it as it was.
    """
    if on_text is None:
        return detokenize(list(tokens))
    ids: list[int] = []
    sent = ""
    held, held_count = "", 0  # the latest text that begins with `sent`, and its number of tokens
    for token in tokens:
        ids.append(token)
        text = detokenize(ids)
        if text.endswith(_INCOMPLETE) or not text.startswith(sent):
            continue
        if len(held) > len(sent) and text.startswith(held):
            on_text(held[len(sent) :])
            sent = held
        held, held_count = text, len(ids)
    if not (text := detokenize(ids)).startswith(sent):
        # The tokenizer has changed what was sent, which cannot be taken back.
        text = held + _text_after(held_count, ids, detokenize)
    if len(text) > len(sent):
        on_text(text[len(sent) :])
    return text


def _text_after(count: int, ids: list[int], detokenize: _Detokenize) -> str:
    """Decodes all but the first `count` ids. It starts one id earlier, since a text's first space may be dropped."""
    last, text = detokenize(ids[count - 1 : count]), detokenize(ids[count - 1 :])
    return text[len(last) :] if text.startswith(last) else detokenize(ids[count:])
