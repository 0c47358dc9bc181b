"""What each output of a model means. `convert` finds that once, and every later comparison reads it."""

from typing import Annotated, Literal, Self

from pydantic import Field

from litepick.records.base import Record
from litepick.records.detector import Detector

RoleName = Literal["classes", "mask", "detections", "regression", "embedding", "features", "residual"]


class Classes(Record):
    """A class for each sample or time step. A `mask` has one for each pixel."""

    name: Literal["classes", "mask"] = "classes"
    scores: Literal["probabilities", "logits", "indices"]
    axis: int = -1
    width: int = 1  # the size of that axis, which is 1 for a single sigmoid or logit, and for indices
    exclusive: bool = True  # False where each class has a sigmoid or logit of its own


class DetectionList(Record):
    """The names of the outputs, in the layout of TFLite_Detection_PostProcess and of combined NMS."""

    boxes: str
    classes: str
    scores: str
    # These mean what they mean in `Detector`.
    count: str | None = None
    label_offset: int = 0
    min_score: float = 0.5

    @classmethod
    def of(cls, detector: Detector) -> Self:
        return cls(**detector.model_dump(include=set(cls.model_fields)))


class Detections(Record):
    name: Literal["detections"] = "detections"
    listed: DetectionList | None = None  # None for candidates that the app still has to decode and suppress


class Regression(Record):
    """Numbers that the app uses as they are. Errors are measured in units of `spread`."""

    name: Literal["regression"] = "regression"
    # How far the source's values vary, beyond what a single input value predicts. It is stored flat, and its shape is
    # `spread_shape`.
    spread: list[float]
    spread_shape: list[int]
    # This is set if the values span orders of magnitude. A relative error divides by at least this much.
    small_value: float | None = None
    label_error: float | None = None  # the source's own error in units of `spread`, if the labels belong to this output


class Embedding(Record):
    name: Literal["embedding"] = "embedding"
    width: int
    mask: str | None = None  # the input that says which tokens to average


class Features(Record):
    """Values that feed another model."""

    name: Literal["features"] = "features"


class Residual(Record):
    """An output that is close to `input * gain + offset`, so that the app reads their difference."""

    name: Literal["residual"] = "residual"
    input: str
    gain: float = 1
    offset: float = 0


Role = Annotated[Classes | Detections | Regression | Embedding | Features | Residual, Field(discriminator="name")]


class Roles(Record):
    # The likeliest role comes first. Where several fit, a file must pass in each.
    by_output: dict[str, list[Role]] = {}
    labelled: str | None = None  # the output that the samples' labels belong to

    def names(self, output: str) -> list[RoleName]:
        return list(dict.fromkeys(role.name for role in self.by_output.get(output, ())))

    def classes(self, output: str | None) -> Classes | None:
        """Returns the first of this output's roles that has classes, if any."""
        return next((role for role in self.by_output.get(output or "", ()) if isinstance(role, Classes)), None)
