"""How a text becomes a model's inputs."""

from typing import Literal

from litepick.records.base import Record


class TemplatePiece(Record):
    """One special token, or all the tokens of one of the app's texts."""

    token: int | None = None  # a special token's id
    text: int | None = None  # 0 for the first text, and 1 for the second text of a pair
    type_id: int = 0


class TokenizerCheck(Record):
    """A made-up sentence, and the ids that the right tokenizer gives it when it adds no special tokens."""

    text: str
    ids: list[int]


class TokenizerFile(Record):
    tokenizer: str  # the path of a tokenizer.json, relative to the file that holds this record
    sha256: str
    tokenizer_bytes: int = 0
    checks: list[TokenizerCheck]


class Text(TokenizerFile):
    """A tokenizer only turns a text into ids. The loader cuts them, adds the special tokens, pads them and masks them.

    Texts that are too long lose tokens at their `truncation_side`. A pair is cut as `longest_first` cuts it in
    Hugging Face's tokenizers library.
    """

    ids_input: str  # its last dimension is the number of tokens
    mask_input: str | None = None  # 1 for each token, and 0 for padding
    type_ids_input: str | None = None  # each token's `type_id`, and 0 for padding
    template: list[TemplatePiece]  # the model takes a pair if a piece names the second text
    pad_id: int
    padding_side: Literal["left", "right"] = "right"
    truncation_side: Literal["left", "right"] = "right"

    @property
    def input_names(self) -> list[str]:
        return [name for name in (self.ids_input, self.mask_input, self.type_ids_input) if name]

    @property
    def special_ids(self) -> list[int]:
        return [piece.token for piece in self.template if piece.token is not None]

    @property
    def takes_pairs(self) -> bool:
        return any(piece.text == 1 for piece in self.template)
