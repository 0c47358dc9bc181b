"""Folders of pictures with COCO annotations, as people keep them."""

import numpy as np
import pytest
from PIL import ExifTags, Image

from litepick.config.samples import SampleSettings
from litepick.core.errors import SampleError
from litepick.project.inputs import Inputs, is_same_input
from litepick.records.boxes import objects_in
from litepick.records.card import ModelCard
from litepick.records.detector import Detector
from litepick.records.source import TensorSpec
from litepick.samples.annotation_files import annotation_files, annotations_beside
from litepick.samples.pictures import picture_sizes
from litepick.samples.reading import open_samples
from tests.support.detectors import COLOURS, HEIGHT, WIDTH, photo_of_squares, write_json, write_photos

INPUTS = [TensorSpec(name="x", shape=[1, HEIGHT, WIDTH, 3], dtype="float32")]


def opened(folder, labels=COLOURS, image=None, **detector):
    card = ModelCard(labels=labels, detector=Detector(boxes="b", classes="c", scores="s", **detector))
    return open_samples(str(folder), SampleSettings(image=image or {}), INPUTS, card)


def assert_boxes_lie_on_the_squares(samples, count):
    """Checks against the pixels that the model gets."""
    read = list(samples.read(range(samples.count())))
    assert len(read) == count
    for sample in read:
        labelled = np.zeros((HEIGHT, WIDTH, 3), bool)
        for box, colour, _ in objects_in(sample.label):
            top, left, bottom, right = np.round(box * [HEIGHT, WIDTH, HEIGHT, WIDTH]).astype(int)
            labelled[top:bottom, left:right, colour] = True
        shown = sample.inputs["x"] > 120
        assert (labelled & shown).sum() >= 0.9 * (labelled | shown).sum()


@pytest.mark.parametrize(
    ("given", "pictures", "annotations"),
    [
        ("photos", "photos", "photos/labels.json"),
        ("photos", "photos", "photos.json"),
        ("set", "set/images", "set/annotations/instances_default.json"),
        ("set/images", "set/images", "set/annotations/instances_default.json"),
        ("coco/val2017", "coco/val2017", "coco/annotations/instances_val2017.json"),
        ("coco/images/val", "coco/images/val", "coco/annotations/instances_val.json"),
        ("export", "export/valid", "export/valid/_annotations.coco.json"),
    ],
)
def test_annotations_are_found_where_people_keep_them(tmp_path, given, pictures, annotations):
    write_json(tmp_path / annotations, write_photos(tmp_path / pictures, 3))
    write_json((tmp_path / annotations).with_name("notes.json"), {"images": 3})
    samples = opened(tmp_path / given)
    assert_boxes_lie_on_the_squares(samples, 3)
    assert samples.warnings == ()
    assert annotations_beside(tmp_path / given) == [tmp_path / annotations] * (not annotations.startswith(f"{given}/"))


def test_of_the_files_that_coco_publishes_only_this_split_counts(tmp_path):
    coco = write_photos(tmp_path / "val2017", 1)
    for name in ("instances_val2017", "instances_train2017", "person_keypoints_val2017"):
        write_json(tmp_path / f"annotations/{name}.json", coco)
    assert [file.stem for file in annotation_files(tmp_path)] == ["instances_val2017"]


def test_splits_may_have_pictures_of_the_same_name(tmp_path):
    for split, size in (("train", (192, 128)), ("valid", (200, 100))):
        write_json(tmp_path / split / "_annotations.coco.json", write_photos(tmp_path / split, 2, size=size))
    assert_boxes_lie_on_the_squares(opened(tmp_path), 4)


@pytest.mark.parametrize("image", [{"resize": "pad"}, {"resize": "crop"}, {"resize": "crop", "crop_fraction": 0.8}])
@pytest.mark.parametrize("size", [(250, 101), (131, 190)])
def test_boxes_follow_the_resizing(tmp_path, image, size):
    write_json(tmp_path / "coco.json", write_photos(tmp_path, 4, size=size, side=42))
    samples = opened(tmp_path, image=image)
    for sample in samples.read(range(4)):
        for colour in range(3):
            boxes = objects_in(sample.label)["box"][objects_in(sample.label)["class"] == colour]
            area = ((boxes[:, 2:] - boxes[:, :2]) * [HEIGHT, WIDTH]).prod(axis=1)
            shown = sample.inputs["x"][..., colour] / 248
            assert shown.sum() == pytest.approx(area.sum(), rel=0.06, abs=40)
            if len(boxes) == 1 and area > 60:
                centre = (np.argwhere(shown > 0.5).mean(axis=0) + 0.5) / [HEIGHT, WIDTH]
                np.testing.assert_allclose(centre, (boxes[0, :2] + boxes[0, 2:]) / 2, atol=0.01)


def test_an_object_that_a_crop_mostly_removes_is_not_expected(tmp_path):
    coco = write_photos(tmp_path, 1, size=(384, 128))  # the crop keeps 96 to 288
    boxes = [0, 0, 40, 40], [60, 0, 40, 40], [90, 0, 40, 40]
    coco["annotations"] = [{"image_id": 0, "category_id": 7, "bbox": box} for box in boxes]
    write_json(tmp_path / "coco.json", coco)
    assert opened(tmp_path, image={"resize": "crop"}).first().label["crowd"].tolist() == [True, False]


STORING = {
    2: "FLIP_LEFT_RIGHT",
    3: "ROTATE_180",
    4: "FLIP_TOP_BOTTOM",
    5: "TRANSPOSE",
    6: "ROTATE_90",
    7: "TRANSVERSE",
    8: "ROTATE_270",
}


@pytest.mark.parametrize("drawn_on", ["the upright picture", "the stored pixels"])
@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_boxes_follow_the_exif_orientation(tmp_path, drawn_on, suffix):
    coco = {**write_photos(tmp_path, 0), "annotations": []}
    for orientation, step in STORING.items():
        upright, objects = photo_of_squares(orientation)
        stored, exif = upright.transpose(Image.Transpose[step]), Image.Exif()
        exif[ExifTags.Base.Orientation] = orientation
        name = f"{orientation}.{suffix}"
        stored.save(tmp_path / name, exif=exif)
        width, height = upright.size if drawn_on == "the upright picture" else stored.size
        coco["images"].append({"id": orientation, "file_name": name, "width": width, "height": height})
        for colour, (left, top, side, _) in objects:
            mask = Image.new("L", upright.size)
            mask.paste(255, (left, top, left + side, top + side))
            box = (mask if drawn_on == "the upright picture" else mask.transpose(Image.Transpose[step])).getbbox()
            category = coco["categories"][colour]["id"]
            coco["annotations"].append(
                {"image_id": orientation, "category_id": category, "bbox": [*box[:2], side, side]}
            )
    write_json(tmp_path / "coco.json", coco)
    assert_boxes_lie_on_the_squares(opened(tmp_path), 7)
    assert set(picture_sizes(tmp_path)) == {(128, 192)}


def test_a_file_as_people_save_it_reads_as_a_clean_one(tmp_path):
    coco = write_photos(tmp_path, 3)
    for entry in coco["images"]:
        entry.update(id=str(entry["id"]), file_name="C:\\Data\\" + entry["file_name"].upper(), width="192")
    for entry in coco["annotations"]:
        entry.update(bbox=list(map(str, entry["bbox"])), iscrowd=False)
    for entry in coco["categories"]:
        entry["name"] = f" {entry['name'].title()}"
    coco["categories"].append({"id": 99, "name": "never used"})
    write_json(tmp_path / "Export.JSON", coco, "utf-16")
    assert_boxes_lie_on_the_squares(opened(tmp_path), 3)


def test_empty_pictures_and_crowds_are_kept_and_unlisted_pictures_are_not(tmp_path):
    coco = write_photos(tmp_path, 4)
    coco["images"][3]["file_name"] = "private_elsewhere.png"
    coco["annotations"] = [{**coco["annotations"][0], "iscrowd": 1}]
    write_json(tmp_path / "coco.json", coco)
    samples = opened(tmp_path)
    assert [objects_in(sample.label)["crowd"].tolist() for sample in samples.read(range(3))] == [[True], [], []]
    assert (samples.count(), len(samples.warnings), "private" in str(samples.warnings)) == (3, 2, False)


def test_the_label_offset_is_taken_off(tmp_path):
    write_json(tmp_path / "coco.json", write_photos(tmp_path, 3))
    assert_boxes_lie_on_the_squares(opened(tmp_path, ["background", *COLOURS], label_offset=1), 3)


@pytest.mark.parametrize(
    ("class_count", "names"),
    [(3, "green blue red"), (7, "??? green ??? ??? blue ??? red"), (8, "??? ??? green ??? ??? blue ??? red")],
)
def test_without_class_names_the_ids_give_the_order(tmp_path, class_count, names):
    coco = write_photos(tmp_path, 1)
    parent = {"id": 0, "name": "squares", "supercategory": "none"}
    coco["categories"] = [parent, *({**entry, "supercategory": "squares"} for entry in coco["categories"])]
    write_json(tmp_path / "coco.json", coco)
    samples = opened(tmp_path, None, class_count=class_count)
    assert samples.stacked_labels([samples.first().label]).class_names == names.split()
    with pytest.raises(SampleError, match="3 categories for the model's 5 classes"):
        opened(tmp_path, None, class_count=5)


@pytest.mark.parametrize(
    ("part", "change", "message"),
    [
        ("images", {"file_name": "other.jpg"}, "are for other pictures, such as 'other.jpg'"),
        ("images", {"width": 640}, r"\(640, 128\), but .* has \(192, 128\)"),
        ("annotations", {"bbox": [150, 60, 182, 92]}, "does not lie inside"),
        ("annotations", {"bbox": [50, 60, -20, 10]}, "does not lie inside"),
        ("annotations", {"bbox": [0.1, 0.2, 0.3, 0.3]}, "all between 0 and 1"),
        ("annotations", {"bbox": []}, "not four numbers"),
        ("annotations", {"bbox": None}, "malformed"),
        ("annotations", {"image_id": 9}, "names the image 9"),
        ("annotations", {"category_id": 9}, "names the category 9"),
        ("categories", {"name": "gren"}, "'gren' in .* is none of the model's classes"),
        ("categories", {"id": 7}, "the same id"),
    ],
)
def test_wrong_annotations_are_refused(tmp_path, part, change, message):
    coco = write_photos(tmp_path, 1)
    write_json(tmp_path / "coco.json", {**coco, part: [{**entry, **change} for entry in coco[part]]})
    with pytest.raises(SampleError, match=message):
        opened(tmp_path)


@pytest.mark.parametrize("kept_bytes", [0, 200])
def test_a_file_that_was_cut_short_is_not_passed_over(tmp_path, kept_bytes):
    file = tmp_path / "annotations.json"
    write_json(file, write_photos(tmp_path, 3))
    file.write_bytes(file.read_bytes()[:kept_bytes])
    with pytest.raises(SampleError, match="not valid JSON"):
        opened(tmp_path)


def test_init_copies_the_annotations_that_lie_beside_the_folder(tmp_path):
    write_json(tmp_path / "data/photos.json", write_photos(tmp_path / "data/photos", 2))
    for _ in range(2):
        inputs = Inputs(tmp_path / "project", None)
        placed = inputs.place_samples(str(tmp_path / "data/photos"))
        inputs.copy()
    assert_boxes_lie_on_the_squares(opened(tmp_path / "project" / placed), 2)
    assert is_same_input(str(tmp_path / "data/photos"), placed, tmp_path / "project")
