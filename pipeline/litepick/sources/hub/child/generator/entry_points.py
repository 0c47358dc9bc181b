"""The modules that become a generator's entry points. They know transformers' caches, and no architecture.

The first entry point runs once for each text. It gives the *context*: the keys and values of the encoder's output, or
of the prompt. `Decode` runs once for each token. It reads the context, and a cache of the tokens that it has written.

Outside the model, values have their positions on the last axis, which is how `attention.py` reads them.
"""

import inspect
from typing import Any

import torch
from transformers.cache_utils import Cache, CacheLayerMixin, DynamicCache, EncoderDecoderCache
from transformers.modeling_outputs import BaseModelOutput

from .rules import Rules

Tensors = dict[str, Any]

_BLOCKED_LOGIT = -1e9


class Encode(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, model: Any, rules: Rules) -> None:
        super().__init__()
        self.model, self.start = model, rules.start

    def forward(self, inputs: Tensors) -> Tensors:
        # The decoder's first call fills the cache for the encoder's output. The export drops the rest of that call.
        cache = EncoderDecoderCache(DynamicCache(), DynamicCache())
        _call(self.model, cache, decoder_input_ids=torch.full((1, 1), self.start), **inputs)
        return _named("context", cache.cross_attention_cache.layers)


class Prefill(torch.nn.Module):  # type: ignore[misc]
    """Takes a prompt that is padded on the left. Its last token is left for `Decode`, so this needs no output layer."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, inputs: Tensors) -> Tensors:
        ids, mask, cache = inputs["input_ids"][:, :-1], inputs["attention_mask"][:, :-1], DynamicCache()
        positions = (mask.to(torch.float32).cumsum(-1) - 1).clamp(min=0).to(torch.int64)
        _call(self.model, cache, input_ids=ids, attention_mask=mask, **_position_ids(self.model, positions))
        return _named("context", cache.layers)


class Decode(torch.nn.Module):  # type: ignore[misc]
    """Takes the token that it gave last, and its position, which counts from 0. At position 0 it ignores the token."""

    def __init__(self, model: Any, rules: Rules, vocabulary_size: int) -> None:
        super().__init__()
        self.model, self.start = model, rules.start
        blocked = rules.blocked(vocabulary_size)
        self.blocked = blocked.to(torch.int8) if blocked.any() else None

    def forward(self, inputs: Tensors) -> Tensors:
        position, caches, context = inputs["position"], _pairs("cache", inputs), _pairs("context", inputs)
        slots = torch.arange(caches[0][0].shape[2])
        if self.start is None:
            order = self._order_of_keys(context[0][0].shape[2], len(slots), position)
            layers = [
                _Layer(cache, slots, position, before, order) for cache, before in zip(caches, context, strict=True)
            ]
            logits = self._continue_prompt(inputs, Cache(layers=layers), slots, order)
        else:
            layers = [_Layer(cache, slots, position) for cache in caches]
            logits = self._read_encoding(inputs, Cache(layers=layers), context)
        logits = logits.reshape(1, -1)
        return {"next_token": self._choose(logits, position), "logits": logits, **_named("next_cache", layers)}

    def _choose(self, logits: Any, position: Any) -> Any:
        if self.blocked is None:
            return logits.argmax(-1)
        row = self.blocked.index_select(0, position.clamp(max=len(self.blocked) - 1))
        return (logits + row.to(torch.float32) * _BLOCKED_LOGIT).argmax(-1)

    def _order_of_keys(self, prompt_length: int, cache_length: int, position: Any) -> Any:
        """Returns indices that move the cache's empty slots to the front, or None if they can stay at the end.

        A model with a `window_size` counts its window back from the last key, and not from the query's position.
        """
        length = prompt_length + cache_length
        if length <= (getattr(self.model.config, "window_size", None) or length):
            return None
        return (torch.arange(length) + position - (cache_length - 1)).clamp(min=0)

    def _continue_prompt(self, inputs: Tensors, cache: Cache, slots: Any, order: Any) -> Any:
        position, prompt_mask = inputs["position"], inputs["attention_mask"][:, :-1]
        token = torch.where(position == 0, inputs["input_ids"][:, -1], inputs["token"])
        mask = torch.cat([prompt_mask, (slots <= position).to(prompt_mask.dtype)[None]], -1)
        if order is not None:
            is_filled = torch.arange(len(order)) + position >= len(slots) - 1
            mask = mask.index_select(1, order) * is_filled
        positions = _position_ids(self.model, prompt_mask.sum(-1, keepdim=True) + position)
        return _call(self.model, cache, input_ids=token[None], attention_mask=mask, **positions).logits

    def _read_encoding(self, inputs: Tensors, cache: Cache, context: list[tuple[Any, Any]]) -> Any:
        token = torch.where(inputs["position"] == 0, self.start, inputs["token"])
        both = EncoderDecoderCache(cache, Cache(layers=[_FullLayer(*pair) for pair in context]))
        # With the context in the cache, the decoder reads only the shape of the encoder's output.
        width = self.model.config.get_text_config(encoder=True).hidden_size
        encoded = BaseModelOutput(last_hidden_state=torch.zeros(1, context[0][0].shape[2], width))
        encoded.attention_mask = None  # an encoder that shortens its input returns the shortened mask
        return _call(
            self.model,
            both,
            decoder_input_ids=token[None],
            encoder_outputs=encoded,
            **{name: inputs[name] for name in ("attention_mask",) if name in inputs},
        ).logits


def empty_cache(context: Tensors, length: int) -> Tensors:
    """Returns the cache inputs of `Decode`. Each has the heads and the width of the same layer's context."""
    layers = [
        _FullLayer(*(torch.zeros(*part.shape[:2], length, part.shape[3]) for part in pair))
        for pair in _pairs("context", context)
    ]
    return {name: values.contiguous() for name, values in _named("cache", layers).items()}


class _FullLayer(CacheLayerMixin):  # type: ignore[misc]
    """A layer's keys and values that are only read."""

    is_compileable, is_sliding = True, False

    def __init__(self, keys: Any, values: Any) -> None:
        self.keys, self.values, self.is_initialized = keys, values, True

    def lazy_initialization(self, *_: Any, **__: Any) -> None:
        pass

    def update(self, keys: Any, values: Any, *_: Any, **__: Any) -> tuple[Any, Any]:
        return self.keys, self.values

    def get_seq_length(self) -> Any:
        return self.get_max_length()

    def get_max_length(self) -> int:
        return int(self.keys.shape[2])

    get_max_cache_shape = get_max_length  # its name in earlier releases of transformers

    def get_mask_sizes(self, *_: Any) -> tuple[int, int]:
        return self.get_max_length(), 0


class _Layer(_FullLayer):
    """A layer's cache of a fixed length. Attention sees the prompt's keys and values, if any, before it.

    With an `order`, it sees them all in that order, which ends with the new token.
    """

    def __init__(
        self,
        cache: tuple[Any, Any],
        slots: Any,
        position: Any,
        prompt: tuple[Any, Any] | None = None,
        order: Any = None,
    ) -> None:
        super().__init__(*cache)
        self._prompt, self._prompt_length = prompt, prompt[0].shape[2] if prompt else 0
        self._order = order
        self._seen = position[0] + self._prompt_length if order is None else len(order) - 1
        # This is `slots == position` in floats. LiteRT's GPU would fail on the comparison, whichever signature it runs.
        distances = slots.to(torch.float32).reshape(1, 1, -1, 1) - position.to(torch.float32).reshape(1, 1, 1, 1)
        self._is_current = (1 - distances.abs()).relu()

    def update(self, keys: Any, values: Any, *_: Any, **__: Any) -> tuple[Any, Any]:
        self.keys, keys = self._write(self.keys, keys, self._prompt and self._prompt[0], axis=2)
        self.values, values = self._write(self.values, values, self._prompt and self._prompt[1], axis=3)
        return keys, values

    def _write(self, cache: Any, new: Any, prompt: Any, axis: int) -> tuple[Any, Any]:
        """Returns the new cache, and what attention sees. It computes with the positions on `axis`."""
        cache, new, is_current = (part.transpose(2, axis) for part in (cache, new, self._is_current))
        # XNNPACK takes a blend, and would split the graph at every op that writes to a slice.
        seen = cache = cache * (1 - is_current) + new * is_current
        if prompt is not None:
            seen = torch.cat([prompt.transpose(2, axis), cache], axis)
        if self._order is not None:
            seen = seen.index_select(axis, self._order)
        return cache.transpose(2, axis), seen.transpose(2, axis)

    def get_seq_length(self) -> Any:
        return self._seen

    def get_max_length(self) -> int:
        return int(self.keys.shape[2]) + self._prompt_length


def cache_argument(model: Any) -> str | None:
    """Returns the name under which the model takes its cache, which depends on the release of transformers."""
    return next((name for name in ("cache", "past_key_values") if _takes(model, name)), None)


def _takes(model: Any, name: str) -> bool:
    return name in inspect.signature(model.forward).parameters


def _call(model: Any, cache: Cache, **inputs: Any) -> Any:
    seen = cache.get_seq_length()
    if torch.is_tensor(seen) and _takes(model, "cache_position"):  # as in early releases of transformers 5
        inputs["cache_position"] = seen[None]
    return model(**inputs, **{str(cache_argument(model)): cache}, use_cache=True)


def _position_ids(model: Any, positions: Any) -> Tensors:
    """A model that takes no positions, such as one with ALiBi, works them out from the mask."""
    return {"position_ids": positions} if _takes(model, "position_ids") else {}


def _named(prefix: str, layers: list[Any]) -> Tensors:
    named: Tensors = {}
    for number, layer in enumerate(layers):
        named |= {f"{prefix}_keys_{number}": layer.keys, f"{prefix}_values_{number}": layer.values.transpose(2, 3)}
    return named


def _pairs(prefix: str, inputs: Tensors) -> list[tuple[Any, Any]]:
    count = sum(name.startswith(f"{prefix}_keys_") for name in inputs)
    return [
        (inputs[f"{prefix}_keys_{number}"], inputs[f"{prefix}_values_{number}"].transpose(2, 3))
        for number in range(count)
    ]
