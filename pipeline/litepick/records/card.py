"""What a model says about its own use, so that the user need not type it. The user's settings override it."""

from typing import Any, Literal

from litepick.records.base import Record
from litepick.records.detector import Detector
from litepick.records.generation import Decoding
from litepick.records.roles import RoleName
from litepick.records.sound import Sound


class PictureCard(Record):
    """The preprocessing that the model was trained with. The fields mean what they mean in `Image`."""

    size: tuple[int, int] | None = None  # height and width; None where they follow the picture's own proportions
    shortest_edge: int | None = None  # with no `size`, a picture is scaled so that its shorter side is this long,
    longest_edge: int | None = None  # or less, so that its longer side is at most this long,
    size_step: int = 1  # and both sides are rounded down to a multiple of this
    resize: Literal["stretch", "crop", "pad"] = "stretch"
    crop_fraction: float = 1
    other_resizing: str | None = None  # says what the model's library does, if `resize` cannot express that
    channels: Literal["rgb", "bgr", "grey"] = "rgb"
    range: tuple[float, float] = (0, 1)
    mean: list[float] | None = None
    std: list[float] | None = None


class TokenizerCard(Record):
    content: str  # of a tokenizer.json that has all of the repository's settings, such as lower-casing, applied
    pad_id: int | None = None
    max_length: int | None = None  # the most tokens that the model takes, or at which its library cuts a text
    padding_side: Literal["left", "right"] = "right"
    truncation_side: Literal["left", "right"] = "right"


class Pooling(Record):
    """How the vectors of a text's tokens become one embedding."""

    mode: Literal["mean", "cls", "max", "last_token"]
    normalize: bool = False


class ModelCard(Record):
    labels: list[str] | None = None
    roles: dict[str, RoleName] = {}  # by output
    picture: PictureCard | None = None
    tokenizer: TokenizerCard | None = None
    decoding: Decoding | None = None  # set for a generator, whose source is then a `GeneratorModel`

    # A source sets these to ask for the nodes that `sources/extensions` adds to its graph.
    pooling: Pooling | None = None
    detector_form: Literal["detr", "detr_sigmoid", "yolov8", "end_to_end"] | None = None
    feature_extractor: dict[str, Any] | None = None  # the settings of a sound model's extractor in transformers

    # The extensions set these, to describe the graph with their nodes in it.
    embedding: str | None = None  # the output that holds one vector for the whole input
    detector: Detector | None = None
    sound: Sound | None = None


NO_CARD = ModelCard()
