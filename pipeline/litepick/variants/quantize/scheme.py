"""The ways to quantize a model. Each has a small class of its own, whose fields cannot contradict each other.

`scheme_of` turns a variant's settings into one of them, and the rest of the quantizer asks only the scheme.
"""

from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from typing import ClassVar, NamedTuple

from litepick.config.runtime_names import Version
from litepick.config.variant import VariantSettings

# The first TensorFlow Lite whose converter gave dense layers a scale per channel, and int4 weights in dynamic range.
NEWER_DENSE_KERNELS: Version = (2, 17)


class Weights(NamedTuple):
    """The form in which integer weights are stored."""

    bits: int
    per_channel: bool  # whether each output channel has a scale of its own


INT8_PER_TENSOR = Weights(8, per_channel=False)
INT8_PER_CHANNEL = Weights(8, per_channel=True)
INT4_PER_CHANNEL = Weights(4, per_channel=True)


class SearchBudget(NamedTuple):
    """Limits the search for layers to keep in float."""

    trials: int  # the most models that it may build and run
    rows: int  # the most calibration rows that each of those models is run on


class IntegerOps(Enum):
    """Which ops of an int8 model compute in integers."""

    AROUND_CONVOLUTIONS = auto()  # convolutions and the ops between them; dense layers and tables use dynamic range
    FAST_ON_XNNPACK = auto()  # those whose int8 form XNNPACK runs, except for small last layers
    ALL = auto()
    ALL_AND_INTERFACE = auto()  # the model's inputs and outputs are integers too


@dataclass(frozen=True, kw_only=True)
class Scheme:
    @property
    def has_integer_interface(self) -> bool:
        """Whether the model's inputs and outputs become integers."""
        return False


@dataclass(frozen=True, kw_only=True)
class Unchanged(Scheme):
    """The variant is a copy of the float graph."""


@dataclass(frozen=True, kw_only=True)
class Recipe(Scheme):
    """The user's own rules for litert-quantizer say what happens to each node."""

    path: Path
    integer_io: bool = False

    @property
    def has_integer_interface(self) -> bool:
        return self.integer_io


@dataclass(frozen=True, kw_only=True)
class BuiltInScheme(Scheme):
    """litepick chooses the nodes to change, and the user can name layers to leave out."""

    keep_float: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Float16(BuiltInScheme):
    """Weights and tables are stored as float16, and the arithmetic stays float32."""


@dataclass(frozen=True, kw_only=True)
class IntegerScheme(BuiltInScheme):
    """Weights and tables are stored as integers."""

    convolution_weights: ClassVar[Weights] = INT8_PER_CHANNEL
    # TensorFlow Lite 2.17 gives wrong answers for an embedding table or a BATCH_MATMUL with more than one scale.
    table_weights: ClassVar[Weights] = INT8_PER_TENSOR
    matmul_weights: ClassVar[Weights] = INT8_PER_TENSOR
    # Whether the int8 weights of dense layers have a scale per channel. With None, the graph and the runtime decide.
    dense_per_channel: bool | None = None


@dataclass(frozen=True, kw_only=True)
class DynamicRange(IntegerScheme):
    """Activations are floats between layers, and each layer quantizes its input while the model runs."""

    int4_dense: bool = False  # dense layers whose shape allows it get `INT4_PER_CHANNEL`

    def runs_on(self, runtime: Version) -> bool:
        return not self.int4_dense or runtime >= NEWER_DENSE_KERNELS


@dataclass(frozen=True, kw_only=True)
class StaticRange(IntegerScheme):
    """Activations are integers too, with scales that come from calibration."""

    activation_bits: ClassVar[int]
    search: SearchBudget | None = None

    @property
    def integer_ops(self) -> IntegerOps:
        raise NotImplementedError

    @property
    def has_integer_interface(self) -> bool:
        return self.integer_ops is IntegerOps.ALL_AND_INTERFACE

    @property
    def avoids_float_ops(self) -> bool:
        """Whether every op that has an integer form should get it, as an integer-only NPU needs."""
        return self.integer_ops in (IntegerOps.ALL, IntegerOps.ALL_AND_INTERFACE)


@dataclass(frozen=True, kw_only=True)
class Int8(StaticRange):
    activation_bits: ClassVar[int] = 8
    integer_ops: IntegerOps = IntegerOps.FAST_ON_XNNPACK


@dataclass(frozen=True, kw_only=True)
class Int16(StaticRange):
    """XNNPACK runs no int16 op, so there is no reason to leave any op in float for its sake."""

    activation_bits: ClassVar[int] = 16
    integer_io: bool = False

    @property
    def integer_ops(self) -> IntegerOps:
        return IntegerOps.ALL_AND_INTERFACE if self.integer_io else IntegerOps.ALL


def scheme_of(settings: VariantSettings) -> Scheme:
    if settings.recipe:
        return Recipe(path=settings.recipe, integer_io=settings.integer_io)
    keep_float = tuple(settings.keep_float)
    per_channel = None if settings.dense_scales == "auto" else settings.dense_scales == "per_channel"
    search = SearchBudget(settings.search_trials, settings.search_rows) if settings.search else None
    match settings.precision:
        case None | "fp32":
            return Unchanged()
        case "fp16":
            return Float16(keep_float=keep_float)
        case "dynamic":
            return DynamicRange(
                keep_float=keep_float, dense_per_channel=per_channel, int4_dense=settings.dense_bits == 4
            )
        case "int8":
            ops = _int8_ops(settings)
            return Int8(keep_float=keep_float, dense_per_channel=per_channel, search=search, integer_ops=ops)
        case "int16":
            integer_io = settings.integer_io
            return Int16(keep_float=keep_float, dense_per_channel=per_channel, search=search, integer_io=integer_io)


def _int8_ops(settings: VariantSettings) -> IntegerOps:
    if settings.integer_io:
        return IntegerOps.ALL_AND_INTERFACE
    if settings.all_integer:
        return IntegerOps.ALL
    return IntegerOps.AROUND_CONVOLUTIONS if settings.dynamic_dense else IntegerOps.FAST_ON_XNNPACK
