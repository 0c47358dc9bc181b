import numpy as np
import pytest

from litepick.core.errors import ConfigError
from litepick.prepare.labels import labels_that_fit, read_labels
from litepick.samples.labels import encode_labels
from tests.support.samples import spec


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("labels.txt", "0 sea lion\n1 ant\n", ["sea lion", "ant"]),
        ("labels.txt", "1:ant\r\n0:sea lion\r\n", ["sea lion", "ant"]),
        ("labels.txt", "0 stars\n1 star\n2 stars", ["0 stars", "1 star", "2 stars"]),
        ("labels.txt", "1 euro\n2 euros", ["1 euro", "2 euros"]),
        ("labels.txt", "move 2\nstop 0\nturn left 1", ["stop", "turn left", "move"]),
        ("labels.txt", "digit 0\ndigit 1", ["digit 0", "digit 1"]),
        ("labels.txt", "sea\xa0lion\nant", ["sea lion", "ant"]),
        ("labels.txt", "1 stop\n2 go", ["stop", "go"]),
        ("labels.txt", "0;stop\n1;go", ["stop", "go"]),
        ("labels.txt", "0. stop\n1) go", ["stop", "go"]),
        ("labels.txt", "\"stop\",\n'go'", ["stop", "go"]),
        ("labels.csv", 'class_id,name\n0,"stop, now"\n1,go', ["stop, now", "go"]),
        ("labels.txt", "{0: 'stop',\n 1: 'go'}", ["stop", "go"]),
        ("labels.txt", '["stop", "go"]', ["stop", "go"]),
        ("labels.txt", "0 ant\n1 bee\n3 cow", ["ant", "bee", "", "cow"]),
        ("labels.txt", "0\n1", ["0", "1"]),
        ("labels.json", '[\n"sea lion",\n"ant"\n]', ["sea lion", "ant"]),
        ("labels.json", '{"ant": 1, "sea lion": 0}', ["sea lion", "ant"]),
        ("labels.JSON", '{"1": "ant", "0": "sea lion"}', ["sea lion", "ant"]),
    ],
)
def test_class_names_as_people_save_them(tmp_path, name, text, expected):
    (tmp_path / name).write_text(text)
    assert read_labels(tmp_path / name) == expected


def test_a_file_with_nul_bytes_is_refused(tmp_path):
    (tmp_path / "labels.txt").write_text("stop\ngo", encoding="utf-16-le")  # this codec writes no byte-order mark
    with pytest.raises(ConfigError, match="is not text"):
        read_labels(tmp_path / "labels.txt")


@pytest.mark.parametrize("text", ["[", "[]", "[1, 2]", '{"ant": 1, "bee": 2}', '{"0": ["n01", "ant"]}'])
def test_other_json_is_refused(tmp_path, text):
    (tmp_path / "labels.json").write_text(text)
    with pytest.raises(ConfigError, match="not a JSON list of names"):
        read_labels(tmp_path / "labels.json")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 ant\n2 bee\n4 cow", "start at 1 and have gaps"),
        ("ant 3\nbee 0\ncow\ndog 2", "'cow' has none"),
        ("0 ant\n1 bee\n1 cow\n2 dog", "two have the same one"),
    ],
)
def test_numbers_that_leave_the_order_unclear_are_refused(tmp_path, text, message):
    (tmp_path / "labels.txt").write_text(text)
    with pytest.raises(ConfigError, match=message):
        read_labels(tmp_path / "labels.txt")


@pytest.mark.parametrize(
    ("names", "shapes", "published", "warned"),
    [
        ("a b c d", [[1, 4]], "a b c d", False),
        ("a b c d e", [[1, 4]], None, True),
        ("a,b,c,d", [[1, 4]], None, True),
        ("Label a b c d", [[1, 4]], "a b c d", False),
        ("a b c", [[1, 9, 9, 4]], None, True),
        ("a b c", [[1, 4], [1, 64]], None, True),
        ("a b", [[1, 1]], "a b", False),
        ("a b c", [[1, 7, 100]], "a b c", True),
        ("a b c", [[1, 10, 4], [1, 10], [1, 10], [1]], "a b c", False),
    ],
)
def test_names_that_would_be_shifted_are_not_published(names, shapes, published, warned):
    found, warnings = labels_that_fit(names.split(), [spec(shape) for shape in shapes])
    assert (found, bool(warnings)) == (published and published.split(), warned)


def test_samples_may_carry_the_numbers_too():
    found = encode_labels([np.array("1 ant"), np.array("0_bee")], set(), ["bee", "ant"], {2})
    assert (found.values.tolist(), found.warning) == ([1, 0], None)


def test_a_list_that_matches_no_label_is_pointed_out():
    found = encode_labels([np.array("ant"), np.array("bee")], set(), ["fourmi", "abeille"], {2})
    assert "No label is among the model's classes (fourmi, abeille)" in found.warning
