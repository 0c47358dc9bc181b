"""Class names are checked against the source's answers, wherever they came from."""

import numpy as np
import pytest
from PIL import Image

from litepick.core.errors import ConfigError, SampleError
from litepick.records.rows import Rows
from tests.support.entry_points import entry_folder
from tests.support.graphs import Net
from tests.support.variants import dense_with

ANIMALS = ["ant", "bee", "cat", "dog"]


def softmax_of_input(classes):
    net = Net()
    return net.output("scores", net.op("SOFTMAX", [net.input("x", [1, classes])], beta=1.0))


def inputs_answered(answers, classes=4):
    return np.eye(classes)[answers] * 5 + np.random.default_rng(0).random((len(answers), classes))


def top1(folder):
    return np.mean(
        [row["scores"].argmax() for row in Rows(entry_folder(folder).reference)] == np.load(entry_folder(folder).labels)
    )


@pytest.mark.parametrize(
    ("answers", "names", "score"),
    [
        ([0, 1, 2, 3], "ant bee cat dog", 1),
        ([0, 1, 2, 0], "ant bee cat dog", 0.75),
        ([0, 1, 3, 2], "ant bee dog cat", 1),
        ([1, 2, 3, 0], "dog ant bee cat", 1),
    ],
    ids=["right", "one class missed", "two swapped", "all moved"],
)
def test_a_guessed_order_gives_way_to_the_one_that_fits(prepared, answers, names, score):
    folder, source = prepared(softmax_of_input(4), x=inputs_answered(answers * 15), y=ANIMALS * 15)
    assert (source.main_entry_point.labels, top1(folder)) == (names.split(), pytest.approx(score))
    assert any("alphabetical" in warning for warning in source.main_entry_point.samples.warnings) == (
        source.main_entry_point.labels == ANIMALS
    )


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("order", [str, int], ids=["as Keras sorts them", "by number"])
@pytest.mark.parametrize("pictures", [2, 6])
def test_numbered_folders_get_the_order_of_the_training(prepared, tmp_path, first, order, pictures):
    names = sorted(map(str, range(first, first + 12)), key=order)
    for index, name in enumerate(names):
        (folder := tmp_path / "photos" / name).mkdir(parents=True)
        for number in range(pictures):
            pixels = np.where(np.arange(16) == index, 250 - number, 0).reshape(4, 4)
            Image.fromarray(np.uint8(pixels)).save(folder / f"{number}.png")
    net = Net()
    net.output(
        "scores", net.op("SOFTMAX", [dense_with(net, net.input("x", [1, 4, 4, 1]), 9 * np.eye(12, 16))], beta=1.0)
    )
    folder, source = prepared(net, settings={"samples": str(tmp_path / "photos")}, sampling={"range": [0, 1]})
    assert top1(folder) == 1
    assert source.main_entry_point.labels == (None if (first, order) == (0, int) else names)


@pytest.mark.parametrize("labels", [ANIMALS, [0, 1, 3, 2]], ids=["by name", "by number"])
def test_stated_names_that_the_answers_contradict_are_refused(prepared, tmp_path, labels):
    (tmp_path / "names.txt").write_text("ant\nbee\ndog\ncat\n")
    with pytest.raises(SampleError, match=r"answers class 3 'cat' to most samples of class 2 'dog'.*model\.labels"):
        settings = {"labels": str(tmp_path / "names.txt")}
        prepared(softmax_of_input(4), x=inputs_answered([0, 1, 2, 3] * 6), y=labels * 6, settings=settings)


@pytest.mark.parametrize("seed", range(5))
def test_a_model_that_cannot_tell_two_classes_apart_is_not_refused(prepared, seed):
    answers = np.tile([0, 1, 2, 3], 30)
    confused = np.where(answers < 2, answers, np.random.default_rng(seed).integers(2, 4, 120))
    assert prepared(softmax_of_input(4), x=inputs_answered(confused), y=answers)[1].main_entry_point.samples.labelled


def test_labels_that_fit_no_class_are_not_quoted(prepared):
    addresses = [f"person{number}@example.org" for number in range(40)]
    _, source = prepared(softmax_of_input(4), x=inputs_answered([0, 1, 2, 3] * 10), y=addresses)
    assert "40 different labels" in source.main_entry_point.samples.warnings[0]
    assert "example.org" not in source.model_dump_json()


def test_a_role_is_stored_and_can_be_declared_for_an_output_that_exists(prepared):
    x = inputs_answered([0, 1, 2, 3] * 10)
    assert prepared(softmax_of_input(4), x=x)[1].main_entry_point.outputs[0].role == "classes"
    declared = prepared(softmax_of_input(4), x=x, settings={"outputs": {"scores": "regression"}})[1].main_entry_point
    assert (declared.outputs[0].role, declared.roles.names("scores")) == ("regression", ["regression"])
    with pytest.raises(ConfigError, match=r"model\.outputs names 'score'.*Did you mean 'scores'"):
        prepared(softmax_of_input(4), x=x, settings={"outputs": {"score": "classes"}})


@pytest.mark.parametrize(
    ("texts", "follow", "named", "are_labels"),
    [
        (ANIMALS, True, False, True),
        (ANIMALS, False, False, False),
        (ANIMALS, False, True, True),
        ([f"{name}@example.org" for name in ANIMALS], False, False, False),
        ([f"{name}@example.org" for name in ANIMALS], True, False, False),
    ],
    ids=["classes", "wearers", "named as the labels", "addresses", "an address for each class"],
)
def test_a_column_of_text_names_the_classes_only_if_the_answers_follow_it(
    prepared, tmp_path, texts, follow, named, are_labels
):
    answers = np.arange(400) % 4
    column = np.array(texts)[(answers + 1) % 4 if follow else np.arange(400) // 100]
    lines = (",".join([text, *map(str, row)]) for text, row in zip(column, inputs_answered(answers), strict=True))
    (table := tmp_path / "table.csv").write_text("\n".join(["who,a,b,c,d", *lines]))
    folder, source = prepared(
        softmax_of_input(4), settings={"samples": str(table)}, sampling={"label": "who"} if named else {}
    )
    assert source.main_entry_point.samples.labelled == entry_folder(folder).labels.exists() == are_labels
    assert source.main_entry_point.roles.names("scores") == ["classes"]
    assert (b"dog" in folder.model.read_bytes()) == ("dog" in source.model_dump_json()) == are_labels
