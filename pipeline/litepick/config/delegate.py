"""conf/delegate/: the options to try. Each is a list, whose first value is used where nothing is measured."""

import itertools
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar, get_args

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveInt

from litepick.config.base import Caseless, Settings
from litepick.records.names import Delegate, Options

T = TypeVar("T")
OneOrMore = Annotated[list[T], BeforeValidator(lambda value: value if isinstance(value, list) else [value])]
Choices = Annotated[OneOrMore[T], Field(min_length=1)]
ComputeUnits = Literal["all", "cpu_and_ne", "cpu_and_gpu", "cpu_only"]


class Cpu(Settings):
    threads: Choices[PositiveInt] = [2, 1, 4]


class Xnnpack(Cpu):
    allow_fp16: Choices[bool] = [False, True]


class Accelerator(Settings):
    """The settings that accelerators share.

    `threads` is for the nodes that the delegate does not take. XNNPACK runs those, as it does in an app.
    """

    threads: Choices[PositiveInt] = [2]


class Gpu(Accelerator):
    allow_fp16: Choices[bool] = [True, False]
    sustained_speed: Choices[bool] = [False, True]


class Nnapi(Accelerator):
    # None lets NNAPI choose; `each` stands for every accelerator that the phone lists.
    accelerator: Choices[str | None] = [None, "each"]
    allow_fp16: Choices[bool] = [False, True]
    execution_preference: Choices[
        Annotated[Literal["fast_single_answer", "sustained_speed", "low_power"], Caseless]
    ] = ["fast_single_answer", "sustained_speed"]
    max_partitions: Choices[NonNegativeInt] = [3]


class CoreMl(Accelerator):
    allow_fp16: Choices[Literal[True]] = [True]  # the delegate cannot turn half precision off
    coreml_version: Choices[Literal[2, 3]] = [3]
    max_partitions: Choices[NonNegativeInt] = [0]
    min_nodes_per_partition: Choices[PositiveInt] = [2]


class Metal(Accelerator):
    allow_fp16: Choices[bool] = [True, False]
    wait_type: Choices[Annotated[Literal["passive", "active", "aggressive"], Caseless]] = ["passive"]


class CoreMlNative(Settings):
    compute_units: Choices[Annotated[ComputeUnits, Caseless]] = list(get_args(ComputeUnits))


class DelegateSettings(Settings):
    cpu: Cpu = Field(default_factory=Cpu)
    xnnpack: Xnnpack = Field(default_factory=Xnnpack)
    gpu: Gpu = Field(default_factory=Gpu)
    nnapi: Nnapi = Field(default_factory=Nnapi)
    npu: Accelerator = Field(default_factory=Accelerator)
    coreml: CoreMl = Field(default_factory=CoreMl)
    metal: Metal = Field(default_factory=Metal)
    coreml_native: CoreMlNative = Field(default_factory=CoreMlNative)

    def combinations(self, delegate: Delegate) -> list[Options]:
        """Returns every combination of the delegate's options. The first one is the default."""
        choices: dict[str, list[Any]] = getattr(self, delegate).model_dump()
        distinct = (dict.fromkeys(values) for values in choices.values())
        combinations: list[Options] = [dict(zip(choices, row, strict=True)) for row in itertools.product(*distinct)]
        if "compute_units" in choices:
            # Core ML computes in half precision on anything but the CPU. The loaders need to be told so explicitly.
            return [{**options, "allow_fp16": options["compute_units"] != "cpu_only"} for options in combinations]
        return combinations


# At run time these types allow only the names of the fields above. A type checker cannot evaluate that.
if TYPE_CHECKING:
    DelegateName = Delegate
    AcceleratorName = Delegate
else:
    _FIELDS = DelegateSettings.model_fields
    DelegateName = Literal[tuple(_FIELDS)]
    AcceleratorName = Literal[tuple(name for name, field in _FIELDS.items() if not issubclass(field.annotation, Cpu))]
