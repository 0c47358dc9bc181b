import subprocess
from pathlib import Path

import pytest

from litepick.core.files import write_atomically
from litepick.core.user_imports import code_needed_by

MODULES = [
    "code/beside.py",
    "top.py",
    "pack/__init__.py",
    "pack/inner/__init__.py",
    "pack/inner/deep.py",
    "pack/other.py",
    "plain/module.py",
    "../src/lib/far.py",
    "../../outside/away.py",
]
DEEP = ["pack/__init__.py", "pack/inner/__init__.py", "pack/inner/deep.py"]


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    (folder := tmp_path / "repository/project").mkdir(parents=True)
    subprocess.run(["git", "init", "-q"], cwd=folder.parent, check=True)
    monkeypatch.chdir(folder)
    for name in MODULES:
        write_atomically(Path(name), "raise SystemExit('This must never run.')")


def needed_by(name, text):
    write_atomically(Path(name), text)
    found = set(code_needed_by(Path(name))) - {Path(name).resolve()}
    known = {Path(module).resolve(): module for module in MODULES}
    return {known.get(file, file) for file in found}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("import os, numpy.linalg, litepick, missing", []),
        ("# import top\n'import beside'", []),
        ("import os, beside as b", ["code/beside.py"]),
        ("def late():\n    try:\n        from top import (a,\n b)\n    except ImportError: ...", ["top.py"]),
        ("import pack.inner.deep", DEEP),
        ("from pack.inner import deep, CONSTANT", DEEP),
        ("from pack.inner import *", DEEP),
        ("from plain import module", ["plain/module.py"]),
        ("importlib.import_module('pack.inner.deep'); __import__('top')", [*DEEP, "top.py"]),
        ("importlib.import_module(name)", [name for name in MODULES if not name.startswith("..")]),
        ("sys.path.insert(0, str(ROOT))\nfrom lib import far", ["../src/lib/far.py"]),
        ("import away\nsys.path += ['../../outside']", ["../../outside/away.py"]),
        ("import top, (", []),
    ],
)
def test_each_way_to_import_is_followed(text, expected):
    assert needed_by("code/start.py", text) == set(expected)


def test_imports_are_followed_through_others_and_in_circles():
    write_atomically(Path("top.py"), "import pack.inner.deep")
    write_atomically(Path("pack/inner/deep.py"), "from .. import other\nimport top")
    write_atomically(Path("pack/other.py"), "# coding: latin-1\nfrom plain.module import caf\xe9".encode("latin-1"))
    assert needed_by("code/start.py", "import top") == {"top.py", *DEEP, "pack/other.py", "plain/module.py"}


def test_a_module_of_a_package_needs_the_packages_above_it():
    assert needed_by("pack/inner/start.py", "from .deep import x") == set(DEEP)


def test_a_folder_on_the_python_path_counts(monkeypatch):
    monkeypatch.syspath_prepend(Path("../../outside").resolve())
    assert needed_by("code/start.py", "import away") == {"../../outside/away.py"}


def test_an_installed_module_needs_its_whole_package():
    import click.core

    assert Path(click.utils.__file__).resolve() in code_needed_by(Path(click.core.__file__))
