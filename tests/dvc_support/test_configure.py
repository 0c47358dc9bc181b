"""A stage reruns when its file in build/config changes, so these say what each edit reruns."""

import json
import shutil
from functools import partial
from pathlib import Path

import grimp
import pytest

import litepick
from litepick.core.errors import LitepickError
from litepick.core.files import write_atomically
from litepick.core.layout import INDEX
from litepick.dvc_support import fingerprints, imports
from litepick.dvc_support.outputs import noting_outputs
from litepick.records.measurement import TargetResult
from litepick.stages import configure, measure
from tests.support.measuring import index_of
from tests.support.projects import Project, tiny_model


def configs():
    configure.run()
    return Project(Path.cwd()).contents("build/config")


def changed_by(edit):
    before = configs()
    edit()
    after = configs()
    return {name.removesuffix(".json") for name in after if after[name] != before.get(name)}


@pytest.mark.parametrize(
    ("file", "old", "new", "stages"),
    [
        ("conf/policy/fastest.yaml", "# ", "#  ", set()),
        ("conf/policy/priority.yaml", "min_coverage: 0.8", "min_coverage: 0.5", set()),
        ("conf/policy/fastest.yaml", "min_coverage: 0.8", "min_coverage: 0.5", {"select", "track"}),
        ("conf/variant/fp16.yaml", "precision: fp16", "precision: dynamic", {"variant/fp16", "track"}),
        ("conf/accuracy.yaml", "0.98", "0.9", {"check", "track"}),
        ("conf/delegate/nnapi.yaml", "[3]", "[1]", {"check", "select", "track"}),
        ("params.yaml", "measure: full", "measure: quick", {"target/host", "track"}),
        ("params.yaml", "[host]", "[host, android]", {"target/android", "select", "bundle", "track"}),
    ],
)
def test_an_edit_reaches_only_what_it_affects(project, file, old, new, stages):
    # The bundle records what it was made from.
    assert changed_by(lambda: project.edit(file, old, new)) == (stages and {*stages, "bundle"})


@pytest.mark.parametrize(
    ("variants", "searches"),
    [("[fp32, int8, dynamic]", "dynamic"), ("[int8_mixed, fp16, int8]", "int8"), ("[fp32, fp16]", "fp16")],
)
def test_a_size_budget_reaches_one_variant_and_other_policy_settings_reach_none(project, variants, searches):
    project.edit("params.yaml", "[fp32, fp16]", variants)
    policy, later = "conf/policy/fastest.yaml", {"select", "track", "bundle"}
    edit, rerun = partial(project.edit, policy), {f"variant/{searches}", *later}
    assert changed_by(partial(edit, "budget_size_mb: null", "budget_size_mb: 19")) == rerun
    assert changed_by(partial(edit, "ios: {}", "ios: {budget_download_mb: 15}")) == {*rerun, "check"}
    assert changed_by(partial(project.edit, policy, "budget_ms: null", "budget_ms: 5")) == later
    budgets = json.loads(configs()[f"variant/{searches}.json"])["size_budgets"]
    assert budgets == {"": {"size_mb": 19, "download_mb": None}, "ios": {"size_mb": 19, "download_mb": 15}}


def test_a_new_model_file_is_seen_and_a_touched_one_is_not(project):
    assert changed_by(Path("models/tiny.tflite").touch) == set()
    assert changed_by(lambda: tiny_model(Path("models"), seed=1)) == {"convert", "bundle"}


def test_a_watched_folder_is_the_same_with_the_finders_files(project):
    Path("conf/target/host.yaml").write_text("{runner: command, command: run, watch: models}")
    assert changed_by(Path("models/.DS_Store").touch) == set()
    assert changed_by(Path("models/log.txt").touch) == {"target/host", "bundle"}


def test_the_users_code_is_watched(project):
    Path("score.py").write_text("def f(outputs, labels): return 1")
    project.edit("conf/accuracy.yaml", "metric: null", "metric: score.py:f")
    assert changed_by(lambda: project.edit("score.py", "1", "2")) == {"check", "bundle"}


@pytest.fixture
def upgrade():
    def forget():
        for function in (*vars(fingerprints).values(), *vars(imports).values()):
            getattr(function, "cache_clear", lambda: None)()

    yield forget
    forget()


def test_a_new_version_reruns_everything(project, monkeypatch, upgrade):
    everything = {name.removesuffix(".json") for name in configs()}
    assert changed_by(lambda: (monkeypatch.setattr(litepick, "__version__", "99"), upgrade())) == everything


def test_an_optional_folder_of_records_is_watched_once_it_exists(project):
    Path("conf/target/users.yaml").write_text("{runner: field, records: records, optional: true}")
    project.edit("params.yaml", "[host]", "[users]")
    assert "target/users" in changed_by(Path("records").mkdir)
    assert "target/users" in changed_by(lambda: Path("records/1.json").write_text("{}"))


@pytest.fixture
def package(project, monkeypatch, upgrade, tmp_path):
    """A copy of litepick's code, which the fingerprints are then taken from."""
    here = configs()
    copy = shutil.copytree(imports.PACKAGE, tmp_path / "copy", ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.setattr(imports, "PACKAGE", copy)
    upgrade()
    assert configs() == here
    return copy


def test_new_code_under_the_same_version_reruns_the_stages_that_use_it(package, upgrade):
    def rerun_by(name):
        file = package / name
        return changed_by(lambda: (file.write_text(file.read_text() + "\n"), upgrade()))

    assert rerun_by("select/selection.py") == {"select"}
    # No other part of the Python loader imports model.py.
    assert rerun_by("bundle/loaders/kotlin/Model.kt") == rerun_by("bundle/loaders/python/model.py") >= {"bundle"}
    assert rerun_by("report/templates/report.css") == {"bundle"}
    assert rerun_by("targets/coreml/on_mac.py") == {"target/host"}
    assert rerun_by("cli.py") == set()
    assert {"target/host"} <= rerun_by("measure/statistics.py") <= {"target/host", "select", "bundle"}
    assert {"check", "target/host"} <= rerun_by("backends/gpu/__init__.py")
    assert {"check", "target/host"} & rerun_by("backends/gpu/ops.py") == {"check"}


@pytest.fixture(scope="module")
def graph():
    found = grimp.build_graph("litepick", cache_dir=None)
    for name in found.find_modules_directly_imported_by("litepick"):
        found.remove_import(importer="litepick", imported=name)
    return found


@pytest.mark.parametrize("stage", ["convert", "quantize", "coreml", "check", "measure", "select", "bundle"])
def test_a_fingerprint_covers_the_code_that_its_stage_imports(graph, stage):
    files = (file.relative_to(imports.PACKAGE.parent) for file in imports.files_needed_by(f"stages.{stage}"))
    covered = {".".join(file.with_suffix("").parts).removesuffix(".__init__") for file in files}
    assert graph.find_upstream_modules(f"litepick.stages.{stage}") - covered <= {"litepick"}


@pytest.mark.parametrize(("status", "again"), [("skipped", True), ("measured", False)])
def test_only_a_skipped_target_is_tried_again(project, monkeypatch, status, again):
    result = TargetResult(target="host", status=status, source_sha256="", artifacts={})
    monkeypatch.setattr(measure, "measure_target", lambda *_, **__: result)
    configs()
    with noting_outputs("check"):
        write_atomically(INDEX, "{}")
    monkeypatch.setattr(measure.Index, "read", lambda _: index_of([]))
    with noting_outputs("measure", "host"):
        measure.run("host")
    recorded_by_dvc = project.contents("build/config")
    assert (configs() != recorded_by_dvc) == again


def test_files_are_named_as_dvc_names_the_stages(project):
    project.edit("params.yaml", "[fp32, fp16]", "[FP32]")
    assert json.loads(configs()["variant/FP32.json"])["name"] == "fp32"


def test_clones_in_other_folders_agree(project, tmp_path, monkeypatch):
    here = configs()
    monkeypatch.chdir(shutil.copytree(project.folder, tmp_path / "elsewhere"))
    assert configs() == here


def test_a_new_password_reruns_nothing_and_is_not_written(project, monkeypatch):
    monkeypatch.setenv("STORE", "http://team:hunter2@127.0.0.1:1")
    project.edit("conf/tracking.yaml", "uri: null", "uri: ${oc.env:STORE}")
    assert changed_by(lambda: monkeypatch.setenv("STORE", "http://team:hunter3@127.0.0.1:1")) == set()
    assert not any(b"hunter" in content for content in configs().values())


def test_a_variable_in_a_utf16_file_is_read_anew_in_each_run(project, monkeypatch):
    monkeypatch.setenv("EXPERIMENT", "first")
    Path("conf/tracking.yaml").write_text("experiment: ${oc.env:EXPERIMENT}", encoding="utf-16")
    assert changed_by(lambda: monkeypatch.setenv("EXPERIMENT", "second")) == {"track"}


def test_an_unchanged_run_imports_no_slow_library(project):
    project.run("litepick", "stage", "configure")
    script = "import sys; from litepick.stages import configure; configure.run(); print(*sys.modules)"
    assert not {"bs4", "hydra", "numpy"} & set(project.run("python", "-c", script).output.split())


@pytest.mark.parametrize("name", ["tiny.tflite", "tiny.npz"])
def test_a_missing_file_is_named(project, name):
    Path("models", name).unlink()
    with pytest.raises(LitepickError, match=f"models/{name} do(es)? not exist"):
        configure.run()
