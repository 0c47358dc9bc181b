"""Pictures with transparency or more than 8 bits, through the samples' reader and through the Python loader."""

import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from litepick.bundle.loaders.python.pictures import _picture_values
from litepick.core.errors import SampleError
from tests.support.samples import prepare, spec

GREY = np.array([[0, 51, 102, 255], [153, 204, 255, 0]], np.uint8)
ZEROS = np.zeros_like(GREY)
IMAGE = {"height": 2, "width": 4, "layout": "nhwc", "resize": "stretch", "range": [0, 255], "mean": None, "std": None}


def saving(pixels, mode=None, **options):
    picture = Image.fromarray(pixels)
    return lambda file: (picture.convert(mode) if mode else picture).save(file, **options)


def levels(bits):
    return np.round(GREY / 255 * (2**bits - 1)).astype(np.uint16)


def packed_tiff(bits):
    """Pillow writes no depth between 8 and 16 bits."""
    pixels = int("".join(f"{value:0{bits}b}" for value in levels(bits).ravel()), 2).to_bytes(bits)
    tags = {256: 4, 257: 2, 258: bits, 259: 1, 262: 1, 273: 8, 277: 1, 278: 2, 279: len(pixels)}
    entries = b"".join(struct.pack("<HHII", tag, 3, 1, value) for tag, value in tags.items())
    content = b"II*\0" + struct.pack("<I", 8 + len(pixels)) + pixels + struct.pack("<H", len(tags)) + entries + bytes(4)
    return lambda file: file.write_bytes(content)


def deep_colour_png(*channels):
    """Pillow writes no colours of 16 bits."""
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in np.dstack(channels))
    header = struct.pack(">IIBBBBB", 4, 2, 16, {2: 4, 3: 2, 4: 6}[len(channels)], 0, 0, 0)
    chunks = [b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND"]
    body = b"".join(struct.pack(">I", len(one) - 4) + one + struct.pack(">I", zlib.crc32(one)) for one in chunks)
    return lambda file: file.write_bytes(b"\x89PNG\r\n\x1a\n" + body)


def black_palette(file):
    picture = Image.frombytes("P", (4, 2), (GREY // 51).tobytes())
    picture.putpalette(bytes(18))
    picture.save(file, transparency=bytes(range(255, -1, -51)))


KEYED = np.where(GREY == 255, 7, GREY).astype(np.uint8)
SHOWN_AS_GREY = {
    "black ink.png": saving(np.dstack([ZEROS] * 3 + [255 - GREY])),
    "black ink.webp": saving(np.dstack([ZEROS] * 3 + [255 - GREY]), lossless=True),
    "black ink.tif": saving(np.dstack([ZEROS] * 3 + [255 - GREY])),
    "grey with alpha.png": saving(np.dstack([ZEROS, 255 - GREY])),
    "white ink.png": saving(np.dstack([ZEROS + 255] * 3 + [GREY])),
    "palette with alpha.png": black_palette,
    "grey with a key.png": saving(KEYED, transparency=7),
    "colour with a key.png": saving(KEYED, "RGB", transparency=(7, 7, 7)),
    "palette with a key.gif": saving(KEYED, "P", transparency=7, optimize=False),
    "16 bits with a key.png": saving(KEYED.astype(np.uint16) * 257, transparency=7 * 257),
    "black ink in 16 bits.png": deep_colour_png(ZEROS, 65535 - levels(16)),
    "colour in 16 bits.png": deep_colour_png(*[levels(16)] * 3),
    "12 bits.tif": packed_tiff(12),
    "10 bits with a stated maximum.tif": saving(levels(10), tiffinfo={281: 1023}),
    "14 bits with a stated maximum.tif": saving(levels(14), tiffinfo={281: 16383}),
    "16 bits.tif": saving(levels(16)),
    "16 bits, high byte first.tif": saving(levels(16).astype(">u2")),
    "16 bits, where zero is white.tif": saving(65535 - levels(16), tiffinfo={262: 0}),
    "10 bits.pgm": lambda file: file.write_bytes(b"P5 4 2 1023\n" + levels(10).astype(">u2").tobytes()),
    "floats.tif": saving(np.float32(GREY / 255)),
    "cmyk.tif": saving(GREY, "CMYK"),
}
OF_UNKNOWN_WHITE = {
    "10 bits in 16.tif": saving(levels(10)),
    "12 bits in 16.tif": saving(levels(12)),
    "14 bits in 16.png": saving(levels(14)),
    "12 bits of colour in 16.png": deep_colour_png(*[levels(12)] * 3),
    "12 bits in 32.tif": saving(levels(12).astype(np.int32)),
    "negative.tif": saving(levels(16).astype(np.int32) - 30000),
    "floats to 255.tif": saving(np.float32(GREY)),
    "not numbers.tif": saving(np.float32(GREY * np.nan)),
}


def written(tmp_path, name, write):
    (tmp_path / "set").mkdir()
    write(tmp_path / "set" / name)
    return tmp_path / "set" / name


@pytest.mark.parametrize("name", SHOWN_AS_GREY)
@pytest.mark.parametrize(("channels", "count"), [("grey", 1), ("rgb", 3)])
def test_a_picture_is_read_as_a_viewer_shows_it(tmp_path, name, channels, count):
    file = written(tmp_path, name, SHOWN_AS_GREY[name])
    expected = np.dstack([GREY] * count).tolist()
    assert prepare(tmp_path, file.parent, spec([1, 2, 4, count], "uint8")).judging()[0].tolist() == expected
    with Image.open(file) as picture:
        assert _picture_values(picture, IMAGE | {"channels": channels}).tolist() == expected


@pytest.mark.parametrize("name", OF_UNKNOWN_WHITE)
@pytest.mark.parametrize("shape", [[1, 2, 4, 1], [1, 2, 4, 3]])
def test_a_picture_whose_white_level_is_unknown_gets_a_message(tmp_path, name, shape):
    file = written(tmp_path, name, OF_UNKNOWN_WHITE[name])
    with pytest.raises(SampleError, match="white level is unknown"):
        prepare(tmp_path, file.parent, spec(shape, "uint8"))
    with Image.open(file) as picture, pytest.raises(ValueError, match="white level is unknown"):
        _picture_values(picture, IMAGE | {"channels": "rgb"})


@pytest.mark.parametrize("bits", [10, 14])
def test_a_depth_that_pillow_cannot_read_gets_a_message(tmp_path, bits):
    with pytest.raises(SampleError, match=r"a\.tif \(not a format that litepick reads"):
        prepare(tmp_path, written(tmp_path, "a.tif", packed_tiff(bits)).parent, spec([1, 2, 4], "uint8"))


def odd_profile():
    """An ICC profile for CMYK in which cyan alone is a middle grey, and all other inks are black."""
    ramp, corners = bytes(range(256)), bytes([255, 128, 128, *[0, 128, 128] * 7, 128, 128, 128, *[0, 128, 128] * 7])
    identity = struct.pack(">9i", *(65536 * np.eye(3, dtype=int).ravel()))
    table = b"mft1" + bytes(4) + bytes([4, 3, 2, 0]) + identity + ramp * 4 + corners + ramp * 3
    header = struct.pack(
        ">I4xI12s12x4s28x3i48x", 144 + len(table), 0x2100000, b"prtrCMYKLab ", b"acsp", 63190, 65536, 54061
    )
    return header + struct.pack(">I4sII", 1, b"A2B0", 144, len(table)) + table


@pytest.mark.parametrize(
    ("profile", "level"), [(odd_profile(), 119), (b"damaged", [0, 255, 255])], ids=["sound", "damaged"]
)
def test_cmyk_follows_its_profile(tmp_path, profile, level):
    cyan = Image.new("CMYK", (4, 2), (255, 0, 0, 0))
    file = written(tmp_path, "a.tif", lambda file: cyan.save(file, icc_profile=profile))
    read = prepare(tmp_path, file.parent, spec([1, 2, 4, 3], "uint8")).judging()[0]
    np.testing.assert_allclose(read[0, 0], level, atol=2)
    with Image.open(file) as picture:
        assert _picture_values(picture, IMAGE | {"channels": "rgb"}).tolist() == read.tolist()


def test_a_model_that_takes_alpha_gets_it(tmp_path):
    file = written(tmp_path, "a.png", SHOWN_AS_GREY["palette with alpha.png"])
    expected = np.dstack([ZEROS] * 3 + [255 - GREY]).tolist()
    assert prepare(tmp_path, file.parent, spec([1, 2, 4, 4], "uint8")).judging()[0].tolist() == expected
    with Image.open(file) as picture:
        assert _picture_values(picture, IMAGE | {"channels": "rgba"}).tolist() == expected
