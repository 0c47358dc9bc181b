"""A model of transformers that writes text: its two entry points, and its own loop."""

import inspect
from typing import Any

import torch

from ..base import Refusal
from ..tokenizer import positions_of, tokenizer_card
from .attention import use_single_query_attention
from .chat import render_chats
from .entry_points import Decode, Encode, Prefill, Tensors, cache_argument, empty_cache
from .rules import make_greedy, read_rules, set_language
from .sentencepiece_tokenizer import as_fast_tokenizer

# Whisper's own code stops at 224 tokens, which is more than anyone says in its 30 seconds.
_TOKENS_FOR_SPEECH, _TOKENS_FOR_TEXT = 224, 128
_MIN_PROMPT_TOKENS = 2
_MAX_EFFECT_OF_PADDING = 0.01  # as a share of the keys, and far above rounding
_LIKELIEST_TOKENS = 32  # so many of each position's probabilities are kept


class Generator:
    def __init__(self, model: Any, plan: dict[str, Any], tokenizer: Any) -> None:
        """`tokenizer` is None if the model's folder has none."""
        if getattr(model, "_is_stateful", False) or not (cache_argument(model) and model.can_generate()):
            raise Refusal("keeps no cache of keys and values, which litepick needs to write one token at a time.")
        self._tokenizer, self._takes_sound = tokenizer, model.main_input_name != "input_ids"
        self._model, self._has_encoder = model, bool(model.config.is_encoder_decoder)
        self.first_signature = "encode" if self._has_encoder else "prefill"
        make_greedy(model, plan["not_greedy"])
        if plan["language"]:
            set_language(model.generation_config, plan["language"])
        self._rules = read_rules(model.generation_config, self._has_encoder, takes_sound=self._takes_sound)
        self._positions = getattr(model.config, "max_target_positions", None) or positions_of(model)
        self._max_tokens = self._choose_max_tokens(plan["max_tokens"])

    def require_padding_to_be_hidden(self) -> None:
        """Refuses a model that numbers its positions from the start of a prompt's padding."""
        if self._has_encoder:
            return
        mask = torch.tensor([[0, 0, 1, 1]])
        inputs = {"input_ids": torch.tensor([[0, 0, 4, 5]]), "attention_mask": mask}
        with torch.no_grad():
            padded = Prefill(self._model)(inputs)
            plain = Prefill(self._model)({name: values[:, 2:] for name, values in inputs.items()})
        for name, keys in plain.items():
            if "keys" in name and (padded[name][:, :, 2:] - keys).norm() > _MAX_EFFECT_OF_PADDING * keys.norm():
                raise Refusal("writes another text when its prompt is padded, and litepick's prompts have one length.")

    def card(self) -> dict[str, Any]:
        """The tokenizer's content is empty if the model has none that an app can use."""
        card = (
            None if self._tokenizer is None else tokenizer_card(as_fast_tokenizer(self._tokenizer), self._model, None)
        )
        card = card or {"content": "", "max_length": self._positions}
        card["padding_side"] = "right" if self._has_encoder else "left"
        if not self._has_encoder and self._positions:
            card["max_length"] = self._positions - self._max_tokens
        rules = self._rules
        decoding = {"prefix_length": len(rules.prefix), "end_tokens": rules.end, "max_tokens": self._max_tokens}
        return {"tokenizer": card, "decoding": decoding}

    def render_chats(self, messages: list[str]) -> tuple[dict[str, str], str] | None:
        """Returns None unless the model continues a prompt and has a chat template."""
        has_template = not self._has_encoder and getattr(self._tokenizer, "chat_template", None)
        return render_chats(self._tokenizer, messages) if has_template else None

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
        default = _TOKENS_FOR_SPEECH if self._takes_sound else _TOKENS_FOR_TEXT
        if not self._positions:
            return asked or default
        # Libraries differ in whether their limit counts the prefix, so there must be room for it twice.
        room = self._positions - (2 * len(self._rules.prefix) + 1 if self._has_encoder else _MIN_PROMPT_TOKENS)
        if asked and asked > room:
            raise Refusal(f"has positions for at most {room:,} tokens of text. Lower model.max_tokens from {asked:,}.")
        return int(asked or min(default, room if self._has_encoder else self._positions // 2))
