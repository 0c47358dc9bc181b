"""Turning a picture into an input. Pillow is imported late, so that an app with no pictures does not need it."""

import io
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from litepick.bundle.loaders.python import Json

if TYPE_CHECKING:
    from PIL.Image import Image

_BITS_PER_SAMPLE, _PHOTOMETRIC, _MAX_SAMPLE_VALUE = 258, 262, 281  # TIFF tags
_WHITE_IS_ZERO = 0  # a value of the photometric tag
_UNKNOWN_WHITE_LEVEL = (
    "The picture stores 16 bits and uses at most 14, so its white level is unknown. "
    "Scale it to 8 bits or to the full 16."
)


class _Span(NamedTuple):
    """Says which part of the picture fills which part of the input, along one axis and in pixels."""

    picture_size: int
    kept: float  # the length of the picture's centred part that is used
    input_size: int
    filled: int  # the length of the input's centred part that is not padding

    @property
    def cropped_before(self) -> float:
        return (self.picture_size - self.kept) / 2

    @property
    def padding_before(self) -> int:
        return round((self.input_size - self.filled) / 2)

    def in_picture(self, share: float) -> float:
        """Turns a position that is a share of the input into the nearest position in the picture."""
        position = self.cropped_before + (share * self.input_size - self.padding_before) * self.kept / self.filled
        return min(max(position, 0.0), float(self.picture_size))


def _placement(size: tuple[int, int], image: Json) -> tuple[_Span, _Span]:
    """Returns the horizontal and the vertical span for a picture whose width and height are `size`."""
    (width, height), input_width, input_height = size, image["width"], image["height"]
    kept_width, kept_height = float(width), float(height)
    filled_width, filled_height = input_width, input_height
    if image["resize"] == "crop":
        fraction = image.get("crop_fraction", 1)
        kept_width = min(width, input_width / input_height * height) * fraction
        kept_height = min(height, width / (input_width / input_height)) * fraction
    elif image["resize"] == "pad":
        filled_width = max(1, min(input_width, round(width / height * input_height)))
        filled_height = max(1, min(input_height, round(height / width * input_width)))
    return _Span(width, kept_width, input_width, filled_width), _Span(height, kept_height, input_height, filled_height)


def _resized(picture: "Image", image: Json) -> "Image":
    from PIL import Image

    across, down = _placement(picture.size, image)
    left, top = across.cropped_before, down.cropped_before
    kept = left, top, left + across.kept, top + down.kept
    content = picture.resize((across.filled, down.filled), Image.Resampling.BILINEAR, kept)
    padded = Image.new(picture.mode, (image["width"], image["height"]))
    padded.paste(content, (across.padding_before, down.padding_before))
    return padded


def _picture_values(picture: "Image", image: Json) -> NDArray[np.float32]:
    """Resizes, orders and scales a picture's pixels as `image`, the manifest's description of the input, says."""
    picture = _as_shown(picture, keep_alpha=image["channels"] == "rgba")
    mode = {"grey": "L", "rgb": "RGB", "bgr": "RGB", "rgba": "RGBA"}[image["channels"]]
    pixels = np.atleast_3d(np.asarray(_resized(picture.convert(mode), image)))
    pixels = pixels[..., ::-1] if image["channels"] == "bgr" else pixels
    black, white = image["range"]
    values = (black + (white - black) / 255 * pixels - (image["mean"] or 0)) / (image["std"] or 1)
    return np.asarray(values.transpose(2, 0, 1) if image["layout"] == "nchw" else values, np.float32)


def _upright_size(picture: "Image") -> tuple[int, int]:
    from PIL import ImageOps

    return ImageOps.exif_transpose(picture).size


def _as_shown(picture: "Image", *, keep_alpha: bool) -> "Image":
    """Returns the picture as a viewer shows it: upright, and in the mode RGB, or RGBA with `keep_alpha`.

    Raises `ValueError` if it is not known which of the picture's values means white.
    """
    from PIL import ImageOps

    # These are read first, because loading or copying a picture drops what its file says about its bit depth.
    tags = dict(getattr(picture, "tag_v2", {}))
    has_16_bits = 16 in tags.get(_BITS_PER_SAMPLE, ()) or any(
        ";16B" in str(tile[3]) for tile in getattr(picture, "tile", ())
    )
    states_white_level = picture.format == "PPM"  # Pillow scales a PPM file by the maximum in its header
    picture = ImageOps.exif_transpose(picture)
    if picture.mode == "F" or picture.mode.startswith("I"):
        picture, has_16_bits = _grey_in_8_bits(picture, tags, states_white_level), False
    elif picture.mode == "CMYK" and (profile := picture.info.get("icc_profile")):
        from PIL import ImageCms

        screen = ImageCms.createProfile("sRGB")
        with suppress(ImageCms.PyCMSError):  # a damaged profile is ignored, as a viewer would ignore it
            picture = ImageCms.profileToProfile(picture, io.BytesIO(profile), screen, outputMode="RGB") or picture
    picture = picture.convert("RGBA" if picture.has_transparency_data else "RGB")
    shown = _on_a_background(picture) if picture.mode == "RGBA" else picture
    # Pillow keeps the upper 8 bits of a 16-bit colour, so values below 64 mean that at most 14 bits were used.
    if has_16_bits and not states_white_level and np.asarray(shown).max() < 64:
        raise ValueError(_UNKNOWN_WHITE_LEVEL)
    return picture.convert("RGBA") if keep_alpha else shown


def _grey_in_8_bits(picture: "Image", tags: dict[int, Any], states_white_level: bool) -> "Image":
    """Scales a grey picture of floats or wide integers to 8 bits. Pillow's own conversion would clip it instead."""
    from PIL import Image

    values = np.asarray(picture)
    if picture.mode == "F":
        white = 1
    else:
        white = min(2 ** max(tags.get(_BITS_PER_SAMPLE, (16,))) - 1, max(tags.get(_MAX_SAMPLE_VALUE, (65535,))))
    if not (values.min() >= -0.01 * white and values.max() <= 1.01 * white):
        raise ValueError(
            f"The picture's values are not all within 0 to {white}, so its white level is unknown. Scale it to 8 bits."
        )
    # Cameras and scanners put 10, 12 or 14 bits in a 16-bit file. But if all values are multiples of 257, this is just
    # a dark 8-bit picture that was scaled to the full 16 bits.
    if white == 65535 and not states_white_level and values.max() < 2**14 and (values % 257).any():
        raise ValueError(_UNKNOWN_WHITE_LEVEL)
    levels = np.round(values.clip(0, white) * (255 / white)).astype(np.uint8)
    grey = Image.fromarray(255 - levels if tags.get(_PHOTOMETRIC) == _WHITE_IS_ZERO else levels)
    if "transparency" in picture.info:
        grey.putalpha(Image.fromarray(values != picture.info["transparency"]))
    return grey


def _on_a_background(picture: "Image") -> "Image":
    """Puts a transparent picture on white, or on black if the drawing is itself all white and would vanish."""
    from PIL import Image

    on_white, on_black = (
        Image.alpha_composite(Image.new("RGBA", picture.size, colour), picture).convert("RGB")
        for colour in ("white", "black")
    )
    vanishes_on_white = np.asarray(on_white).min() >= 240
    shows_on_black = np.asarray(on_black).max() >= 128
    return on_black if vanishes_on_white and shows_on_black else on_white
