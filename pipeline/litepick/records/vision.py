"""A second version of a Core ML model, which takes a picture as its input."""

from litepick.records.base import Record


class VisionModel(Record):
    """The same weights, with an image input and the scaling inside. Its features keep their names."""

    path: str  # relative to the file that holds this record
    sha256: str
    bytes: int
    # A classifier has these two outputs in place of its scores.
    label: str | None = None
    probabilities: str | None = None
