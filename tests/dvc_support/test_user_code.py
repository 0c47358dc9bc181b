"""What the user's code imports and yields reruns the stages that use it, and outdates dist/."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from litepick.core.errors import SampleError
from litepick.core.files import write_atomically
from litepick.dvc_support.stage_configs import project_fingerprint
from tests.dvc_support.test_configure import changed_by, configs

X = np.arange(48, dtype="float32").reshape(12, 4)


def with_function(project, body, head=""):
    np.savez("data.npz", x=X, y=np.arange(12) % 3)
    code = f"import numpy as np\n{head}\ndef rows():\n    x, y = np.load('data.npz').values()\n    {body}\n"
    Path("feed.py").write_text(code)
    project.edit("params.yaml", "models/tiny.npz", "feed.py:rows")


@pytest.mark.parametrize(
    ("file", "old", "new", "stages"),
    [
        ("conf/model.yaml", "custom_layers: null", "custom_layers: mine.py", {"convert"}),
        ("conf/model.yaml", "custom_layers: null", "custom_layers: mine", {"convert"}),
        ("conf/accuracy.yaml", "metric: null", "metric: mine.py:f", {"check"}),
        ("params.yaml", "models/tiny.npz", "mine:f", {"convert"}),
        ("conf/target/host.yaml", None, "{runner: command, command: python mine.py out.json}", {"target/host"}),
        ("conf/target/host.yaml", None, "{runner: command, command: python -m mine}", {"target/host"}),
    ],
)
def test_an_edit_to_an_imported_module_is_seen(project, tmp_path, monkeypatch, file, old, new, stages):
    write_atomically(Path("mine.py"), "from tools import first\ndef f(): yield [1, 2, 3, 4]")
    write_atomically(Path("tools/first.py"), "from .second import SCALE")
    write_atomically(Path("tools/second.py"), "SCALE = 1")
    project.edit(file, old, new) if old else Path(file).write_text(new)
    assert changed_by(lambda: [Path(name).write_text("x = 1") for name in ("tools/unused.py", "out.json")]) == set()
    before = project_fingerprint()
    assert changed_by(lambda: project.edit("tools/second.py", "1", "2")) == {*stages, "bundle"}
    assert project_fingerprint() != before

    here = configs()
    monkeypatch.chdir(shutil.copytree(project.folder, tmp_path / "clone"))
    assert configs() == here


@pytest.mark.parametrize(
    "body",
    [
        "yield from zip(x, y)",
        "yield from zip(x + np.random.random(x.shape), y)",
        "for some in np.random.default_rng().permutation(12).reshape(3, 4): yield {'x': x[some]}, y[some]",
    ],
    ids=["plain", "with global random numbers", "shuffled anew at each call"],
)
def test_new_data_behind_a_function_is_seen_and_the_same_data_is_not(project, body):
    with_function(project, body)
    assert changed_by(lambda: np.savez_compressed("data.npz", x=X, y=np.arange(12) % 3)) == set()
    before = project_fingerprint()
    assert changed_by(lambda: np.savez("data.npz", x=X, y=[*np.arange(11) % 3, 0])) == {"convert", "bundle"}
    assert project_fingerprint() != before


def test_a_function_that_never_yields_the_same_always_converts_again(project, capsys):
    with_function(project, "yield from x + NOISE", head="NOISE = np.random.default_rng().random(4)")
    assert changed_by(lambda: None) == {"convert"}
    assert "Seed its random numbers" in capsys.readouterr().err


def test_an_endless_function_of_batches_is_called_no_longer_than_the_reader_calls_it(project):
    with_function(project, "for number in range(10**9): assert number < 5000; yield x, y")
    assert "convert.json" in configs()


@pytest.mark.parametrize(("body", "message"), [("yield 1 / 0", "ZeroDivisionError"), ("raise SystemExit(3)", "died")])
def test_a_function_that_fails_stops_the_run(project, body, message):
    with_function(project, body)
    with pytest.raises(SampleError, match=rf"feed\.py:rows failed.*{message}"):
        configs()
