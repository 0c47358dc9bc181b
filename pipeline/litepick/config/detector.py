"""`model.detector`: how to turn a detector's raw outputs into final boxes. docs/detection.md describes each form."""

from typing import Annotated, Any, Literal

from pydantic import Field, PositiveInt, model_validator

from litepick.config.base import Caseless, Settings, Share

DecodedForm = Literal["yolov8", "yolov5", "end_to_end", "detr", "detr_sigmoid", "list"]
BoxOrder = Literal["cxcywh", "xywh", "xyxy", "yxyx"]
BoxUnits = Literal["pixels", "shares"]

FORM_CHOICES = "yolov8 (also YOLO11), yolov5 (also YOLOv7), end_to_end, detr, detr_sigmoid or list"


class DetectorSettings(Settings):
    """A setting of None takes the value that the form's own library uses, or that the model's outputs prove."""

    # `auto` decodes a YOLO head whose width fits the number of classes. `raw` ships the outputs as they are.
    form: Annotated[DecodedForm | Literal["auto", "raw"], Caseless] | None = None
    boxes: Annotated[BoxOrder, Caseless] | None = None
    units: Annotated[BoxUnits, Caseless] | None = None
    class_count: PositiveInt | None = None
    min_score: Share | None = None
    max_overlap: Annotated[float, Field(gt=0, le=1)] | None = None
    max_detections: Annotated[int, Field(gt=0, le=1000)] = 100

    @property
    def declared_form(self) -> DecodedForm | None:
        return None if self.form == "auto" or self.form == "raw" else self.form

    @model_validator(mode="before")
    @classmethod
    def _accept_a_form_alone(cls, values: Any) -> Any:
        return {"form": values} if isinstance(values, str) else values
