import io
import tracemalloc
import zipfile

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from litepick.config.samples import SampleSettings
from litepick.core.errors import SampleError
from litepick.samples.reading import sample_shapes, watched_path
from tests.support.samples import prepare, spec

X = np.arange(6 * 4 * 2, dtype=np.float32).reshape(6, 4, 2, 1)
Y = np.array([0, 0, 1, 1, 2, 2])
IMAGE = spec([1, 4, 2, 1])
CLEAN = list(zip(X.reshape(6, -1).tolist(), Y.tolist(), strict=True))


def saved(tmp_path, save=np.savez, **arrays):
    save(tmp_path / "my sämples.npz", **arrays)
    return tmp_path / "my sämples.npz"


@pytest.mark.parametrize(
    "arrays",
    [
        {"image": X, "y": Y},
        {"X": X.astype(np.float64), "Labels": Y.astype(np.float32)},
        {"x": X[..., 0].astype(np.uint8), "y": np.eye(3)[Y]},
        {"x": X[:, np.newaxis], "y": Y[:, np.newaxis]},
        {"x": X.reshape(6, 8).astype(">f4"), "y": Y.astype(str)},
        {"x": np.asfortranarray(X), "y": np.asfortranarray(np.eye(3, dtype=bool)[Y])},
        {"pictures": X, "target": np.eye(3)[Y] * 0.9 + 0.1 / 3},
        {"x": X, "y": np.array(["ant", "bee", "cat"])[Y]},
        {"x": X, "y": np.array([b"ant", b"bee", b"cat"])[Y]},
        {"x": X, "y": Y + 1},
        {"x_train": X + 1, "y_train": Y[::-1], "x_test": X, "y_test": Y},
        {"x": X, "y": Y, "notes": np.array([{"never": "loaded"}])},
    ],
    ids=lambda arrays: " ".join(f"{name}:{array.dtype}{array.shape}" for name, array in arrays.items()),
)
@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_arrays_as_people_save_them_give_the_same_rows(tmp_path, arrays, save):
    found = prepare(tmp_path, saved(tmp_path, save, **arrays), IMAGE)
    assert found.labelled() == CLEAN
    assert (found.evaluation[0]["image"].shape, found.judging().dtype) == ((1, 4, 2, 1), np.float32)
    assert found.ranges == {"image": (0, 47)}


def test_npy_file_feeds_a_lone_input(tmp_path):
    np.save(tmp_path / "x.npy", X)
    found = prepare(tmp_path, tmp_path / "x.npy", IMAGE)
    assert sorted(found.judging().tolist()) == X.tolist()
    assert not found.info.labelled


def test_inputs_are_matched_by_name_and_stay_paired(tmp_path):
    path = saved(tmp_path, gains=np.arange(9.0), pixels=np.arange(9.0) + 100)
    found = prepare(tmp_path, path, spec([1, 1], name="pixels"), spec([1, 1], name="gains"), calibration_rows=3)
    assert (found.judging("pixels") - found.judging("gains") == 100).all()
    assert (found.calibrating("pixels") - found.calibrating("gains") == 100).all()


def test_unnamed_second_array_is_not_taken_for_labels_until_named(tmp_path, capsys):
    path = saved(tmp_path, arr_0=X, arr_1=Y)
    assert "did not use 1 of" in prepare(tmp_path, path, IMAGE).info.warnings[0]
    assert "'arr_1'" in capsys.readouterr().err
    assert prepare(tmp_path, path, IMAGE, label="arr_1").labelled() == CLEAN


def test_fixed_batch_stacks_samples_with_their_labels(tmp_path):
    found = prepare(tmp_path, saved(tmp_path, x=np.arange(11), y=np.arange(11) % 3), spec([4, 1]), calibration_rows=5)
    assert (found.info.evaluation_rows, found.info.calibration_rows, found.labels.shape) == (1, 1, (1, 4))
    assert (found.judging().ravel() % 3 == found.labels.ravel()).all()
    assert not set(found.judging().ravel()) & set(found.calibrating().ravel())


@pytest.mark.parametrize(
    ("tensor", "given_values", "stored"),
    [
        (("uint8", (1 / 128, 128)), np.array([-1.0, 0.5]), [0, 192]),
        (("uint8", (1 / 128, 128)), np.array([0, 192], np.uint8), [0, 192]),
        (("uint8", (1 / 128, 128)), np.array([0.0, 192.0]), [0, 192]),
        (("int8", (1.0, -128)), np.array([0, 255], np.uint8), [-128, 127]),
        (("int8", (1.0, -128)), np.array([-128, 5], np.int8), [-128, 5]),
        (("int32", None), np.array([3.0, 70000.0]), [3, 70000]),
        (("bool", None), np.array([0, 1]), [False, True]),
    ],
)
def test_integer_inputs_take_real_or_stored_values(tmp_path, tensor, given_values, stored):
    found = prepare(tmp_path, saved(tmp_path, x=given_values[np.newaxis]), spec([1, 2], *tensor))
    assert (found.judging().dtype, found.judging().tolist()) == (tensor[0], [stored])


@pytest.mark.parametrize(
    ("arrays", "inputs", "message"),
    [
        ({"x": np.where(X == 20, np.nan, X)}, [IMAGE], r"Sample 2 of .* NaN"),
        ({"x": X.astype(np.float64) * 1e300}, [IMAGE], "beyond what float32"),
        ({"x": X.transpose(0, 2, 1, 3)}, [IMAGE], "Transpose"),
        ({"x": X[:, :3]}, [IMAGE], r"shape \[3, 2, 1\].*\[1, 4, 2, 1\]"),
        ({"x": X, "y": Y[:5]}, [IMAGE], "6 in 'x', 5 in 'y'"),
        ({"x": X, "y": Y * np.nan}, [IMAGE], "labels are NaN"),
        ({"x": X.astype(object)}, [IMAGE], "never loads"),
        ({"x": X.astype(str)}, [IMAGE], "Give numbers"),
        ({"x": X.astype(complex)}, [IMAGE], "plain numbers"),
        ({"x": X[:0]}, [IMAGE], "holds no samples"),
        ({"a": X, "b": X}, [IMAGE], "Cannot tell which array"),
        ({"image": X, "arr_1": X}, [IMAGE, spec([1, 8], name="depth")], "no array for the input 'depth'"),
        ({"x": X + 0.5}, [spec([1, 8], "int32")], "whole numbers"),
        ({"x": X * 10}, [spec([1, 8], "uint8")], "beyond what uint8"),
        ({"x": X + 0.5}, [spec([1, 8], "uint8", (1 / 128, 128))], "beyond what its quantization"),
        ({"x": X}, [spec([8, 8])], "takes 8 at once"),
        ({"x": X}, [spec([1, 8], "string")], "only numbers"),
    ],
)
def test_unusable_arrays_are_refused_with_the_cause(tmp_path, arrays, inputs, message):
    with pytest.raises(SampleError, match=message):
        prepare(tmp_path, saved(tmp_path, **arrays), *inputs)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("s.npz", b"", "is empty"),
        ("s.npz", b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("s.npz", b"<html>", "not a NumPy file"),
        ("s.npz", b"PK\x03\x04cut", "cut off or damaged"),
        ("s.pkl", b"\x80\x04", "cannot read samples"),
        ("s.py", b"pass", "Name the function"),
    ],
)
def test_other_files_are_named_for_what_they_are(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(SampleError, match=message):
        prepare(tmp_path, tmp_path / name, IMAGE)


def test_samples_that_dvc_has_not_pulled(tmp_path):
    (tmp_path / "s.npz.dvc").touch()
    with pytest.raises(SampleError, match="dvc pull"):
        watched_path(str(tmp_path / "s.npz"))


@pytest.mark.parametrize(("shape", "message"), [((10**15, 8), "too few bytes"), ((1, 10**12), "over the limit")])
def test_header_that_claims_too_much_is_refused_unread(tmp_path, shape, message):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f4", "fortran_order": False, "shape": shape})
    with zipfile.ZipFile(tmp_path / "s.npz", "w") as archive:
        archive.writestr("x.npy", header.getvalue())
    with pytest.raises(SampleError, match=message):
        prepare(tmp_path, tmp_path / "s.npz", IMAGE)


def test_samples_outside_the_stated_range_get_a_warning(tmp_path):
    assert "run from 0 to 47" in prepare(tmp_path, saved(tmp_path, x=X), IMAGE, range=[0, 1]).info.warnings[0]
    assert prepare(tmp_path, saved(tmp_path, x=X), IMAGE, range=[0, 255]).info.warnings == []


@pytest.mark.parametrize(
    ("shape", "wanted", "filled"),
    [
        ((3, 5, 7), [-1, -1, -1, 1], [1, 5, 7, 1]),
        ((3, 1, 5, 7, 3), [-1, -1, -1, 3], [1, 5, 7, 3]),
        ((3, 20), [2, -1, 4], [2, 5, 4]),
        ((3, 9), [1, -1], [1, 9]),
        ((3,), [], []),
    ],
)
def test_open_dimensions_come_from_the_samples(tmp_path, shape, wanted, filled):
    assert sample_shapes(str(saved(tmp_path, x=np.ones(shape))), SampleSettings(), [spec(wanted)]) == {"image": filled}


def test_compressed_set_is_never_held_whole(tmp_path):
    path = saved(tmp_path, np.savez_compressed, x=np.eye(400, 25_000, dtype=np.float32))
    prepare(tmp_path, path, spec([1, 25_000]), evaluation_rows=1)  # so that imports are not counted
    tracemalloc.start()
    found = prepare(tmp_path, path, spec([1, 25_000]))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(found.evaluation) == 400
    assert peak < 400 * 25_000 * 4 / 10


@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    save=st.sampled_from([np.savez, np.savez_compressed, None]),
    edits=st.lists(st.tuples(st.floats(0, 0.999), st.integers(0, 255)), max_size=4),
    kept=st.just(1) | st.floats(0, 1),
)
def test_damaged_file_gives_rows_or_a_sample_error(tmp_path, save, edits, kept):
    file = io.BytesIO()
    save(file, x=X, y=Y) if save else np.save(file, X)
    data = bytearray(file.getvalue())
    for where, value in edits:
        data[int(where * len(data))] = value
    (tmp_path / "s.npz").write_bytes(data[: int(kept * len(data))])
    try:
        assert prepare(tmp_path, tmp_path / "s.npz", IMAGE).evaluation[0]["image"].shape == (1, 4, 2, 1)
    except SampleError as error:
        assert "s.npz" in str(error) or "labels" in str(error)
