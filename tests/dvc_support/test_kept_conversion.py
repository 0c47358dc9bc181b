"""`convert` reuses its last conversion after an edit that cannot change it, and after no other."""

import hashlib
import shutil
from pathlib import Path

import numpy as np
import pytest

from litepick.core import layout
from litepick.core.files import write_atomically
from litepick.dvc_support import imports
from litepick.dvc_support.kept_conversion import KeptConversion
from tests.support.graphs import classifier
from tests.support.projects import REPOSITORY

# Python imports this at start-up, in DVC, in each stage and in each of their workers.
FRAMEWORK_LOGGER = """
import os, sys

def record(event, arguments):
    if event == "import" and arguments[0].partition(".")[0] in ("tensorflow", "keras", "tf_keras", "torch"):
        open(os.environ["FRAMEWORK_LOG"], "w").close()

sys.addaudithook(record)
"""


class Install:
    """Runs the project's `convert` stage through DVC, with a copy of litepick that a test may edit."""

    def __init__(self, project, folder):
        self._project, self._folder, self._log = project, folder, folder / "framework.log"
        shutil.copytree(imports.PACKAGE, folder / "litepick")
        write_atomically(folder / "sitecustomize.py", FRAMEWORK_LOGGER)

    def append(self, code, *modules):
        for module in modules:
            file = self._folder / "litepick" / module
            file.write_text(f"{file.read_text()}\n{code}\n")

    def convert(self, *options):
        """Returns "skipped", "reused" or "converted"."""
        self._log.unlink(missing_ok=True)
        variables = {"PYTHONPATH": str(self._folder), "FRAMEWORK_LOG": str(self._log)}
        ran = self._project.run("dvc", "repro", *options, "convert", **variables)
        if "convert" not in ran.stages:
            return "skipped"
        reused = "Reused the last conversion" in ran.output
        assert reused != ("Converting " in ran.output), ran.output
        return "reused" if reused else "converted"

    def convert_after_a_rule_edit(self, *options):
        self.append("# edited", "backends/gpu/ops.py")
        return self.convert(*options)

    @property
    def loaded_a_framework(self):
        return self._log.exists()


@pytest.fixture
def install(project, tmp_path):
    return Install(project, tmp_path / "install")


def cached_copy_of(file):
    md5 = hashlib.md5(file.read_bytes()).hexdigest()
    return Path(".dvc/cache/files/md5", md5[:2], md5[2:])


def flip_last_bit(file):
    content = file.read_bytes()
    file.chmod(0o644)
    file.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))


@pytest.mark.slow
def test_an_edit_to_a_rule_a_rewrite_or_the_gate_loads_no_training_framework(project, install):
    project.edit("params.yaml", "models/tiny.tflite", str(REPOSITORY / "models/digits.keras"))
    project.edit("params.yaml", "models/tiny.npz", str(REPOSITORY / "models/digits.npz"))
    assert install.convert() == "converted" and install.loaded_a_framework
    outputs = project.contents(layout.SOURCE)

    install.append("# edited", "accuracy/gate.py", "accuracy/verdict.py")
    assert install.convert() == "skipped" and not install.loaded_a_framework
    for module in ("backends/gpu/ops.py", "variants/rewrite/rules/pads.py", "accuracy/measures/classes.py"):
        install.append("# edited", module)
        assert install.convert() == "reused" and not install.loaded_a_framework, module
        assert project.contents(layout.SOURCE) == outputs, module

    install.append("# edited", "sources/tensorflow/builtin_forms.py")
    assert install.convert() == "converted" and install.loaded_a_framework


@pytest.mark.slow
def test_the_rewriters_settings_reuse_the_conversion_and_the_users_files_do_not(project, install):
    assert install.convert() == "converted"
    assert list(project.contents(layout.KEPT_CONVERSION)) == ["journal"]
    assert ".litepick" not in project.run("git", "status", "--short", "--untracked-files").output

    project.edit("params.yaml", "overrides: [", 'overrides: ["runtime.android=2.16.1", ')
    assert install.convert() == "reused"
    project.edit("params.yaml", "overrides: [", 'overrides: ["model.rewrite=false", ')
    assert install.convert() == "reused"

    np.savez("models/tiny.npz", x=np.random.default_rng(1).normal(0, 1, (300, 4)).astype("float32"))
    assert install.convert() == "converted"
    classifier(seed=1).write(Path("models/tiny.tflite"))
    assert install.convert() == "converted"


@pytest.mark.slow
def test_an_edit_that_picks_other_rows_asks_the_source_again(project, install):
    install.convert()
    for module, code in (
        ("samples/split.py", "_key_of = key_of\nkey_of = lambda parts, seed: _key_of(parts, seed + 1)"),
        ("accuracy/pushed_rows.py", "JUDGING_FACTOR = 2"),
    ):
        before = project.contents(layout.SOURCE)
        install.append(code, module)
        assert install.convert() == "converted", module
        assert project.contents(layout.SOURCE) != before, module


def test_a_graph_that_changes_while_it_is_prepared_is_reused(project, install):
    """A generator's output layer is centered at that point."""
    code = """
_write = EntryPointPreparation.write

def _write_and_change(self, *arguments):
    result = _write(self, *arguments)
    with open("build/source/model.tflite", "ab") as file:
        file.write(bytes(16))
    return result

EntryPointPreparation.write = _write_and_change
"""
    install.append(code, "prepare/entry_point.py")
    assert install.convert() == "converted"
    assert install.convert_after_a_rule_edit() == "reused"


def test_a_graph_that_gets_metadata_is_reused_unless_dvc_is_forced(project, install):
    Path("labels.txt").write_text("a\nb\nc\n")
    project.edit("params.yaml", "overrides: [", 'overrides: ["model.labels=labels.txt", ')
    assert install.convert() == "converted"
    outputs = project.contents(layout.SOURCE)
    assert outputs["model.tflite"] != Path("models/tiny.tflite").read_bytes()
    assert install.convert_after_a_rule_edit() == "reused"
    assert project.contents(layout.SOURCE) == outputs
    assert install.convert_after_a_rule_edit("--force") == "converted"


@pytest.mark.slow
def test_a_damaged_or_lost_part_is_never_used(project, install):
    install.convert()
    outputs = project.contents(layout.SOURCE)
    (answers,) = layout.SOURCE.glob("entry_points/*/reference/0.bin")
    journal = layout.KEPT_CONVERSION / "journal"
    for damage in (
        lambda: journal.write_text(journal.read_text().replace("[1,3]", "[3,1]")),
        lambda: flip_last_bit(cached_copy_of(answers)),
        lambda: shutil.rmtree(".dvc/cache"),
    ):
        damage()
        assert install.convert_after_a_rule_edit() == "converted"
        assert project.contents(layout.SOURCE) == outputs


@pytest.mark.parametrize(
    "change",
    [
        {"yields": "another draw"},
        {"pytorch": {"torch": "2.10"}},
        {"code": {"model.custom_layers": "another hash"}},
        {"samples": {"seed": 1}},
        {"model": {"path": "models:/net/2"}},
        {"a later setting": True},
    ],
    ids=str,
)
def test_the_rest_of_the_stages_config_is_in_the_fingerprint(change):
    def fingerprint(config):
        return KeptConversion(config, layout.SourceFolder().model)._fingerprint

    config = {"model": {"path": "models:/net/1"}, "samples": {"seed": 0}, "code": {}, "pytorch": {"torch": "2.9"}}
    assert fingerprint(config) == fingerprint(config | {"software": {"code": "edited"}}) != fingerprint(config | change)
