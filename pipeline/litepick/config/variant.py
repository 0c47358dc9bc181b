"""The settings in conf/variant/, where each file describes one way to quantize the model."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, PositiveFloat, PositiveInt, model_validator

from litepick.config.base import Caseless, Settings
from litepick.records.artifact import Precision


def _as_list(value: Any) -> Any:
    if value is None:
        return []
    return [value] if isinstance(value, str) else value


class VariantSettings(Settings):
    """The keys as users write them. The quantizer turns them into a `Scheme`, and works from that."""

    precision: Annotated[Precision | None, Caseless] = None
    recipe: Path | None = None  # a litert-quantizer recipe, in place of `precision`
    keep_float: Annotated[list[str], BeforeValidator(_as_list)] = []
    search: bool = False
    search_trials: PositiveInt = 200
    search_rows: PositiveInt = 64
    dense_scales: Annotated[Literal["auto", "per_tensor", "per_channel"], Caseless] = "auto"
    dense_bits: Literal[8, 4] = 8
    dynamic_dense: bool = False
    extras: bool = True
    all_integer: bool = False
    integer_io: bool = False
    timeout_s: PositiveFloat = 1800

    @model_validator(mode="after")
    def _refuse_contradictions(self) -> Self:
        if self.recipe and self.precision:
            raise ValueError("give either `precision` or `recipe`, not both.")
        for key in ("search", "all_integer"):
            if getattr(self, key) and self.precision not in ("int8", "int16"):
                raise ValueError(f"`{key}` needs `precision: int8` or `precision: int16`.")
        if self.dense_bits == 4 and (self.precision != "dynamic" or self.dense_scales == "per_tensor"):
            raise ValueError("`dense_bits` of 4 needs `precision: dynamic`, with a scale per channel.")
        if self.dynamic_dense and (self.precision != "int8" or self.all_integer or self.integer_io):
            raise ValueError("`dynamic_dense` needs `precision: int8`, without `all_integer` or `integer_io`.")
        if self.keep_float and self.precision in (None, "fp32"):
            raise ValueError("`keep_float` needs a `precision` other than fp32. A recipe has `no_quantize` rules.")
        if self.integer_io and not (self.recipe or self.precision in ("int8", "int16")):
            raise ValueError("`integer_io` needs `precision: int8`, `precision: int16` or a `recipe`.")
        return self

    @property
    def uses_accuracy_gate(self) -> bool:
        """Whether the accuracy settings can change this variant's file."""
        return self.search

    def watched_files(self) -> list[Path]:
        return [self.recipe] if self.recipe else []
