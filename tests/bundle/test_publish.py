"""Publishing replaces the last bundle's files in dist/, and nothing else."""

import os
import shutil
import signal
import tempfile
from pathlib import Path

import pytest

from litepick.bundle import swap
from litepick.bundle.links import check_links
from litepick.bundle.publish import publish
from litepick.bundle.verify import verify
from litepick.core.errors import LitepickError
from tests.support.bundles import Build, plan, step
from tests.support.graphs import classifier
from tests.support.projects import Project

DIST = Path("dist")
THE_USERS = {
    "notes.txt": b"mine",
    ".env": b"KEY=1",
    ".git/HEAD": b"ref: refs/heads/main",
    "android/labels_fr.txt": b"chat",
    "android/tiny_tuned.tflite": b"named like one of litepick's",
    "android/docs/.hidden": b"deep",
    "ios/Model+App.swift": b"in a platform that is dropped",
}


@pytest.fixture(scope="module")
def bundles(tmp_path_factory):
    """The second has another model under another file name, and no iOS."""
    first = Build(tmp_path_factory.mktemp("old"), classifier().build()).add_core_ml("package", "mlpackage")
    first.bundle(first.root / "bundle", android=plan(step("cpu")), ios=plan(step("cpu")))
    model = classifier(seed=1).build()
    second = Build(tmp_path_factory.mktemp("new"), model).add("other", model)
    second.bundle(second.root / "bundle", android=plan(step("cpu", "other")))
    return first.root / "bundle", second.root / "bundle"


@pytest.fixture
def old(bundles):
    return bundles[0]


@pytest.fixture
def new(bundles):
    return bundles[1]


@pytest.fixture(autouse=True)
def in_a_project(tmp_path, monkeypatch):
    put(tmp_path / "project", {"params.yaml": b""})
    monkeypatch.chdir(tmp_path / "project")


@pytest.fixture(params=["beside the project", "on another file system"])
def app(request, tmp_path):
    elsewhere = "/dev/shm" if request.param != "beside the project" and Path("/dev/shm").is_dir() else tmp_path
    with tempfile.TemporaryDirectory(dir=elsewhere) as folder:
        yield Path(folder)


def put(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def contents(folder):
    return Project(folder).contents(".")


def refuse(*_):
    raise OSError(28, "No space left on device")


@pytest.mark.parametrize("lacks", [None, "exchange", "hard links"])
def test_the_users_files_stay_and_the_old_bundles_go(old, new, monkeypatch, lacks):
    if lacks == "exchange":
        monkeypatch.setattr(swap, "_exchange", lambda *_: False)
    elif lacks:
        monkeypatch.setattr(swap.os, "link", refuse)
    publish(old, DIST)
    put(DIST, THE_USERS)
    (DIST / ".env").chmod(0o600)
    (DIST / "empty").mkdir()
    (DIST / "latest").symlink_to("android")
    publish(new, DIST)
    assert contents(DIST) == contents(new) | THE_USERS
    assert ((DIST / ".env").stat().st_mode & 0o777, (DIST / "latest").readlink()) == (0o600, Path("android"))
    assert (DIST / "empty").is_dir() and not (DIST / "ios/tiny_package.mlpackage").exists()
    assert sorted(path.name for path in Path().iterdir()) == ["dist", "params.yaml"]


def test_a_folder_with_only_hidden_files_keeps_them(new):
    hidden = {name: content for name, content in THE_USERS.items() if name.startswith(".")}
    put(DIST, hidden)
    publish(new, DIST)
    assert contents(DIST) == contents(new) | hidden


@pytest.mark.parametrize(
    "files", [["app.whl"], ["manifest.json", "index.html"], ["report.html"], ["linux/app"], ["android/manifest.json"]]
)
def test_another_tools_dist_is_refused(new, files):
    put(DIST, dict.fromkeys(files, b"1"))
    with pytest.raises(LitepickError, match="did not write"):
        publish(new, DIST)
    assert contents(DIST) == dict.fromkeys(files, b"1")


@pytest.mark.parametrize(
    "name", ["android/tiny_other.tflite", "android/tiny_other.tflite/inner", "android/LitepickModel.kt"]
)
def test_a_file_of_the_users_in_the_new_bundles_way_stops_it(old, new, name):
    publish(old, DIST)
    put(DIST, {name: b"mine"})
    with pytest.raises(LitepickError, match=f"place of dist/{name}, which litepick did not write"):
        publish(new, DIST)
    assert contents(DIST) == contents(old) | {name: b"mine"}


def test_a_file_inside_a_core_ml_package_stops_it(old):
    publish(old, DIST)
    put(DIST, {"ios/tiny_package.mlpackage/notes.txt": b"mine"})
    with pytest.raises(LitepickError, match=r"notes\.txt"):
        publish(old, DIST)


def test_a_damaged_bundle_is_mended_and_a_changed_model_is_kept(old, capsys):
    publish(old, DIST)
    put(DIST, {"manifest.json": b"{", "android/tiny_fp32.tflite": b"changed"})
    publish(old, DIST)
    assert contents(DIST) == contents(old)
    assert contents(Path("build/set_aside")) == {"dist-1/android/tiny_fp32.tflite": b"changed"}
    assert "build/set_aside/dist-1/" in capsys.readouterr().err


def test_a_file_that_is_saved_during_the_copying_stays(old, new, monkeypatch):
    publish(old, DIST)
    monkeypatch.setattr(swap.os, "fsync", lambda _: put(DIST, {"android/late.txt": b"mine"}))
    publish(new, DIST)
    assert contents(DIST) == contents(new) | {"android/late.txt": b"mine"}


@pytest.mark.parametrize("inner", ["", "android"])
@pytest.mark.parametrize("exists", [True, False])
def test_a_link_into_the_app_stays_and_the_app_gets_the_new_model(old, new, app, inner, exists):
    theirs = {"font.ttf": b"the app's"} if exists else {}
    put(app / "model", theirs)
    (DIST / inner).parent.mkdir(exist_ok=True)
    (DIST / inner).symlink_to(app / "model")
    for bundle in (old, new):
        publish(bundle, DIST)
        assert contents(app / "model") == contents(bundle / inner) | theirs
        assert verify(DIST) == verify(bundle)
    assert (DIST / inner).readlink() == app / "model"
    assert list(app.iterdir()) == [app / "model"]


def test_a_linked_folder_that_lost_the_bundle_makes_dist_look_changed_until_it_is_published(old, app):
    DIST.mkdir()
    (DIST / "android").symlink_to(app / "model")
    check_links(DIST)
    publish(old, DIST)
    whole = contents(DIST)
    check_links(DIST)
    assert contents(DIST) == whole
    shutil.rmtree(app / "model")
    check_links(DIST)
    assert contents(DIST) != whole
    publish(old, DIST)
    assert (contents(DIST), contents(app / "model")) == (whole, contents(old / "android"))


def test_the_folder_that_a_link_names_is_made_before_dvc_looks_for_it(app):
    DIST.symlink_to(app / "model")
    check_links(DIST)
    assert (app / "model").is_dir()


def test_the_apps_own_manifest_is_not_replaced(new, app):
    put(app, {"manifest.json": b'{"name": "a web app"}'})
    DIST.symlink_to(app)
    with pytest.raises(LitepickError, match=r"dist/manifest\.json"):
        publish(new, DIST)
    assert contents(app) == {"manifest.json": b'{"name": "a web app"}'}


def test_a_link_to_one_file_is_not_replaced(old, app):
    publish(old, DIST)
    link = DIST / "android/tiny_fp32.tflite"
    link.symlink_to(shutil.move(link, app))
    with pytest.raises(LitepickError, match="Only a whole folder"):
        publish(old, DIST)
    assert link.is_symlink()


@pytest.mark.parametrize(
    ("link", "target", "message"),
    [
        ("dist", "..", "holds the project itself"),
        ("dist", "params.yaml", "not a folder"),
        ("dist", "../no/such", "does not exist"),
        ("dist/android", ".other", "same folder"),
    ],
)
def test_a_link_that_cannot_be_followed_is_explained(new, link, target, message):
    Path(link).parent.mkdir(exist_ok=True)
    Path(link).symlink_to(target)
    with pytest.raises(LitepickError, match=message):
        publish(new, DIST)


@pytest.mark.parametrize("fault", ["copying", "the last exchange"])
def test_a_failure_changes_neither_dist_nor_the_app(old, new, app, monkeypatch, fault):
    DIST.mkdir()
    (DIST / "android").symlink_to(app / "model")
    publish(old, DIST)
    before, exchange = (contents(DIST), contents(app)), swap._exchange
    if fault == "copying":
        monkeypatch.setattr(swap.os, "fsync", refuse)
    else:
        monkeypatch.setattr(swap, "_exchange", lambda *pair: refuse() if pair[1].name == "dist" else exchange(*pair))
    with pytest.raises(OSError, match="No space"):
        publish(new, DIST)
    assert (contents(DIST), contents(app)) == before


def was_killed_publishing(bundle, calls):
    """Publishes in a fork, which is killed in place of its nth change to the file system."""
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL
    left = iter(range(calls))

    def counted(function):
        def call(*args, **kwargs):
            if next(left, None) is None:
                os.kill(os.getpid(), signal.SIGKILL)
            return function(*args, **kwargs)

        return call

    try:
        for name in ("rename", "link", "unlink", "fsync", "rmdir"):
            setattr(os, name, counted(getattr(os, name)))
        publish(bundle, DIST)
    finally:
        os._exit(0)


@pytest.mark.parametrize("can_exchange", [True, False])
def test_a_kill_at_any_moment_loses_nothing(old, new, monkeypatch, can_exchange):
    if not can_exchange:
        monkeypatch.setattr(swap, "_exchange", lambda *_: False)
    whole = [contents(old) | THE_USERS, contents(new) | THE_USERS, *([] if can_exchange else [{}])]
    publish(old, DIST)
    put(DIST, THE_USERS)
    seen = []
    while was_killed_publishing(new, len(seen)):
        seen.append(whole.index(contents(DIST)))
        publish(old, DIST)
        assert contents(DIST) == whole[0]
    assert set(seen) == set(range(len(whole)))
