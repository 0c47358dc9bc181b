"""The chips whose NPU LiteRT compiles for, and their makers. It imports little, so `litepick inspect` can use it."""

import re
from typing import NamedTuple


class Maker(NamedTuple):
    name: str  # as LiteRT's compiler spells it
    package: str  # its part of the names of LiteRT's Python and Maven packages
    manufacturers: tuple[str, ...]  # as Google Play and Android's Build.SOC_MANUFACTURER have it
    chips: str  # a regular expression that matches the names of its chips
    min_api: int


QUALCOMM = Maker("Qualcomm", "qualcomm", ("Qualcomm", "QTI"), r"(SM|SA|SC|QCM|QCS|SXR)\d{4}\w*", 31)
MEDIATEK = Maker("MediaTek", "mediatek", ("Mediatek",), r"MT\d{4}\w*", 31)
GOOGLE = Maker("Google", "google-tensor", ("Google",), r"Tensor G\d+", 36)


def maker_of(soc: str) -> Maker | None:
    return next((maker for maker in (QUALCOMM, MEDIATEK, GOOGLE) if re.fullmatch(maker.chips, soc)), None)


def soc_model(name: str) -> str:
    """Spells a name such as `sm8650` or `Tensor_G5` as Android's Build.SOC_MODEL does.

    The chip of an unknown maker keeps its case.
    """
    words = " ".join(name.replace("_", " ").split())
    return next((spelling for spelling in (words.upper(), words.title()) if maker_of(spelling)), words)


def as_identifier(soc: str) -> str:
    """Returns the spelling that is used in the names of files and device groups, and for the compiler."""
    return soc.replace(" ", "_")
