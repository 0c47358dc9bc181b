"""Where a detector's raw outputs hold their boxes and scores, and the constants of decoding them."""

from dataclasses import dataclass
from typing import NamedTuple

from litepick.config.detector import BoxOrder, BoxUnits, DecodedForm
from litepick.records.rows import Array, Row

BOX_SIZE = 4
# Suppression drops the candidates under this score. It is low because mAP needs the unsure boxes too, and a box never
# suppresses a better one. float16 still holds it as a normal number.
LOWEST_SCORE = 1e-4
# Only the best candidates enter suppression, which keeps its time short and even.
_MIN_CANDIDATES, _CANDIDATES_PER_DETECTION = 1024, 10


class FormDefaults(NamedTuple):
    order: BoxOrder | None  # None where the form has no usual order
    min_score: float
    max_overlap: float | None = None  # None for a form that needs no suppression


# These are the defaults of Ultralytics' `predict`, of YOLOv5's detect.py, and of transformers' post-processing.
DEFAULTS: dict[DecodedForm, FormDefaults] = {
    "yolov8": FormDefaults("cxcywh", 0.25, 0.7),
    "yolov5": FormDefaults("cxcywh", 0.25, 0.45),
    "end_to_end": FormDefaults("xyxy", 0.25),
    "detr": FormDefaults("cxcywh", 0.5),
    "detr_sigmoid": FormDefaults("cxcywh", 0.5),
    "list": FormDefaults(None, 0.5),
}
# How many values come before the class scores in a YOLO candidate. YOLOv5 has an objectness after the box.
FIRST_CLASS_COLUMN: dict[DecodedForm, int] = {"yolov8": BOX_SIZE, "yolov5": BOX_SIZE + 1}


@dataclass(frozen=True)
class RawOutputs:
    """The names of the outputs that are decoded. In a form with one tensor, `boxes` and `scores` name the same one."""

    form: DecodedForm
    boxes: str
    scores: str
    classes: str | None = None  # only a `list` has an output of classes
    channels_first: bool = False  # a YOLO tensor has a column for each candidate, and not a row

    @property
    def names(self) -> set[str]:
        return {self.boxes, self.scores, self.classes or self.scores}

    def table(self, outputs: Row, name: str) -> Array:
        """Returns an output with one row for each candidate."""
        values = outputs[name].astype("float32")
        if self.form == "list":
            return values.reshape(-1, BOX_SIZE if name == self.boxes else 1)
        return values.squeeze(0).T if self.channels_first else values.squeeze(0)


@dataclass(frozen=True)
class Layout:
    raw: RawOutputs
    order: BoxOrder
    units: BoxUnits
    picture_size: tuple[int, int]  # the height and width of the model's input
    max_detections: int
    max_overlap: float | None  # None for a form that needs no suppression

    @property
    def max_candidates(self) -> int:
        return max(_MIN_CANDIDATES, _CANDIDATES_PER_DETECTION * self.max_detections)

    @property
    def units_per_side(self) -> tuple[int, int]:
        """The height and width of the whole picture, in the units of the raw boxes."""
        return self.picture_size if self.units == "pixels" else (1, 1)
