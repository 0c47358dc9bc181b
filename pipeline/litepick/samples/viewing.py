"""Turns a picture of any mode into the 8-bit pixels that a viewer shows.

The Python loader ships as one file, so it has a copy of this code. The tests check that both give the same pixels.
"""

import io
from contextlib import suppress
from typing import Any

import numpy as np
from PIL import Image, ImageOps

_BITS_PER_SAMPLE, _PHOTOMETRIC, _MAX_SAMPLE_VALUE = 258, 262, 281  # TIFF tags
_UNSTATED_DEPTH = (
    "it stores 16 bits and uses at most 14, so its white level is unknown; scale it to 8 bits or to the full 16"
)


def as_shown(picture: Image.Image, *, keep_alpha: bool) -> Image.Image:
    """Returns the picture upright, in the mode RGB, or in RGBA with `keep_alpha`.

    Raises `ValueError` if its white level is unknown.
    """
    # Loading or copying a picture drops what its file says of its depth.
    tags = dict(getattr(picture, "tag_v2", {}))
    is_deep = 16 in tags.get(_BITS_PER_SAMPLE, ()) or any(
        ";16B" in str(tile[3]) for tile in getattr(picture, "tile", ())
    )
    states_depth = picture.format == "PPM"  # Pillow scales a PPM by the maximum in its header
    picture = ImageOps.exif_transpose(picture)
    if picture.mode == "F" or picture.mode.startswith("I"):
        picture, is_deep = _grey_in_8_bits(picture, tags, states_depth), False
    elif picture.mode == "CMYK" and (profile := picture.info.get("icc_profile")):
        from PIL import ImageCms

        screen = ImageCms.createProfile("sRGB")
        with suppress(ImageCms.PyCMSError):  # a viewer passes over a damaged profile too
            picture = ImageCms.profileToProfile(picture, io.BytesIO(profile), screen, outputMode="RGB") or picture
    picture = picture.convert("RGBA" if picture.has_transparency_data else "RGB")
    shown = _on_a_background(picture) if picture.mode == "RGBA" else picture
    # Pillow keeps only the upper 8 bits of 16-bit colours, so values of at most 14 bits end up below 64.
    if is_deep and not states_depth and np.asarray(shown).max() < 64:
        raise ValueError(_UNSTATED_DEPTH)
    return picture.convert("RGBA") if keep_alpha else shown


def _grey_in_8_bits(picture: Image.Image, tags: dict[int, Any], states_depth: bool) -> Image.Image:
    values = np.asarray(picture)
    if picture.mode == "F":
        white = 1
    else:
        white = min(2 ** max(tags.get(_BITS_PER_SAMPLE, (16,))) - 1, max(tags.get(_MAX_SAMPLE_VALUE, (65535,))))
    if not (values.min() >= -0.01 * white and values.max() <= 1.01 * white):
        raise ValueError(
            f"its values are not all within 0 to {white}, so its white level is unknown; scale it to 8 bits"
        )
    # Cameras and scanners put 10, 12 or 14 bits in a 16-bit file. Multiples of 257 are 8 bits at full scale.
    if white == 65535 and not states_depth and values.max() < 2**14 and (values % 257).any():
        raise ValueError(_UNSTATED_DEPTH)
    levels = np.round(values.clip(0, white) * (255 / white)).astype(np.uint8)
    grey = Image.fromarray(255 - levels if tags.get(_PHOTOMETRIC) == 0 else levels)
    if "transparency" in picture.info:
        grey.putalpha(Image.fromarray(values != picture.info["transparency"]))
    return grey


def _on_a_background(picture: Image.Image) -> Image.Image:
    """Puts a transparent picture on white, or on black if the drawing is all white itself and would vanish."""
    on_white, on_black = (
        Image.alpha_composite(Image.new("RGBA", picture.size, colour), picture).convert("RGB")
        for colour in ("white", "black")
    )
    return on_black if np.asarray(on_white).min() >= 240 and np.asarray(on_black).max() >= 128 else on_white
