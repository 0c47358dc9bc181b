"""What `convert` found out about the user's model and samples."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Literal

from litepick.core.wording import listed
from litepick.records.base import Record
from litepick.records.card import Pooling
from litepick.records.detector import Detector
from litepick.records.generation import DECODE, Generation
from litepick.records.lengths import Lengths
from litepick.records.roles import RoleName, Roles
from litepick.records.sound import Sound
from litepick.records.text import Text
from litepick.records.values import AnswerDigest, Values

SourceFormat = Literal["keras", "saved_model", "pytorch", "hub", "onnx", "tflite"]


class Quantization(Record):
    scale: float
    zero_point: int


# Two scalings of a quantized picture that differ by at most this many of a pixel's 255 steps count as the same.
PIXEL_ROUNDING_STEPS = 1.5


class Image(Record):
    """How a picture becomes an input's real values: `range` maps black and white, then `(x - mean) / std`."""

    layout: Literal["nhwc", "nchw"]
    channels: Literal["rgb", "bgr", "rgba", "grey"]
    height: int
    width: int
    resize: Literal["stretch", "crop", "pad"]
    # With `crop`, this share of each side of the largest centred part that has the input's proportions is kept.
    crop_fraction: float = 1
    range: tuple[float, float]
    mean: list[float] | None = None  # one value, or one per channel in the input's order
    std: list[float] | None = None

    def scaling(self) -> tuple[list[float], list[float]]:
        """Returns each channel's gain and offset, which turn pixels of 0 to 255 into the input's real values."""
        count = {"grey": 1, "rgba": 4}.get(self.channels, 3)
        means, stds = ((self.mean or [0.0]) * count)[:count], ((self.std or [1.0]) * count)[:count]
        black, white = self.range
        gains = [(white - black) / 255 / std for std in stds]
        offsets = [(black - mean) / std for mean, std in zip(means, stds, strict=True)]
        return gains, offsets

    def value_range(self) -> tuple[float, float]:
        """Returns the lowest and the highest real value that a picture can give the input, over all channels."""
        ends = [offset + pixel * gain for gain, offset in zip(*self.scaling(), strict=True) for pixel in (0, 255)]
        return min(ends), max(ends)


class Classifier(Record):
    """The output that the labels name."""

    output: str
    # With two labels the output may hold a single value, which is the second one's.
    scores: Literal["per_label", "one_probability", "one_logit"]


class TensorSpec(Record):
    name: str
    shape: list[int]
    dtype: str
    index: int = 0  # position among the .tflite subgraph's inputs, or its outputs
    range: tuple[float, float] | None = None  # the range of the real samples; inputs only
    quantization: Quantization | None = None
    image: Image | None = None  # inputs only
    sound: Sound | None = None  # inputs only
    role: RoleName | None = None  # outputs only
    other_roles: list[RoleName] = []  # the roles that fit as well, and in which the files also passed


def cut_to(inputs: list[TensorSpec], tokens: int) -> list[TensorSpec]:
    """Returns a text model's inputs as one of its shorter signatures takes them."""
    return [spec.model_copy(update={"shape": [*spec.shape[:-1], tokens]}) for spec in inputs]


class SampleInfo(Record):
    kind: Literal["real", "generated"]
    evaluation_rows: int
    calibration_rows: int
    labelled: bool = False
    stream: bool = False  # the rows are in order, and are also run with the state carried
    state: dict[str, str] = {}  # for each input that holds state, the output that feeds it
    warnings: list[str] = []


class HalfPrecision(Record):
    """Whether every tensor and running sum stays clear of the fp16 limit on the samples."""

    safe: bool
    detail: str


class EntryPoint(Record):
    """A signature that the app calls, with what its samples showed."""

    signature: str  # its key in every .tflite built from the source
    inputs: list[TensorSpec]
    outputs: list[TensorSpec]
    labels: list[str] | None = None
    classifier: Classifier | None = None
    text: Text | None = None
    lengths: Lengths | None = None
    embedding: str | None = None  # the output that holds one vector for the whole input
    pooling: Pooling | None = None  # how litepick's own nodes make that vector from the vectors of the tokens
    detector: Detector | None = None
    roles: Roles = Roles()
    stateful: bool = False
    conversion_fault: str | None = None  # how and where the float .tflite differs from the source
    samples: SampleInfo
    values: Values | None = None
    answers: dict[str, AnswerDigest] = {}  # by output
    half_precision: HalfPrecision

    @property
    def full_length(self) -> int:
        """How many tokens the main signature of a text model takes."""
        return self.inputs[0].shape[-1]

    def listed_lengths(self) -> str:
        """Names every length that a text model is built for, as in "24, 48 and 128"."""
        shorter = self.lengths.shorter if self.lengths else []
        built = [*(length.tokens for length in shorter), self.full_length]
        return listed(map(str, built), most=len(built))


class Source(Record):
    name: str  # safe as part of a file name
    source_sha256: str
    format: SourceFormat
    entry_points: list[EntryPoint]
    generation: Generation | None = None  # set for a generator, whose second entry point is `decode`
    quantized: bool = False  # the source's own weights or activations are integers already
    # If there are any Flex ops, this machine cannot run the .tflite, so nothing can be calibrated or checked.
    flex_ops: list[str] = []
    warnings: list[str] = []

    @property
    def main_entry_point(self) -> EntryPoint:
        """The first entry point. All code that can handle only one entry point gets it here, and nowhere else."""
        return self.entry_points[0]

    @property
    def later_signatures(self) -> list[str]:
        return [entry_point.signature for entry_point in self.entry_points[1:]]

    def calls_per_use(self, signature: str) -> int:
        """How often the app calls an entry point for one typical input."""
        generation = self.generation
        return generation.typical_calls if generation and signature == DECODE else 1

    def entry_point(self, signature: str) -> EntryPoint:
        return next(entry_point for entry_point in self.entry_points if entry_point.signature == signature)


def length_sentences(entry_point: EntryPoint) -> Iterator[str]:
    """Yields a sentence on the lengths of a text model, if it has several."""
    if lengths := entry_point.lengths:
        yield (
            f"The .tflite files run at {entry_point.listed_lengths()} tokens, and a typical sample at "
            f"{lengths.typical_tokens}. A target's latency is that of the longest."
        )


def role_sentences(outputs: list[TensorSpec]) -> Iterator[str]:
    """Yields sentences that say which roles the outputs are judged in. Outputs with the same roles share one."""
    by_roles: defaultdict[tuple[RoleName, ...], list[str]] = defaultdict(list)
    for spec in outputs:
        if spec.role:
            by_roles[spec.role, *spec.other_roles].append(repr(spec.name))
    for roles, names in by_roles.items():
        start = f"Role of the output{'s' if len(names) > 1 else ''} {listed(names)}:"
        if len(roles) == 1:
            yield f"{start} {roles[0]}."
        else:
            yield (
                f"{start} litepick cannot tell between {listed(roles)}, so a file must pass as each. "
                "You can name the role in model.outputs."
            )
