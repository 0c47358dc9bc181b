import pytest

from litepick.core.errors import SampleError
from litepick.samples import yields
from litepick.samples.reading import watched_path
from tests.support.samples import prepare, spec

PAIR = spec([1, 2])
CLEAN = [([0, 1], 0), ([2, 3], 1), ([4, 5], 2)]


def defined(tmp_path, body):
    file = tmp_path / "my_samples.py"
    file.write_text(f"import numpy as np\nx, y = np.arange(6.0).reshape(3, 2), np.arange(3)\ndef load():\n    {body}\n")
    return f"{file}:load"


@pytest.mark.parametrize(
    "body",
    [
        "yield from zip(x, y)",
        "return [(row.tolist(), int(label)) for row, label in zip(x, y)]",
        "yield from (({'image': row[None]}, np.eye(3)[label]) for row, label in zip(x, y))",
        "yield from ({'x': row, 'y': label} for row, label in zip(x, y))",
        "yield from (([row[None]], label) for row, label in zip(x, y))",
        "yield x[:2], y[:2]; yield x[2:], y[2:]",
    ],
)
def test_samples_pairs_dicts_and_batches(tmp_path, body):
    assert prepare(tmp_path, defined(tmp_path, body), PAIR).labelled() == CLEAN


def test_what_a_tokenizer_gives_feeds_int32_inputs(tmp_path):
    tokens = "{'input_ids': np.int64([[101, n, 0]]), 'attention_mask': [[1, 1, 0]], 'token_type_ids': [[0, 0, 0]]}"
    origin = defined(tmp_path, f"import collections; return (collections.UserDict({tokens}) for n in (7, 8))")
    found = prepare(tmp_path, origin, *(spec([1, 3], "int32", name=name) for name in ("input_ids", "attention_mask")))
    assert sorted(found.judging("input_ids").tolist()) == [[101, 7, 0], [101, 8, 0]]
    assert (found.judging("attention_mask").dtype, found.info.warnings) == ("int32", [])


def test_whole_tensor_is_kept_together(tmp_path):
    assert prepare(tmp_path, defined(tmp_path, "yield x"), spec([3, 2])).judging().tolist() == [[0, 1], [2, 3], [4, 5]]


def test_its_file_is_watched(tmp_path):
    assert watched_path(defined(tmp_path, "pass")) == tmp_path / "my_samples.py"


def test_endless_function_is_cut_short(tmp_path, monkeypatch):
    monkeypatch.setattr(yields, "MAX_SAMPLES", 50)
    info = prepare(tmp_path, defined(tmp_path, "while True: yield np.random.random(2)"), PAIR, evaluation_rows=10).info
    assert info.evaluation_rows == 10
    assert "first 50" in info.warnings[0]


@pytest.mark.parametrize(
    ("body", "inputs", "message"),
    [
        ("yield 1 / 0", [PAIR], "ZeroDivisionError"),
        ("return []", [PAIR], "yields no samples"),
        ("yield x[0]; yield x[0, :1]", [PAIR], r"Item 1 .* shape \[1\]"),
        ("yield x[0], 1; yield x[1]", [PAIR], "Only some samples"),
        ("yield [x[0], x[1]]", [PAIR, spec([1, 2], name="other")], "dicts with the keys 'image', 'other'"),
    ],
)
def test_faults_name_the_function(tmp_path, body, inputs, message):
    with pytest.raises(SampleError, match=message):
        prepare(tmp_path, defined(tmp_path, body), *inputs)
