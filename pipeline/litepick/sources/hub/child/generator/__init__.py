"""A model of transformers that writes text: its two entry points, and its own loop."""

import inspect
import json
from typing import Any

import torch

from ..base import Refusal
from ..tokenizer import positions_of, tokenizer_card
from .attention import use_single_query_attention
from .chat import with_chat_template
from .entry_points import Decode, Encode, Prefill, Tensors, empty_cache
from .rules import read_rules, set_language

# Whisper's own code stops at 224 tokens, which is more than anyone says in its 30 seconds.
_TOKENS_FOR_SPEECH, _TOKENS_FOR_TEXT = 224, 128
_MIN_PROMPT_TOKENS = 2
_LIKELIEST_TOKENS = 32  # so many of each position's probabilities are kept


class Generator:
    def __init__(self, model: Any, plan: dict[str, Any]) -> None:
        self._model, self._has_encoder = model, bool(model.config.is_encoder_decoder)
        self.first_signature = "encode" if self._has_encoder else "prefill"
        config = model.generation_config
        for name, off in plan["not_greedy"].items():
            setattr(config, name, off)
        # The loaders cut a text off, and have no use for a token that is forced in at the limit.
        config.forced_eos_token_id = None
        if plan["language"]:
            set_language(config, plan["language"])
        self._rules = read_rules(config, self._has_encoder)
        self._positions = getattr(model.config, "max_target_positions", None) or positions_of(model)
        self._max_tokens = self._choose_max_tokens(plan["max_tokens"])

    def card(self, tokenizer: Any) -> dict[str, Any]:
        card = tokenizer_card(tokenizer, self._model, None)
        if card is None:
            raise Refusal("has a tokenizer that exists only as Python code, so no app could turn its tokens into text.")
        card["padding_side"] = "right" if self._has_encoder else "left"
        if not self._has_encoder and self._positions:
            card["max_length"] = self._positions - self._max_tokens
        if not self._has_encoder and tokenizer.chat_template:
            card["content"] = json.dumps(with_chat_template(json.loads(card["content"]), tokenizer), ensure_ascii=False)
        rules = self._rules
        decoding = {"prefix_length": len(rules.prefix), "end_tokens": rules.end, "max_tokens": self._max_tokens}
        return {"tokenizer": card, "decoding": decoding}

    def first_entry_point(self) -> Any:
        return Encode(self._model, self._rules) if self._has_encoder else Prefill(self._model)

    def decode_entry_point(self, inputs: Tensors) -> tuple[Any, Tensors]:
        """Returns the module, and examples of its inputs. `inputs` are examples of the first entry point's."""
        context = {name: values.contiguous() for name, values in self.first_entry_point()(inputs).items()}
        passed_on = ("attention_mask",) if self._has_encoder else ("input_ids", "attention_mask")
        examples = {name: torch.zeros(1, dtype=torch.int64) for name in ("token", "position")}
        examples |= {name: inputs[name] for name in passed_on if name in inputs} | context
        examples |= empty_cache(context, len(self._rules.prefix) + self._max_tokens)
        use_single_query_attention(self._model)
        vocabulary_size = self._model.get_output_embeddings().weight.shape[0]
        return Decode(self._model, self._rules, vocabulary_size), examples

    def generate(self, inputs: Tensors, max_tokens: int) -> Tensors:
        """Runs the library's own loop, on the prompt without its padding.

        Returns its tokens, and the log-probabilities that the model gives at each of them.
        """
        if "attention_mask" in inputs:
            inputs = {name: values[inputs["attention_mask"] != 0][None] for name, values in inputs.items()}
        model, calls = self._model, len(self._rules.prefix) + max_tokens
        if self._has_encoder:
            inputs = inputs | {"encoder_outputs": model.get_encoder()(**inputs)}
            del inputs[model.main_input_name]
        # Whisper's loop would otherwise go on to another window, and leave out its first and last tokens.
        one_window = {"force_unique_generate_call": True}
        options = one_window if one_window.keys() <= inspect.signature(model.generate).parameters.keys() else {}
        sequence = model.generate(**inputs, **options, max_new_tokens=calls, use_cache=True)
        given = 1 if self._has_encoder else inputs["input_ids"].shape[1]
        sequence = sequence[:, : given + calls]
        before = (
            {"decoder_input_ids": sequence[:, :-1], **inputs} if self._has_encoder else {"input_ids": sequence[:, :-1]}
        )
        log_probabilities = model(**before, use_cache=False).logits[0, given - 1 :].log_softmax(-1)
        tokens = sequence[0, given:]
        likeliest = log_probabilities.topk(min(_LIKELIEST_TOKENS, log_probabilities.shape[1]))
        return {
            "tokens": tokens,
            "log_probabilities": log_probabilities.gather(1, tokens[:, None])[:, 0],
            "likeliest_tokens": likeliest.indices,
            "likeliest_log_probabilities": likeliest.values,
        }

    def _choose_max_tokens(self, asked: int | None) -> int:
        default = _TOKENS_FOR_TEXT if self._model.main_input_name == "input_ids" else _TOKENS_FOR_SPEECH
        if not self._positions:
            return asked or default
        # Libraries differ in whether their limit counts the prefix, so there must be room for it twice.
        room = self._positions - (2 * len(self._rules.prefix) + 1 if self._has_encoder else _MIN_PROMPT_TOKENS)
        if asked and asked > room:
            raise Refusal(f"has positions for at most {room:,} tokens of text. Lower model.max_tokens from {asked:,}.")
        return int(asked or min(default, room if self._has_encoder else self._positions // 2))
