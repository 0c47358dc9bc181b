"""Turns texts into a model's inputs by the rule that the loaders follow, and describes that rule for the manifest."""

import hashlib
import itertools
import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from tokenizers import Tokenizer

from litepick.core.errors import ConfigError
from litepick.records.card import TokenizerCard
from litepick.records.text import TemplatePiece, Text, TokenizerCheck, TokenizerFile
from litepick.records.token_inputs import TokenInputs

TOKENIZER_FILE = "tokenizer.json"

# These are made up. Each shows a way in which two tokenizers, or two libraries that read one file, can differ.
# None has a combining accent: swift-transformers reads that as the accented letter, so a cased BERT would not load.
_CHECK_SENTENCES = (
    "The quick brown fox naps under a tree.",
    "McKenzie met NASA's iPhone team in PARIS",
    "Crème brûlée, jalapeño and a naïve Ångström façade",
    "Unbelievably overcomplicated xylophonists zigzag",
    "It's $1,234.56 (about 78%) - isn't it?!",
    "two  spaces,\ta tab and\na line break",
    "party 🎉 time👍🏽",
    "今天的天气很好，東京へ行きます。",  # noqa: RUF001 - the comma is meant to be the Chinese one
    "오늘 날씨가 좋다",
    "Привет, мир! Καλημέρα κόσμε",
    "صباح الخير और नमस्ते",
)
_PAD_TOKENS = ("[PAD]", "<pad>", "<|pad|>", "<PAD>", "[pad]")
_LENGTH_FOR_VERIFYING = 12
SET_THE_PAD_ID = (
    "Call the tokenizer's enable_padding(pad_id=...) with the id from training, save it, and set model.tokenizer."
)


class Encoded(NamedTuple):
    ids: list[int]
    mask: list[int]
    type_ids: list[int]


def tokenizer_for_output(card: TokenizerCard) -> tuple[bytes, TokenizerFile]:
    """Returns a generator's tokenizer.json and its record, whose checks give the text for each list of ids."""
    content = _without_run_settings(json.loads(card.content))
    tokenizer = Tokenizer.from_buffer(content)
    all_ids = (tokenizer.encode(text, add_special_tokens=False).ids for text in _CHECK_SENTENCES)
    special = [id_ for id_, token in tokenizer.get_added_tokens_decoder().items() if token.special][:1]
    checks = [TokenizerCheck(text=tokenizer.decode(ids), ids=[*ids, *special]) for ids in all_ids]
    return content, _describe_file(content, checks)


def _describe_file(content: bytes, checks: list[TokenizerCheck]) -> TokenizerFile:
    digest = hashlib.sha256(content).hexdigest()
    return TokenizerFile(tokenizer=TOKENIZER_FILE, sha256=digest, tokenizer_bytes=len(content), checks=checks)


class TextEncoder:
    """Encodes one text at a time, or a pair of texts if `text_count` is 2."""

    def __init__(self, card: TokenizerCard, inputs: TokenInputs, text_count: int) -> None:
        self._card, self._inputs, self._text_count = card, inputs, text_count
        document = json.loads(card.content)
        self.file_content = _without_run_settings(document)
        try:
            self._tokenizer = Tokenizer.from_buffer(self.file_content)
            self._checks = [TokenizerCheck(text=text, ids=self.tokenize(text)) for text in _CHECK_SENTENCES]
        except Exception as error:  # the library raises a plain Exception
            raise ConfigError(
                f"The tokenizers library cannot use the model's tokenizer on any text: {error}. "
                "Set model.tokenizer to a tokenizer.json that it can load, with a token for unknown words."
            ) from error
        self._probe = max(self._checks, key=lambda check: len(check.ids)).text
        if not self.tokenize(self._probe):
            raise ConfigError("The model's tokenizer gives no tokens for ordinary sentences. Check model.tokenizer.")
        stated_pad_id = self._find_pad_id(document)
        self.pad_id, self.is_pad_id_assumed = stated_pad_id or 0, stated_pad_id is None
        self.template = self._find_template()
        self.special_ids = [piece.token for piece in self.template if piece.token is not None]
        self._require_the_librarys_encoding()

    def tokenize(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=False).ids)

    def encode(self, tokens: Sequence[list[int]], length: int) -> Encoded:
        """Cuts the tokens of each text, adds the special tokens, and pads the result to `length`."""
        room = length - len(self.special_ids)
        if room < len(tokens):
            raise ConfigError(
                f"The input {self._inputs.ids.name!r} holds {length} tokens, which leaves no room for text beside the "
                f"tokenizer's {len(self.special_ids)} special tokens. Make it longer, in model.shapes or in the model."
            )
        counts = _kept_counts([len(ids) for ids in tokens], room)
        kept = [
            ids[-count:] if self._card.truncation_side == "left" else ids[:count]
            for ids, count in zip(tokens, counts, strict=True)
        ]
        ids, type_ids = list[int](), list[int]()
        for piece in self.template:
            part = kept[piece.text or 0] if piece.token is None else [piece.token]
            ids += part
            type_ids += [piece.type_id] * len(part)

        def padded(values: list[int], filler: int) -> list[int]:
            padding = [filler] * (length - len(values))
            return padding + values if self._card.padding_side == "left" else values + padding

        return Encoded(padded(ids, self.pad_id), padded([1] * len(ids), 0), padded(type_ids, 0))

    @property
    def highest_id(self) -> int:
        """The highest id that a text can get. Special tokens that the template does not use are left out."""
        special = {id_ for id_, token in self._tokenizer.get_added_tokens_decoder().items() if token.special}
        ordinary: set[int] = set(self._tokenizer.get_vocab().values()) - special
        return max(*ordinary, *self.special_ids, self.pad_id, 0)

    @property
    def vocabulary_size(self) -> int:
        return int(self._tokenizer.get_vocab_size())

    def describe(self) -> Text:
        ids, mask, type_ids = self._inputs
        return Text(
            **dict(_describe_file(self.file_content, self._checks)),
            ids_input=ids.name,
            mask_input=mask.name if mask else None,
            type_ids_input=type_ids.name if type_ids else None,
            template=self.template,
            pad_id=self.pad_id,
            padding_side=self._card.padding_side,
            truncation_side=self._card.truncation_side,
        )

    def _find_pad_id(self, document: dict[str, Any]) -> int | None:
        """Returns None if the tokenizer names no token for padding, and the model takes a mask."""
        stated = [self._card.pad_id, (document.get("padding") or {}).get("pad_id")]
        for pad_id in (*stated, *map(self._tokenizer.token_to_id, _PAD_TOKENS)):
            if pad_id is not None:
                return int(pad_id)
        if self._inputs.mask is None:
            raise ConfigError(
                "The tokenizer names no token for padding, and the model takes no mask that would hide it. "
                + SET_THE_PAD_ID
            )
        return None

    def _find_template(self) -> list[TemplatePiece]:
        """Reads from an encoding where the tokenizer puts its special tokens, whichever post-processor does that."""
        encoding = self._tokenizer.encode(self._probe, self._probe if self._text_count == 2 else None)
        # A ByteLevel step that comes after the template counts each special token as a sequence too.
        sequences = [
            None if is_special else sequence
            for sequence, is_special in zip(encoding.sequence_ids, encoding.special_tokens_mask, strict=True)
        ]
        texts = sorted({sequence for sequence in sequences if sequence is not None})[: self._text_count]
        pieces = (
            TemplatePiece(text=texts.index(sequence), type_id=type_id)
            if sequence in texts
            else TemplatePiece(token=id_, type_id=type_id)
            for id_, sequence, type_id in zip(encoding.ids, sequences, encoding.type_ids, strict=True)
        )
        template: list[TemplatePiece] = []
        for piece, repeats in itertools.groupby(pieces):
            template += repeats if piece.text is None else [piece]
        return template

    def _require_the_librarys_encoding(self) -> None:
        """Compares `encode` with what the library itself gives when it cuts and pads texts of several lengths."""
        library = Tokenizer.from_buffer(self.file_content)
        texts = [self._probe[:size] for size in (1, 4, 12)] + [self._probe, f"{self._probe} {self._probe}"]
        # Two texts share an even number of places differently from an odd number.
        for length in (_LENGTH_FOR_VERIFYING + len(self.special_ids) + odd for odd in (0, 1)):
            library.enable_truncation(length, direction=self._card.truncation_side)
            library.enable_padding(direction=self._card.padding_side, pad_id=self.pad_id, length=length)
            for group in itertools.product(filter(self.tokenize, texts), repeat=self._text_count):
                theirs = library.encode(group[0], group[1] if self._text_count == 2 else None)
                ours = self.encode([self.tokenize(text) for text in group], length)
                if ours != (theirs.ids, theirs.attention_mask, theirs.type_ids):
                    raise ConfigError(
                        "The tokenizer adds its special tokens in a way that the loaders cannot repeat: it gives "
                        f"{theirs.ids}, where they would give {ours.ids}. Give the samples as arrays of tokens, "
                        "with no model.tokenizer, and tokenize in the app."
                    )


def _without_run_settings(document: dict[str, Any]) -> bytes:
    """Returns the tokenizer's file without padding, truncation or BPE's dropout, which an app's library would apply.

    The result is a single line, so git's conversion of line ends cannot change its hash.
    """
    model = document["model"] | ({"dropout": None} if "dropout" in document["model"] else {})
    plain = document | {"padding": None, "truncation": None, "model": model}
    return json.dumps(plain, ensure_ascii=False, separators=(",", ":")).encode()


def _kept_counts(counts: list[int], room: int) -> list[int]:
    """Returns how many tokens each text keeps. The shorter of a pair, or else the first, keeps up to half the room."""
    if len(counts) == 1:
        return [min(counts[0], room)]
    shorter = min(*counts, room // 2)
    longer = min(max(counts), room - shorter)
    return [shorter, longer] if counts[0] <= counts[1] else [longer, shorter]
