"""Finds out how a library prepares pictures, by giving its own code test pictures and measuring what comes out.

The settings of the libraries' many processors mean different things in each, so they are not read.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from .base import Refusal

Preprocess = Callable[[Image.Image], Any]  # gives an array of channels, height and width
Size = tuple[int, int]  # height and width

_MODES = {1: "L", 3: "RGB"}
_WHITE = 255
# The sides have no common divisor, so a divisor that the results share comes from the library.
_SQUARE, _WIDE, _TALL, _SMALL_SQUARE = (601, 601), (499, 757), (811, 587), (307, 307)
_PANORAMA_RATIO = 9.5
_MAX_COLOR_ERROR = 1e-3  # as a share of the range from black to white
_MAX_POSITION_ERROR = 0.012  # as a share of a side: the libraries round sizes and offsets to whole pixels
_SECOND_GRADIENT = 0.1  # as a share of the range from black to white
_DECIMALS = 6  # float32 results hold no more


class _Colors(NamedTuple):
    """Each channel's values for a black and for a white picture."""

    black: Any
    white: Any

    def shares(self, values: Any) -> Any:
        """Maps prepared values back to 0 for black and 1 for white."""
        return (values - self.black[:, None, None]) / (self.white - self.black)[:, None, None]


def measure_preprocessing(preprocess: Preprocess, channels: int) -> dict[str, Any] | None:
    """Returns the fields of a `PictureCard`, or None if the model takes neither grey nor colour pictures."""
    if channels not in _MODES:
        return None

    def prepared(pixels: Any, size: Size) -> Any:
        whole = np.broadcast_to(pixels, (*size, 3)).round().astype(np.uint8)
        return np.asarray(preprocess(Image.fromarray(whole).convert(_MODES[channels])), np.float64)

    def centre_of(color: Any) -> Any:
        values = prepared(color, _SQUARE)
        if values.ndim != 3 or len(values) != channels:
            raise _unknown(f"turns a picture into an array of the shape {list(values.shape)}")
        return values[:, values.shape[1] // 2, values.shape[2] // 2]

    colors = _Colors(centre_of(0), centre_of(_WHITE))
    return _color_fields(colors, centre_of) | _size_fields(colors, prepared)


def _color_fields(colors: _Colors, centre_of: Callable[[Any], Any]) -> dict[str, Any]:
    spans = colors.white - colors.black
    orders = {"rgb": (51, 102, 204), "bgr": (204, 102, 51)} if len(spans) == 3 else {"grey": (51,)}
    values = centre_of(next(iter(orders.values())))
    for order, pixel in orders.items():
        expected = colors.black + spans * np.divide(pixel, _WHITE)
        if (spans > 0).all() and (np.abs(values - expected) <= _MAX_COLOR_ERROR * spans).all():
            if np.ptp(colors.black) == 0 and np.ptp(colors.white) == 0:
                return {"channels": order, "range": _rounded([colors.black[0], colors.white[0]])}
            return {"channels": order, "mean": _rounded(-colors.black / spans), "std": _rounded(1 / spans)}
    raise _unknown("changes a picture's colours by more than a mean and a deviation")


def _size_fields(colors: _Colors, prepared: Callable[[Any, Size], Any]) -> dict[str, Any]:
    sizes = {size: prepared(0, size).shape[1:] for size in (_SQUARE, _WIDE, _TALL)}
    kept = {size: _kept_shares(size, colors, prepared) for size in (_WIDE, _TALL)}
    height, width = sizes[_SQUARE]
    keeps_everything = np.allclose(list(kept.values()), 1, rtol=0, atol=_MAX_POSITION_ERROR)
    if len(set(sizes.values())) > 1 and keeps_everything:
        if prepared(0, _SMALL_SQUARE).shape[1:] != (height, width):
            return {}  # The picture keeps its own size, or is only rounded to a multiple of some number.
        # This one has the right height already, since DPT's processor fits whichever side needs the least scaling.
        panorama = prepared(0, (height, round(height * _PANORAMA_RATIO))).shape[1:]
        step = math.gcd(*panorama, *(side for size in sizes.values() for side in size))
        longest_edge = panorama[1] if panorama[0] < height else None
        return {"shortest_edge": height, "longest_edge": longest_edge, "size_step": step}
    fields: dict[str, Any] = {"size": (height, width)}
    if keeps_everything:
        return fields
    fractions = [
        share / most for size in kept for share, most in zip(kept[size], _largest_box(size, height, width), strict=True)
    ]
    if len(set(sizes.values())) == 1 and np.ptp(fractions) <= 2 * _MAX_POSITION_ERROR:
        # The libraries scale the shorter side to a whole number of pixels, and then crop.
        scaled_height = round(height / kept[_WIDE][0] * _largest_box(_WIDE, height, width)[0])
        return fields | {"resize": "crop", "crop_fraction": min(round(height / scaled_height, _DECIMALS), 1)}
    if np.isnan(fractions).any():
        return fields | {"other_resizing": "pads a picture, or crops it away from its centre"}
    if len(set(sizes.values())) > 1 or np.ptp(list(kept.values())) > 2 * _MAX_POSITION_ERROR:
        return fields | {"other_resizing": "crops a picture by another rule than a share of its largest centred box"}
    fraction = min(round(height / round(height / kept[_WIDE][0]), _DECIMALS), 1)
    resizing = f"stretches a picture and then keeps the middle {fraction:.1%} of it"
    return fields | {"other_resizing": resizing, "crop_fraction": fraction}


def _kept_shares(size: Size, colors: _Colors, prepared: Callable[[Any, Size], Any]) -> tuple[float, float]:
    """Returns the shares of a picture's height and width that the result shows. Each is NaN unless it is centred."""
    rows, columns = _centres(size[0])[:, None, None], _centres(size[1])[None, :, None]

    def positions(along: Any, across: Any) -> Any:
        # The slight second gradient makes the errors from rounding to 256 levels cancel out in the means below.
        gradient = (1 - _SECOND_GRADIENT) * along + _SECOND_GRADIENT * across
        shares = colors.shares(prepared(_WHITE * gradient, size))[0]
        return (shares - _SECOND_GRADIENT / 2) / (1 - _SECOND_GRADIENT)

    return _centred_share(positions(rows, columns).mean(axis=1)), _centred_share(positions(columns, rows).mean(axis=0))


def _centred_share(positions: Any) -> float:
    """`positions` says where each pixel of a row or a column came from, as a share of the picture's side."""
    offsets = _centres(len(positions)) - 0.5
    share = float(np.polyfit(offsets, positions, 1)[0])
    is_centred = np.abs(positions - 0.5 - share * offsets).max() <= _MAX_POSITION_ERROR + 0.5 / len(positions)
    return share if is_centred and share <= 1 + _MAX_POSITION_ERROR else math.nan


def _centres(pixels: int) -> Any:
    return (np.arange(pixels) + 0.5) / pixels


def _largest_box(size: Size, height: int, width: int) -> tuple[float, float]:
    """Returns the shares of a picture's sides that its largest part with the proportions of the result covers."""
    scale = min(size[0] / height, size[1] / width)
    return scale * height / size[0], scale * width / size[1]


def _rounded(values: Any) -> list[float]:
    return [round(float(value), _DECIMALS) + 0.0 for value in values]  # adding 0 turns -0.0 into 0.0


def _unknown(what: str) -> Refusal:
    return Refusal(
        f"has a processor that {what}, which litepick's loaders cannot do. "
        "Export the model yourself with that step inside it, and give litepick the .pt2."
    )
