"""conf/policy/: how to choose among the candidates, and the limits that the choice must keep."""

from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    BeforeValidator,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    field_validator,
    model_validator,
)

from litepick.config.base import Caseless, Settings, Share
from litepick.config.delegate import AcceleratorName, DelegateName, OneOrMore
from litepick.config.size_budget import SizeBudget
from litepick.records.names import Delegate, Platform

FRAME_AT_30_FPS_MS = 33.0

# YAML reads a model called 2201 as a number.
Name = Annotated[str, BeforeValidator(lambda value: str(value) if type(value) is int else value)]


class Denial(Settings):
    """Keeps an accelerator off the devices that meet all the conditions. With no conditions, it covers every device."""

    delegate: Annotated[AcceleratorName, Caseless]
    soc_model: OneOrMore[Name] = []
    manufacturer: OneOrMore[Name] = []
    model: OneOrMore[Name] = []
    min_api: PositiveInt | None = None
    max_api: PositiveInt | None = None

    @model_validator(mode="after")
    def _check_api_range(self) -> Self:
        if self.min_api and self.max_api and self.min_api > self.max_api:
            raise ValueError(f"min_api {self.min_api} is above max_api {self.max_api}, so no device matches.")
        return self

    @property
    def match(self) -> dict[str, list[str] | int]:
        return self.model_dump(exclude={"delegate"}, exclude_defaults=True)


class PlatformPolicy(Settings):
    """The settings in force on one platform. docs/policies.md defines each."""

    name: Annotated[Literal["fastest", "sufficient", "priority"], Caseless] = "fastest"
    order: OneOrMore[Annotated[DelegateName, Caseless]] = ["npu", "nnapi", "coreml", "metal", "gpu", "xnnpack", "cpu"]
    precision: Annotated[Literal["any", "fp32"], Caseless] = "any"
    variant: Name | None = None

    budget_ms: PositiveFloat | None = None
    budget_load_ms: PositiveFloat | None = None
    budget_memory_mb: PositiveFloat | None = None
    budget_size_mb: PositiveFloat | None = None
    budget_download_mb: PositiveFloat | None = None

    min_coverage: Share = 0.8  # the share of nodes that an accelerator must take to be in a chain
    lead_coverage: Share = 0.9  # the share that it must take to be the first step
    # Two latencies count as equal if they differ by less than this share, or by less than this time.
    tie_share: Share = 0.05
    tie_ms: NonNegativeFloat = 0.001

    max_files: PositiveInt = 1
    trials: bool = True
    coreml_native_first: bool = False
    native_api: bool = False
    allow_unchecked: bool = False

    class_by: OneOrMore[Annotated[Literal["soc_model", "manufacturer", "model", "api_level"], Caseless]] = ["soc_model"]
    deny: OneOrMore[Denial] = []

    @field_validator("order")
    @classmethod
    def _end_on_the_cpu(cls, order: list[Delegate]) -> list[Delegate]:
        """Makes `cpu` the last step, and adds `xnnpack` just before it unless that is listed already."""
        if "cpu" in order[:-1]:
            raise ValueError("cpu is the last resort, so nothing can follow it. Move it to the end.")
        ahead = [delegate for delegate in order if delegate != "cpu"]
        return list(dict.fromkeys([*ahead, "xnnpack", "cpu"]))

    @property
    def size_budget(self) -> SizeBudget:
        return SizeBudget(size_mb=self.budget_size_mb, download_mb=self.budget_download_mb)

    @property
    def full_order(self) -> list[Delegate]:
        """Returns `order`, with the NPU put just before NNAPI if only NNAPI is named. The NPU replaces NNAPI."""
        if "npu" in self.order or "nnapi" not in self.order:
            return self.order
        position = self.order.index("nnapi")
        return [*self.order[:position], "npu", *self.order[position:]]


class PolicySettings(PlatformPolicy):
    require_targets: OneOrMore[Name] = []

    # The settings for one platform alone. They stay plain mappings, so that an explicit null can remove a budget.
    android: dict[str, Any] = {}
    ios: dict[str, Any] = {}
    linux: dict[str, Any] = {}
    macos: dict[str, Any] = {}

    @model_validator(mode="after")
    def _check_each_platform(self) -> Self:
        for platform in get_args(Platform):
            try:
                self.on(platform)
            except ValidationError as error:
                first = error.errors()[0]
                key = ".".join(map(str, [platform, *first["loc"]]))
                raise ValueError(f"{key}: {first['msg'].removeprefix('Value error, ')}") from error
        return self

    def on(self, platform: Platform) -> PlatformPolicy:
        """Returns the policy on one platform. Its own settings replace the common ones, but both `deny` lists apply."""
        common = {key: getattr(self, key) for key in PlatformPolicy.model_fields}
        # The common denials are left out here and added below, so that the platform's own list cannot replace them.
        policy = PlatformPolicy.model_validate({**common, "deny": [], **getattr(self, platform)})
        default_budget = FRAME_AT_30_FPS_MS if policy.name == "sufficient" else None
        return policy.model_copy(
            update={"deny": [*self.deny, *policy.deny], "budget_ms": policy.budget_ms or default_budget}
        )
