import zipfile

import numpy as np
import pytest

from litepick.core.files import sha256, size_in_bytes
from litepick.samples import pool as sample_pool
from tests.support.outputs import noise
from tests.support.samples import prepare, spec


def numbered(tmp_path, count, width=1):
    """Each sample holds its own number, and the set is sorted by class."""
    numbers = np.arange(count)
    np.savez(tmp_path / "s.npz", x=numbers.repeat(width).reshape(count, width), y=numbers * 3 // count)
    return tmp_path / "s.npz"


@pytest.mark.parametrize(("count", "judging", "calibrating"), [(1, 1, 0), (2, 1, 1), (12, 8, 4), (900, 100, 20)])
def test_calibration_rows_never_judge(tmp_path, count, judging, calibrating):
    found = prepare(tmp_path, numbered(tmp_path, count), spec([1, 1]), evaluation_rows=100, calibration_rows=20)
    assert (found.info.evaluation_rows, found.info.calibration_rows) == (judging, calibrating)
    assert len({row["image"].item() for row in [*found.evaluation, *found.calibration]}) == judging + calibrating


def test_set_sorted_by_class_gives_every_class_and_is_shuffled(tmp_path):
    found = prepare(tmp_path, numbered(tmp_path, 3000), spec([1, 1]), evaluation_rows=90, calibration_rows=9)
    assert np.bincount(found.labels).min() >= 15
    assert np.bincount(found.calibrating().ravel().astype(int) // 1000, minlength=3).min() >= 1
    assert (found.labels == found.judging().ravel() // 1000).all()
    assert set(found.labels[:15]) == {0, 1, 2}


@pytest.fixture(params=[50_000, 150], ids=["all in the pool", "more than the pool holds"])
def drawn(request, tmp_path, monkeypatch):
    """The first value of each row that judges, and of each that calibrates."""
    monkeypatch.setattr(sample_pool, "_MAX_POOL_SAMPLES", request.param)

    def draw(**arrays):
        np.savez(tmp_path / "s.npz", **arrays)
        found = prepare(tmp_path, tmp_path / "s.npz", spec([1, 3]), evaluation_rows=80, calibration_rows=20)
        draw.warnings = found.info.warnings
        return found.judging()[:, 0].tolist(), found.calibrating()[:, 0].tolist()

    return draw


def test_the_order_of_the_set_does_not_matter(drawn):
    x, y, order = noise(500, 3), np.arange(500) % 3, np.random.default_rng(1).permutation(500)
    assert drawn(x=x, y=y) == drawn(x=x[order].astype(np.float64), y=y[order])


@pytest.mark.parametrize("added", [1, 25])
def test_adding_rows_leaves_the_draw_of_the_others_alone(drawn, added):
    x = noise(525, 3)
    x[:25] /= 2  # a new extreme would rightly take the place of the old one
    before, after = drawn(x=x[25:]), drawn(x=x[25 - added :])
    new = set(x[:25, 0].tolist())
    for old_side, new_side, other in zip(before, after, before[::-1], strict=True):
        assert len(set(old_side) - set(new_side)) <= len(new & {*after[0], *after[1]}) + 1
        assert len(set(new_side) & set(other)) <= 1  # the least of the extremes that calibrate


def test_repeats_count_once_and_lie_on_one_side(drawn):
    judging, calibrating = drawn(x=np.tile(noise(5, 3), (400, 1)))
    assert sorted(judging + calibrating) == sorted(noise(5, 3)[:, 0].tolist())
    assert drawn.warnings == ["1,995 of the 2,000 samples repeat another one, and are counted once."]


@pytest.mark.parametrize("form", [lambda y: y, lambda y: np.eye(3)[y], lambda y: np.array(list("abc"))[y]])
def test_a_rare_label_is_on_both_sides(drawn, form):
    x, y = noise(900, 3), np.where(np.arange(900) < 6, 2, np.arange(900) % 2)
    rare = set(x[:6, 0].tolist())
    assert [len(rare & set(side)) for side in drawn(x=x, y=form(y))] == [4, 2]


def test_the_extreme_of_a_small_feature_calibrates_and_the_next_one_judges(drawn):
    x = noise(900, 3) * np.float32([1, 1, 0.001])
    x[[400, 500], 2] = 0.05, 0.04
    judging, calibrating = drawn(x=x)
    assert (x[400, 0] in calibrating, x[500, 0] in judging) == (True, True)
    assert np.isin(x[[x.max(axis=1).argmax(), x.min(axis=1).argmin()], 0], calibrating).all()


def test_the_seed_alone_decides_the_bytes(tmp_path):
    path = numbered(tmp_path, 50)
    for name, seed in [("a", 0), ("b", 0), ("c", 1)]:
        prepare(tmp_path / name, path, spec([1, 1]), calibration_rows=10, seed=seed)
    assert sha256(tmp_path / "a") == sha256(tmp_path / "b") != sha256(tmp_path / "c")


def test_disk_budget_counts_the_outputs_to_come(tmp_path):
    found = prepare(
        tmp_path, numbered(tmp_path, 500, 1024), spec([1, 1024]), classes=1024, calibration_rows=200, max_megabytes=1
    )
    stored = size_in_bytes(found.evaluation.folder) + size_in_bytes(found.calibration.folder)
    assert 0.95 < (stored + 4096 * len(found.evaluation)) / 2**20 <= 1.001
    assert len(found.calibration) == 85


def test_rows_of_an_npz_are_skipped_without_the_seek_that_python_3_12_gets_wrong(tmp_path, monkeypatch):
    path = numbered(tmp_path, 3000)
    seek = zipfile.ZipExtFile.seek

    def seek_only_back(member, offset, whence=0):
        assert offset <= 0
        return seek(member, offset, whence)

    monkeypatch.setattr(zipfile.ZipExtFile, "seek", seek_only_back)
    found = prepare(tmp_path, path, spec([1, 1]), evaluation_rows=30, calibration_rows=3)
    assert (found.labels == found.judging().ravel() // 1000).all()
