"""conf/measure/: how much of a device's time to spend."""

from typing import Annotated, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from litepick.config.base import Settings


class MeasureSettings(Settings):
    samples: Annotated[int, Field(ge=1, le=1000)] = 4
    timeout_s: PositiveFloat = 120
    link_retries: NonNegativeInt = 6

    min_rounds: Annotated[int, Field(ge=2)] = 3
    max_rounds: Annotated[int, Field(le=200)] = 20
    round_s: Annotated[float, Field(gt=0, le=60)] | None = None  # with None, the kind of device decides
    min_runs: PositiveInt = 3

    cool_within_c: NonNegativeFloat = 2
    max_cool_s: NonNegativeFloat = 180
    sustained_s: Annotated[float, Field(ge=0, le=7200)] | None = None  # with None, the kind of device decides
    challengers: NonNegativeInt = 3

    @model_validator(mode="after")
    def _rounds_are_in_order(self) -> Self:
        if self.max_rounds < self.min_rounds:
            raise ValueError(f"max_rounds ({self.max_rounds}) is below min_rounds ({self.min_rounds}). Raise it.")
        return self
