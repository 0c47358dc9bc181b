"""Tells from their names which inputs of a text model are the token ids, the mask and the type ids."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from litepick.core.errors import ModelError
from litepick.core.wording import listed
from litepick.records.source import TensorSpec

_ID_NAMES = ("input_ids", "input_word_ids", "token_ids", "input_token_ids", "input_tokens", "tokens", "ids")
_MASK_NAMES = ("attention_mask", "input_mask", "mask")
_TYPE_ID_NAMES = ("token_type_ids", "input_type_ids", "segment_ids", "input_segment_ids", "type_ids")


class TokenInputs(NamedTuple):
    ids: TensorSpec
    mask: TensorSpec | None
    type_ids: TensorSpec | None

    @property
    def specs(self) -> list[TensorSpec]:
        return [spec for spec in self if spec]


def mask_input(inputs: Sequence[TensorSpec]) -> TensorSpec | None:
    """Returns the input that is 1 for each token and 0 for padding, if exactly one has such a name."""
    # KerasHub's `padding_mask`, which comes with `token_ids`, marks the tokens. In PyTorch that name marks the padding.
    is_keras_hub = _named(inputs, ["token_ids"]) is not None
    return _named(inputs, [*_MASK_NAMES, "padding_mask"] if is_keras_hub else _MASK_NAMES)


def token_inputs(inputs: Sequence[TensorSpec]) -> TokenInputs:
    """Gives every input its part, or raises `ModelError`. A model's only input is the ids, whatever its name."""
    ids = inputs[0] if len(inputs) == 1 else _named(inputs, _ID_NAMES)
    found = TokenInputs(ids, None, None) if ids else None
    if ids and len(inputs) > 1:
        found = TokenInputs(ids, mask_input(inputs), _named(inputs, _TYPE_ID_NAMES))
    if found is None or len(found.specs) < len(inputs):
        unknown = [repr(spec.name) for spec in inputs if found is None or spec not in found.specs]
        raise ModelError(
            f"litepick cannot tell which part of a tokenized text goes into {listed(unknown)}. Export the model with "
            "no inputs but input_ids and, if it needs them, attention_mask and token_type_ids."
        )
    for spec in found.specs:
        if len(spec.shape) not in (1, 2) or len(spec.shape) != len(found.ids.shape) or spec.quantization:
            raise ModelError(
                f"The input {spec.name!r} is {spec.dtype} {spec.shape}, which cannot hold the tokens of a text. "
                "A text model takes whole numbers in the shape [batch, tokens]."
            )
    return found


def _named(inputs: Sequence[TensorSpec], names: Sequence[str]) -> TensorSpec | None:
    matches = [spec for spec in inputs if _plain_name(spec.name) in names]
    return matches[0] if len(matches) == 1 else None


def _plain_name(name: str) -> str:
    """Removes what TensorFlow's converter adds to a name, as in `serving_default_input_ids:0`."""
    return re.sub(r"^serving_default_|:\d+$", "", name.lower())
