"""How a detector's outputs become boxes."""

from litepick.records.base import Record


class Detector(Record):
    """The names of the outputs that hold the final detections. The graph has decoded and suppressed them already."""

    boxes: str  # top, left, bottom and right of each box, as shares of the model's input picture
    classes: str
    scores: str
    count: str | None = None  # how many of the detections are real; without it, unused places have a score of 0
    label_offset: int = 0  # add this to a class to get its place in the labels
    min_score: float = 0.5  # the loaders' default threshold
    class_count: int | None = None  # how many classes the model tells apart, without a background; None if unknown
    decoded_from: str | None = None  # the form of the source's raw outputs, if litepick added the decoding
