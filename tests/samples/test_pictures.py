import numpy as np
import pytest
from PIL import Image

from litepick.config.samples import SampleSettings
from litepick.core.errors import SampleError
from litepick.samples import folders
from litepick.samples.reading import sample_shapes
from tests.support.graphs import Net
from tests.support.samples import prepare, spec

GREY = np.array([[0, 51, 102], [153, 204, 255]], np.uint8)
RGB = spec([1, 2, 3, 3])
DOT = spec([1, 1, 1, 1], "uint8")
ORIENTATION = 0x0112


def save(path, pixels=GREY, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)).save(path, **options)
    return path.parent


def class_folders(tmp_path, names):
    """One picture in each, as bright as its place in `names`."""
    for place, name in enumerate(names):
        save(tmp_path / "set" / name / "a.png", np.full((2, 2), place, np.uint8))
    return tmp_path / "set"


def rotated():
    exif = Image.Exif()
    exif[ORIENTATION] = 6
    return np.rot90(GREY), {"exif": exif}


FORMS = {
    "grey.png": (GREY, {}),
    "rgb.BMP": (np.dstack([GREY] * 3), {}),
    "rgba.png": (np.dstack([GREY] * 3 + [np.full_like(GREY, 255)]), {}),
    "palette.gif": (Image.fromarray(GREY).convert("RGB").quantize(6), {}),
    "cmyk.tif": (Image.fromarray(GREY).convert("CMYK"), {}),
    "16 bits.png": (GREY.astype(np.uint16) * 257, {}),
    "rotated é.png": rotated(),
    "really a png.jpg": (GREY, {"format": "PNG"}),
}


@pytest.mark.parametrize("name", FORMS)
def test_pictures_as_people_save_them_give_the_same_pixels(tmp_path, name):
    folder = save(tmp_path / "set" / name, FORMS[name][0], **FORMS[name][1])
    found = prepare(tmp_path, folder, RGB, range=[-1, 1])
    np.testing.assert_allclose(found.judging()[0], np.dstack([GREY] * 3) / 127.5 - 1, atol=1e-6)


def test_stray_and_hidden_files_are_ignored_and_a_corrupt_picture_is_named(tmp_path, capsys):
    folder = save(tmp_path / "set" / "good.png")
    save(folder / ".thumbnails" / "small.png")
    for name in ("Thumbs.db", "notes.txt", ".DS_Store", "._good.png"):
        (folder / name).write_text("stray")
    (folder / "loop").symlink_to(folder)
    (folder / "cut.png").write_bytes((folder / "good.png").read_bytes()[:45])
    info = prepare(tmp_path, folder, RGB, range=[0, 1]).info
    assert (info.evaluation_rows, info.labelled, len(info.warnings)) == (1, False, 1)
    assert "Left out 1 " in info.warnings[0] and "cut.png" in capsys.readouterr().err


def test_folder_with_no_usable_picture(tmp_path):
    (tmp_path / "set").mkdir()
    with pytest.raises(SampleError, match="holds no pictures"):
        prepare(tmp_path, tmp_path / "set", DOT)
    (tmp_path / "set" / "phone.heic").write_bytes(b"\0\0\0\x18ftypheic")
    with pytest.raises(SampleError, match=r"phone\.heic \(not a format"):
        prepare(tmp_path, tmp_path / "set", DOT)


@pytest.mark.parametrize("settings", [{}, {"image": {"mean": [0.5]}}])
def test_range_of_a_float_input_is_never_guessed(tmp_path, settings):
    with pytest.raises(SampleError, match=r"Set samples\.range"):
        prepare(tmp_path, save(tmp_path / "set" / "a.png"), RGB, **settings)


def test_model_that_rescales_by_itself_gets_raw_pixels(tmp_path):
    net = Net()
    net.output("out", net.op("MUL", [net.input("image", RGB.shape), net.constant(1 / 255)]))
    assert prepare(tmp_path, save(tmp_path / "set" / "a.png"), RGB, model=net.build()).ranges == {"image": (0, 255)}


def test_range_comes_from_the_metadata(tmp_path, test_data):
    model = (test_data / "models/mobilenet_v1_025_float.tflite").read_bytes()
    found = prepare(tmp_path, test_data / "models/photos", spec([1, 224, 224, 3]), model=model, calibration_rows=200)
    assert found.ranges["image"] == pytest.approx((-1, 1))
    assert (found.info.evaluation_rows, found.info.calibration_rows) == (8, 4)


@pytest.mark.parametrize(
    ("tensor", "settings", "expected"),
    [
        (("uint8", None), {}, GREY),
        (("uint8", (1 / 127.5, 128)), {"range": [0, 255]}, GREY),
        (("int8", (1.0, -128)), {}, GREY.astype(int) - 128),
        (("int8", (1 / 255, -128)), {"range": [0, 1]}, GREY.astype(int) - 128),
        (("int8", (1 / 85, 0)), {"range": [0, 1]}, GREY // 3),
    ],
)
def test_integer_inputs(tmp_path, tensor, settings, expected):
    found = prepare(tmp_path, save(tmp_path / "set" / "a.png"), spec([1, 2, 3], *tensor), **settings)
    assert found.judging()[0].tolist() == expected.tolist()


def test_channels_first_bgr_with_mean_and_deviation(tmp_path):
    folder = save(tmp_path / "set" / "a.png", np.full((4, 4, 3), [255, 51, 0], np.uint8))
    image = {"channels": "BGR", "mean": [0.1, 0.2, 0.5], "std": [0.5]}
    found = prepare(tmp_path, folder, spec([1, 3, 8, 8]), range=[0, 1], image=image)
    np.testing.assert_allclose(found.judging()[0, :, 5, 5], [-0.2, 0, 1], atol=1e-6)


@pytest.mark.parametrize(("resize", "corner", "middle"), [("stretch", 90, 200), ("crop", 200, 200), ("pad", 0, 200)])
def test_ways_to_resize(tmp_path, resize, corner, middle):
    wide = np.repeat(np.array([[90, 200, 200, 90]], np.uint8), 16, axis=1).repeat(16, axis=0)
    found = prepare(
        tmp_path, save(tmp_path / "set" / "a.png", wide), spec([1, 16, 16], "uint8"), image={"resize": resize}
    )
    assert (found.judging()[0, 0, 0], found.judging()[0, 8, 8]) == (corner, middle)


def test_open_size_comes_from_the_pictures_if_they_share_one(tmp_path):
    folder, inputs = str(save(tmp_path / "set" / "a.png")), [spec([-1, -1, -1, 3])]
    assert sample_shapes(folder, SampleSettings(), inputs) == {"image": [1, 2, 3, 3]}
    save(tmp_path / "set" / "b.png", GREY.T)
    with pytest.raises(SampleError, match=r"samples\.image\.size"):
        sample_shapes(folder, SampleSettings(), inputs)
    assert sample_shapes(folder, SampleSettings(image={"size": [5, 6]}), inputs) == {"image": [1, 5, 6, 3]}


@pytest.mark.parametrize(
    ("folders", "class_names", "labels", "warning"),
    [
        (["tabby_cat", "Bee"], ["ant", "bee", "Tabby cat, tabby"], [2, 1], None),
        (["cafe\u0301", "tea"], ["tea", "water", "caf\u00e9"], [2, 0], None),
        (["2", "10", "0"], None, [2, 10, 0], None),
        (["20", "10", "30"], ["30", "20", "10"], [1, 2, 0], None),
        (["cat", "ant", "bee"], None, [2, 0, 1], "alphabetical"),
        (["all/train/cat", "all/val/ant", "all/val/bee/more"], None, [2, 0, 1], "alphabetical"),
        (["monday", "tuesday"], None, None, "not used"),
    ],
)
def test_class_folders_give_the_labels(tmp_path, folders, class_names, labels, warning):
    found = prepare(
        tmp_path, class_folders(tmp_path, folders), DOT, classes=11 if "0" in folders else 3, class_names=class_names
    )
    assert (found.labels if labels is None else [label for _, label in found.labelled()]) == labels
    assert [warning in text for text in found.info.warnings] == ([True] if warning else [])


def test_classes_are_numbered_over_the_whole_set_not_the_rows_kept(tmp_path):
    found = prepare(tmp_path, class_folders(tmp_path, ["a", "b", "c"]), DOT, evaluation_rows=1, seed=2)
    assert (found.class_names, found.labels.item()) == (["a", "b", "c"], found.judging().item())


@pytest.mark.parametrize(("held_out", "rows"), [(["a", "b"], 2), (["a"], 3)])
def test_training_pictures_judge_only_where_the_others_are_not_enough(tmp_path, monkeypatch, held_out, rows):
    monkeypatch.setattr(folders, "_MIN_HELD_OUT_FILES", 1)
    folder = class_folders(tmp_path, [*(f"val/{name}" for name in held_out), "Train/a", "Train/b"])
    assert sorted(prepare(tmp_path, folder, DOT, classes=2).judging().ravel()) == list(range(rows))


def test_misspelt_class_folder(tmp_path):
    with pytest.raises(SampleError, match=r"'catt' is none of .* Did you mean 'cat'"):
        prepare(tmp_path, class_folders(tmp_path, ["ant", "catt"]), DOT, class_names=["ant", "bee", "cat"])
