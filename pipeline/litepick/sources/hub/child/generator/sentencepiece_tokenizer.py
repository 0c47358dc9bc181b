"""Rebuilds a tokenizer that transformers has only as Python code around SentencePiece, as translation models do."""

from typing import Any

import tokenizers
from tokenizers import decoders, models, normalizers, pre_tokenizers, processors
from transformers import PreTrainedTokenizerFast

# The rebuilt tokenizer must give the original's tokens for each of these.
_SENTENCES = (
    "The quick brown fox naps under a tree.",
    "It's $1,234.56 (about 78%) - isn't it?!",
    " two  spaces,\ta tab and\na line break ",
    "Crème brûlée, jalapeño and a naïve façade",
)
_BELOW_EVERY_PIECE = 100  # a piece that only the output's language has gets this much less than the lowest score


def as_fast_tokenizer(original: Any) -> Any:
    """Returns the original if it is a fast tokenizer already, or if the rebuilt one would give other tokens."""
    # Of a tokenizer's two SentencePiece models, the first is for the input.
    processor = next((part for part in vars(original).values() if hasattr(part, "serialized_model_proto")), None)
    vocabulary = original.get_vocab()
    if original.is_fast or processor is None or original.unk_token not in vocabulary:
        return original
    rebuilt = _rebuild(original, processor, vocabulary)
    if any(rebuilt.encode(sentence).ids != original.encode(sentence) for sentence in _SENTENCES):
        return original
    # A tokenizer with another vocabulary for its output reads the same ids as other words.
    ids = original.encode(_SENTENCES[0], add_special_tokens=False)
    if rebuilt.decode(ids).split() != original.decode(ids, skip_special_tokens=True).split():
        return original
    settings = {name: getattr(original, name) for name in ("pad_token", "model_max_length", "truncation_side")}
    return PreTrainedTokenizerFast(tokenizer_object=rebuilt, **settings)


def _rebuild(original: Any, processor: Any, vocabulary: dict[str, int]) -> tokenizers.Tokenizer:
    from sentencepiece import sentencepiece_model_pb2 as schema  # type: ignore[import-not-found]

    proto = schema.ModelProto.FromString(processor.serialized_model_proto())
    scores = {entry.piece: entry.score for entry in proto.pieces if entry.piece in vocabulary}
    make_model = _bpe if proto.trainer_spec.model_type == schema.TrainerSpec.BPE else _unigram
    tokenizer = tokenizers.Tokenizer(make_model(scores, vocabulary, original.unk_token))
    table = proto.normalizer_spec.precompiled_charsmap
    spaces = [normalizers.Strip(), normalizers.Replace(tokenizers.Regex(" {2,}"), " ")]
    tokenizer.normalizer = normalizers.Sequence([normalizers.Precompiled(table), *spaces] if table else spaces)
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    tokenizer.add_special_tokens(original.all_special_tokens)
    # These are tokens such as `>>fra<<`, with which a prompt chooses a language.
    tokenizer.add_tokens([token for token in vocabulary if token not in scores and original.tokenize(token) == [token]])

    # The ids of an empty text are those around every text, and one word shows which of them come first.
    around, with_word = original.encode(""), original.encode("a")
    count = next((place for place, id_ in enumerate(around) if id_ != with_word[place]), len(around))
    names = original.convert_ids_to_tokens(around)
    template = [*names[:count], "$A", *names[count:]]
    tokenizer.post_processor = processors.TemplateProcessing(
        template, special_tokens=list(zip(names, around, strict=True))
    )
    return tokenizer


def _unigram(scores: dict[str, float], vocabulary: dict[str, int], unknown: str) -> models.Model:
    """A piece's id is its place in the list, so ids that have no token get a filler."""
    tokens, lowest = {id_: token for token, id_ in vocabulary.items()}, min(scores.values()) - _BELOW_EVERY_PIECE
    pieces = (tokens.get(id_, f"<unused {id_}>") for id_ in range(max(tokens) + 1))
    return models.Unigram([(piece, scores.get(piece, lowest)) for piece in pieces], vocabulary[unknown])


def _bpe(scores: dict[str, float], vocabulary: dict[str, int], unknown: str) -> models.Model:
    """SentencePiece first joins the two neighbours that make the piece with the highest score."""
    pieces = sorted(scores, key=scores.__getitem__, reverse=True)
    halves = ((piece[:cut], piece[cut:]) for piece in pieces for cut in range(1, len(piece)))
    merges = [(left, right) for left, right in halves if left in scores and right in scores]
    return models.BPE(vocabulary, merges, unk_token=unknown, fuse_unk=True)
