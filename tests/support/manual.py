"""The manual's walk-throughs, run as they are written."""

import os
import re
from pathlib import Path

import numpy as np
from PIL import Image

from tests.support.projects import REPOSITORY, Project

COLORS = ["blue", "green", "red"]  # in the order of the classes


def follow(heading, folder, programs, page="walkthroughs.md"):
    """Runs a section's blocks in `folder`, with `programs` first on the path. Returns what they printed."""
    manual = (REPOSITORY / "docs" / page).read_text()
    (section,) = (part for part in manual.split("\n## ") if part.startswith(heading))
    interpreters = {"sh": ["sh", "-e", "-c"], "python": [Path(programs) / "python", "-c"]}
    path = os.pathsep.join([str(programs), os.environ["PATH"]])
    blocks = re.findall(r"```(sh|python)\n(.*?)```", section, re.DOTALL)
    return "".join(Project(folder).run(*interpreters[language], text, PATH=path).output for language, text in blocks)


def photo_of(color, seed):
    pixels = np.random.default_rng(seed).integers(0, 140, (40, 56, 3), np.uint8)
    pixels[..., 2 - COLORS.index(color)] += 110
    return Image.fromarray(pixels)


def write_photos(folder):
    for color in COLORS:
        (folder / color).mkdir(parents=True)
        for seed in range(12):
            photo_of(color, seed).save(folder / color / f"{seed}.jpg")
