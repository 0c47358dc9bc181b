"""A file that is missing from a stage's fingerprint means a stale result after an upgrade."""

import ast
import os
from pathlib import Path

import pytest

from litepick.core.files import files_under, is_litter, write_atomically
from litepick.dvc_support import imports
from litepick.dvc_support.fingerprints import code_hash
from tests.support.projects import REPOSITORY

CACHED_STAGES = ["convert", "quantize", "coreml", "check", "measure", "select", "bundle"]

# Python imports this at start-up, in a stage's process and in each of its workers.
FILE_LOGGER = """
import os, sys

if stage := os.environ.get("DVC_STAGE"):
    path = os.path.join(os.environ["FILE_LOGS"], stage.partition("@")[0])
    log = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND)

    def record(event, arguments):
        if event in ("exec", "open"):
            file = str(getattr(arguments[0], "co_filename", arguments[0]))
            if file.startswith(os.environ["LOGGED_FOLDER"]):
                os.write(log, file.encode() + b"\\n")

    sys.addaudithook(record)
"""


def start_a_new_run():
    for function in vars(imports).values():
        getattr(function, "cache_clear", lambda: None)()


@pytest.fixture
def package(tmp_path, monkeypatch):
    """Returns a function that writes files into an empty stand-in for litepick's package."""

    def write(files):
        for name, text in files.items():
            write_atomically(imports.PACKAGE / name, text)
        start_a_new_run()

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(imports, "PACKAGE", tmp_path / "litepick")
    yield write
    start_a_new_run()


def needed_by(module, *without):
    return {file.relative_to(imports.PACKAGE).as_posix() for file in imports.files_needed_by(module, without)}


@pytest.mark.parametrize(
    "source",
    [
        "import litepick.tools.saw",
        "import os, litepick.tools.saw as saw",
        "from litepick.tools import (\n    saw,  # (sharp)\n)",
        "from litepick.tools.saw import cut",
        "from .tools import saw",
        "class Job:\n    def run(self):\n        try:\n            pass\n        except OSError:\n"
        "            from litepick.tools.saw import cut",
    ],
)
def test_every_form_of_import_counts(package, source):
    package({"main.py": source, "tools/__init__.py": "", "tools/saw.py": "", "tools/drill.py": ""})
    assert needed_by("main") == {"main.py", "tools/__init__.py", "tools/saw.py"}


def test_a_comment_or_a_string_is_no_import(package):
    package({"main.py": '"""See litepick.other."""\n# import litepick.other', "other.py": ""})
    assert needed_by("main") == {"main.py"}


def test_declared_files_count_with_their_imports_and_without_litter(package):
    package({"main.py": 'ALSO_DEPENDS_ON = ("parts/**/*",)', "parts/a.py": "import litepick.other", "other.py": ""})
    package({"parts/b.kt": "fun b()", "parts/.b.kt.swp": "", "parts/__pycache__/a.pyc": ""})
    assert needed_by("main") == {"main.py", "parts/a.py", "parts/b.kt", "other.py"}


def test_a_module_can_be_left_out_with_all_that_only_it_needs(package):
    package({"main.py": "from litepick import a, b", "a.py": "from litepick import b, c", "b.py": "", "c.py": ""})
    assert needed_by("main", "a") == {"main.py", "b.py"}


def test_a_name_or_a_pattern_that_matches_nothing_is_an_error(package):
    package({"main.py": 'ALSO_DEPENDS_ON = ("moved.txt",)'})
    with pytest.raises(ImportError, match=r"moved\.txt"):
        code_hash("main")
    with pytest.raises(ImportError, match="mian"):
        code_hash("mian")


def test_a_later_run_parses_only_the_files_that_changed(package, monkeypatch):
    package({"main.py": "import litepick.a", "a.py": "import litepick.b", "b.py": "", "c.py": ""})
    assert needed_by("main") == {"main.py", "a.py", "b.py"}
    imports.save_cache()

    parsed, parse = [], ast.parse
    package({"a.py": "import litepick.c"})
    with monkeypatch.context() as patch:
        patch.setattr(ast, "parse", lambda source, file: parsed.append(file.name) or parse(source))
        assert needed_by("main") == {"main.py", "a.py", "c.py"}
    assert parsed == ["a.py", "c.py"]


@pytest.mark.parametrize("damage", ["", "[]", '{"another parser": {"main.py": 1}}'])
def test_a_damaged_cache_is_ignored(package, damage):
    package({"main.py": "import litepick.a", "a.py": ""})
    write_atomically(Path(".litepick/imports.json"), damage)
    assert needed_by("main") == {"main.py", "a.py"}


def test_every_file_of_litepick_is_imported_or_declared_somewhere():
    """This finds the scripts and data files that lack a declaration, also those that only a Mac or a phone uses."""
    stages = [f"stages.{file.stem}" for file in imports.PACKAGE.glob("stages/[!_]*.py")]
    reached = set().union(*map(needed_by, ["__main__", "targets.command.saved", *stages]))
    files = {name for name in files_under(imports.PACKAGE) if not is_litter(name) and not name.startswith("project/")}
    assert files - reached == {"__init__.py", "py.typed"}


def test_the_fingerprints_cover_every_file_that_the_real_stages_load(project, tmp_path):
    project.edit("params.yaml", "models/tiny.tflite", str(REPOSITORY / "models/digits.keras"))
    project.edit("params.yaml", "models/tiny.npz", str(REPOSITORY / "models/digits.npz"))
    project.edit("params.yaml", "[fp32, fp16]", "[fp32, int8]")
    logs = tmp_path / "logs"
    write_atomically(logs / "sitecustomize.py", FILE_LOGGER)
    search_path = os.pathsep.join([str(logs), str(imports.PACKAGE.parent)])
    variables = {"PYTHONPATH": search_path, "FILE_LOGS": str(logs), "LOGGED_FOLDER": f"{imports.PACKAGE}/"}
    project.run("dvc", "repro", "bundle", **variables)

    # What starts a stage has no effect on its result.
    starter = {"__init__.py", "cli.py", "records/__init__.py", "records/names.py", *needed_by("dvc_support.entry")}
    for stage in CACHED_STAGES:
        files = (Path(line) for line in (logs / stage).read_text().splitlines())
        loaded = {file.relative_to(imports.PACKAGE).as_posix() for file in files if file.is_file()}
        assert f"stages/{stage}.py" in loaded
        missed = loaded - needed_by(f"stages.{stage}", "config.compose") - starter
        assert {name for name in missed if not is_litter(name)} == set(), stage
