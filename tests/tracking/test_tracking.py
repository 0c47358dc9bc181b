"""Against real MLflow, on SQLite."""

import re
import shutil
import sqlite3
from collections import defaultdict
from contextlib import closing
from pathlib import Path

import pytest
from mlflow import MlflowClient
from mlflow.models import Model

from litepick.config.tracking import TrackingSettings
from litepick.core import layout
from litepick.core.worker import Worker
from litepick.dvc_support.outputs import noting_outputs
from litepick.report.summary import summarize
from litepick.stages import configure, track
from litepick.tracking import store
from litepick.tracking.direct import log_directly
from litepick.tracking.entry import Entry, EntryFolder
from litepick.tracking.outbox import Outbox
from tests.support import results
from tests.support.reviews import HOSTILE, write_review
from tests.support.servers import free_port, logged_runs
from tests.support.timed_generators import CheckedGenerator

OUTBOX = layout.STATE / "outbox"


@pytest.fixture(scope="module")
def empty_database(tmp_path_factory):
    file = tmp_path_factory.mktemp("mlflow") / "mlflow.db"
    MlflowClient(f"sqlite:///{file}").search_experiments()
    return file


@pytest.fixture
def uri(project, empty_database, monkeypatch):
    address = f"sqlite:///{shutil.copy(empty_database, project.folder)}"
    monkeypatch.setenv("MLFLOW_TRACKING_URI", address)
    return address


def reviewed(xnnpack_ms=9.0):
    check = results.a_check(results.a_variant("fp32", nnapi=0.4), name=HOSTILE)
    runs = [results.timed("fp32", "xnnpack", xnnpack_ms, hot=12.0), results.timed("fp32", "cpu", 30.0)]
    found = [results.a_result("pixel", check, results.a_phone(), runs)]
    summary = summarize(results.a_selection(check, found), check, found)
    with noting_outputs("bundle"):
        write_review(summary, Path())
    return summary


def waiting_entry():
    key = Outbox(OUTBOX).add(layout.BUNDLE, layout.REVIEW, {"policy": {"name": "fastest"}, "shapes": {"a:0$": [1]}})
    return EntryFolder(OUTBOX / key)


def log_here(uri, **settings):
    """Through MLflow's client, but without the worker, which would import MLflow again."""
    return store.log_entry(uri, waiting_entry(), TrackingSettings(**settings))


def dump(uri):
    with closing(sqlite3.connect(uri.removeprefix("sqlite:///"))) as database:
        return list(database.iterdump())


def test_a_run_has_the_decision_and_a_child_per_candidate(project, uri):
    summary = reviewed()
    project.commit()
    log_here(uri, register_as="digits")
    client, (parent,) = MlflowClient(uri), logged_runs(uri, "decision")
    assert parent.data.tags["mlflow.source.git.commit"] == project.run("git", "rev-parse", "HEAD").output.strip()
    assert parent.data.tags["model_sha256"] == summary.source.source_sha256
    assert "fp32 on xnnpack" in parent.data.tags["mlflow.note.content"]
    assert parent.data.params["policy.name"] == "fastest"
    assert parent.data.metrics["android/latency_ms"] == pytest.approx(12)
    assert {"bundle", "report.html"} <= {file.path for file in client.list_artifacts(parent.info.run_id)}
    assert client.get_model_version("digits", 1).source == f"{parent.info.artifact_uri}/bundle"

    children = logged_runs(uri, "candidate")
    assert len(children) == len(summary.verdicts)
    assert {child.data.tags["mlflow.parentRunId"] for child in children} == {parent.info.run_id}
    coverage = {child.data.tags["delegate"]: child.data.metrics["coverage"] for child in children}
    assert coverage == {"cpu": 1, "xnnpack": 1, "gpu": 1, "nnapi": 0.4, "coreml": 1, "metal": 1}
    (chosen,) = (c for c in children if (c.data.tags["outcome"], c.data.tags["platform"]) == ("chosen", "android"))
    assert chosen.info.run_name.startswith("★ pixel: fp32 on xnnpack")
    curve = client.get_metric_history(chosen.info.run_id, "sustained_latency_ms")
    assert [(point.step, point.value) for point in (curve[0], curve[-1])] == [(0, 9), (285, 12)]


def test_a_run_cut_short_is_completed_and_never_doubled(uri, monkeypatch):
    summary = reviewed()
    real, calls = MlflowClient.log_batch, iter(range(4))
    with monkeypatch.context() as patch:
        patch.setattr(MlflowClient, "log_batch", lambda *arguments: (next(calls), real(*arguments)))
        with pytest.raises(StopIteration):
            log_here(uri)
    assert log_directly(uri, waiting_entry(), TrackingSettings()) is None
    assert log_here(uri, register_as="digits") == log_here(uri, register_as="digits")
    children = logged_runs(uri, "candidate")
    assert (len(logged_runs(uri, "decision")), len(children)) == (1, len(summary.verdicts))
    assert all(child.info.status == "FINISHED" and child.data.metrics for child in children)
    assert len(MlflowClient(uri).search_model_versions()) == 1


def test_logging_directly_leaves_the_rows_and_files_that_mlflows_client_leaves(project, uri, empty_database):
    reviewed()
    files, client_uri = waiting_entry(), f"sqlite:///{shutil.copy(empty_database, project.folder / 'client.db')}"
    created_ms = str(Entry.read(files.record).created_ms)

    def stored_by(log, address):
        """Returns every table and file, with each run's key for its random id, and without the time of logging."""
        logged = log(address, files, TrackingSettings())
        assert log(address, files, TrackingSettings()) == logged
        keys = {run.info.run_id: run.data.tags["litepick_key"] for run in MlflowClient(address).search_runs(["1"])}
        rows = (re.sub(r"[0-9a-f]{32}", lambda found: keys.get(found[0], found[0]), row) for row in dump(address))
        rows = sorted(re.sub(rf"\b(?!{created_ms})\d{{13}}\b", "now", row) for row in rows)
        artifacts = Path("mlruns/1", logged.run_id, "artifacts")
        contents = {file.relative_to(artifacts): file.read_bytes() for file in artifacts.rglob("*") if file.is_file()}
        assert len(keys) > 1 and Path("report.html") in contents
        return rows, contents, logged.page

    assert stored_by(log_directly, uri) == stored_by(store.log_entry, client_uri)


@pytest.mark.parametrize(
    "change",
    [
        "UPDATE alembic_version SET version_num = 'a later one'",
        "UPDATE experiments SET lifecycle_stage = 'deleted'",
        "UPDATE experiments SET artifact_location = 's3://bucket/runs'",
        "DROP TABLE latest_metrics",
    ],
)
def test_an_unusual_database_is_left_unchanged_for_mlflows_client(uri, change):
    reviewed()
    MlflowClient(uri).create_experiment("phones")
    with closing(sqlite3.connect(uri.removeprefix("sqlite:///"))) as database, database:
        database.execute(change)
    before = dump(uri)
    assert log_directly(uri, waiting_entry(), TrackingSettings(experiment="phones")) is None
    assert dump(uri) == before


def test_a_local_database_gets_a_run_without_a_process_for_mlflow_unless_a_model_is_registered(uri, monkeypatch):
    reviewed()
    assert log_directly(uri, waiting_entry(), TrackingSettings(register_as="digits")) is None
    monkeypatch.delattr(Worker, "call")
    Outbox(OUTBOX).send(uri, TrackingSettings())
    assert len(logged_runs(uri, "decision")) == 1


def test_runs_wait_out_a_dead_server_and_are_logged_once(project, uri, monkeypatch, capsys):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://team:hunter2@127.0.0.1:{free_port()}")
    for latency in (9.0, 8.0, 8.0):
        reviewed(latency)
        configure.run()
        track.run()
        project.commit()
    said = capsys.readouterr().err
    assert "the next run logs it" in said
    assert "hunter2" not in said
    recorded_by_dvc = Path("build/config/track.json").read_text()
    configure.run()
    assert Path("build/config/track.json").read_text() != recorded_by_dvc

    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    track.run()
    assert len(logged_runs(uri, "decision")) == 2
    assert not list(OUTBOX.iterdir())


@pytest.mark.parametrize(("ci", "warned"), [("true", True), ("", False)])
def test_ci_is_warned_that_a_local_store_will_vanish(project, monkeypatch, capsys, ci, warned):
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    monkeypatch.setenv("CI", ci)
    monkeypatch.setattr(Outbox, "send", lambda *_: defaultdict(lambda: ("run", "/page")))
    reviewed()
    configure.run()
    track.run()
    assert ("vanish with this runner" in capsys.readouterr().err) == warned


def test_a_database_is_created_in_a_folder_with_an_apostrophe(tmp_path, monkeypatch):
    folder = tmp_path / "l'été"
    (folder / layout.STATE).mkdir(parents=True)
    monkeypatch.chdir(folder)
    reviewed()
    outbox = Outbox(OUTBOX)
    key = outbox.add(layout.BUNDLE, layout.REVIEW, {})
    run_id = outbox.send("sqlite:///mlflow.db", TrackingSettings())[key].run_id
    assert (folder / "mlruns/1" / run_id / "artifacts/report.html").is_file()


def test_a_copied_project_keeps_its_artifacts_to_itself(project, empty_database, tmp_path, monkeypatch):
    def logged_in(folder, latency):
        monkeypatch.chdir(folder)
        reviewed(latency)
        return log_here(f"sqlite:///{folder}/mlflow.db", register_as="digits").run_id

    shutil.copy(empty_database, project.folder)
    first = logged_in(project.folder, 9.0)
    before = project.contents("mlruns")
    copy = shutil.copytree(project.folder, tmp_path / "100% l'autre")
    second = logged_in(copy, 8.0)
    assert project.contents("mlruns") == before
    client = MlflowClient(f"sqlite:///{copy}/mlflow.db")
    for version, run_id in enumerate((first, second), start=1):
        artifacts = copy / "mlruns/1" / run_id / "artifacts"
        assert client.get_run(run_id).info.artifact_uri == str(artifacts)
        assert client.get_model_version("digits", version).source == str(artifacts / "bundle")
        signature = Model.load(artifacts / "bundle").signature  # Unity Catalog requires both sides
        assert signature.inputs.input_names() and signature.outputs.input_names()


@pytest.mark.parametrize(("kind", "takes"), [("speech", "sound"), ("text", "prompt")])
def test_a_generator_has_its_speed_its_accuracy_and_the_signature_of_generate(uri, tmp_path, kind, takes):
    generator = CheckedGenerator.build(tmp_path / "generator", kind)
    with noting_outputs("bundle"):
        write_review(generator.summary(generator.on_phone(20, 2, memory_mb=30)), Path())
    log_here(uri, register_as="writer")
    client, (parent,) = MlflowClient(uri), logged_runs(uri, "decision")
    metrics, tags = parent.data.metrics, parent.data.tags
    figures = [metrics[f"android/{name}"] for name in ("first_token_ms", "tokens_per_second", "peak_memory_mb")]
    assert figures == [24 if kind == "speech" else 22, 500, 30]
    assert (metrics["android/same_texts"], "android/word_error" in metrics) == (1, kind == "speech")
    assert (tags["android_speed_evidence"], tags["android_speed_targets"]) == ("measured", "pixel")
    assert tags["ios_speed_evidence"] == "not timed" and "ios/first_token_ms" not in metrics

    children = logged_runs(uri, "candidate")
    assert all(child.data.tags["latency_of"].startswith("a whole typical text of") for child in children)
    column = "accuracy_word_error" if kind == "speech" else "accuracy_same_texts"
    views = " ".join(client.get_experiment(parent.info.experiment_id).tags.values())
    assert column in children[0].data.metrics and column in views and "android/tokens_per_second" in views
    signature = Model.load(client.get_model_version("writer", 1).source).signature
    assert (signature.inputs.input_names(), signature.outputs.input_names()) == ([takes], ["text"])
