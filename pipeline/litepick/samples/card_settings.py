"""Fills in the picture settings that the user left open from the model's card."""

import math
from collections import Counter
from pathlib import Path

from litepick.config.samples import SampleSettings
from litepick.core.errors import SampleError
from litepick.records.card import ModelCard, PictureCard
from litepick.samples.pictures import picture_sizes

_PROPORTION_DECIMALS = 2  # pictures whose proportions agree to this many decimals count as alike


def with_card_defaults(settings: SampleSettings, card: ModelCard, samples: str | None) -> SampleSettings:
    """Returns the settings with the picture's size, channels and resizing filled in. `ModelHints` has its range."""
    picture, image = card.picture, settings.image
    if picture is None:
        return settings
    if picture.other_resizing and image.resize is None:
        raise SampleError(
            f"The model's own processor {picture.other_resizing}, which litepick's loaders cannot do. "
            + _nearest_resizing(picture)
        )
    resize = image.resize or ("crop" if image.crop_fraction not in (None, 1) else picture.resize)
    filled = {
        "size": image.size or picture.size or _size_for_samples(picture, samples),
        "channels": image.channels or picture.channels,
        "resize": resize,
        "crop_fraction": image.crop_fraction or (picture.crop_fraction if resize == "crop" else None),
    }
    return settings.model_copy(update={"image": image.model_copy(update=filled)})


def _nearest_resizing(picture: PictureCard) -> str:
    if picture.crop_fraction == 1:
        return (
            "To accept the nearest that they can, set samples.image.resize to stretch, crop or pad, and with crop, "
            "samples.image.crop_fraction to the share that is kept."
        )
    return (
        f"The nearest is `litepick run samples.image.resize=crop samples.image.crop_fraction={picture.crop_fraction}`. "
        "That shows the model the same part of a picture that has the proportions of its input. Any other picture "
        "loses more of its longer side, and is not stretched."
    )


def _size_for_samples(picture: PictureCard, samples: str | None) -> tuple[int, int] | None:
    """Returns the size that the model's library gives a picture with the commonest proportions among the samples."""
    if picture.shortest_edge is None:
        return None
    sizes = picture_sizes(Path(samples)) if samples and Path(samples).is_dir() else []
    by_proportions = [round(math.log(width / height), _PROPORTION_DECIMALS) for height, width in sizes]
    commonest = Counter(by_proportions).most_common(1)
    height, width = sizes[by_proportions.index(commonest[0][0])] if sizes else (1, 1)
    shorter, longer = sorted((height, width))
    short_side, long_side = picture.shortest_edge, picture.shortest_edge * longer // shorter
    if picture.longest_edge and long_side > picture.longest_edge:
        short_side, long_side = round(picture.longest_edge * shorter / longer), picture.longest_edge
    short_side, long_side = (max(side // picture.size_step, 1) * picture.size_step for side in (short_side, long_side))
    return (short_side, long_side) if height <= width else (long_side, short_side)
