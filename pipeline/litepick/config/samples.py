"""conf/samples.yaml: how samples are read, and how many are kept."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from litepick.config.base import Caseless, Settings
from litepick.config.sound import SoundSettings


def _ascending(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[0] > bounds[1]:
        raise ValueError(f"{list(bounds)} must be written lowest first")
    return bounds


ValueRange = Annotated[tuple[float, float], AfterValidator(_ascending)]
ImageSide = Annotated[int, Field(gt=0, le=16384)]


class ImageSettings(Settings):
    size: tuple[ImageSide, ImageSide] | None = None  # height, width
    channels: Annotated[Literal["rgb", "bgr", "rgba", "grey"], Caseless] | None = None
    resize: Annotated[Literal["stretch", "crop", "pad"], Caseless] | None = None
    crop_fraction: Annotated[float, Field(gt=0, le=1)] | None = None
    mean: list[float] | None = None
    std: list[PositiveFloat] | None = None

    @model_validator(mode="after")
    def _only_a_crop_has_a_fraction(self) -> Self:
        if self.crop_fraction not in (None, 1) and self.resizing != "crop":
            raise ValueError(f"crop_fraction does not apply to `resize: {self.resize}`. Set samples.image.resize=crop")
        return self

    @property
    def resizing(self) -> Literal["stretch", "crop", "pad"]:
        """The value of `resize`, or its default if neither the user nor the model has chosen one."""
        return self.resize or ("stretch" if self.crop_fraction in (None, 1) else "crop")


class SampleSettings(Settings):
    range: ValueRange | None = None
    ranges: dict[str, ValueRange] = {}
    image: ImageSettings = Field(default_factory=ImageSettings)
    sound: SoundSettings = Field(default_factory=SoundSettings)
    label: str | NonNegativeInt | None = None
    header: bool | None = None
    state: dict[str, str] | None = None  # maps each input that holds state to the output that feeds it
    evaluation_rows: PositiveInt = 2000
    calibration_rows: NonNegativeInt = 200
    max_megabytes: PositiveFloat = 256
    seed: NonNegativeInt = 0

    def range_of(self, input_name: str) -> tuple[float, float] | None:
        return self.ranges.get(input_name, self.range)
