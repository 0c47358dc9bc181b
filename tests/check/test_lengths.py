"""A file with shorter signatures passes only if each of them is right."""

import numpy as np
import pytest

from litepick.check.compiled import _at_full_length
from litepick.check.variants import check_variants
from litepick.config.accuracy import AccuracySettings
from litepick.config.delegate import DelegateSettings
from litepick.config.runtime import RuntimeSettings
from litepick.core.layout import ArtifactFolder
from litepick.tflite.reader import read_graph
from litepick.tflite.session import Session
from litepick.tflite.writer import save_graph
from tests.support.graphs import SIGNATURE
from tests.support.text_nets import variants_with_lengths
from tests.support.variants import InProcessWorker

pytestmark = pytest.mark.usefixtures("in_process")


def checked(source, files):
    folders = [ArtifactFolder(file.parent) for file in files.values()]
    return check_variants(source.folder, folders, AccuracySettings(), RuntimeSettings(), DelegateSettings()).variants


def test_every_variant_has_the_lengths_and_fits_the_apps_runtimes(prepared, tmp_path):
    source, files = variants_with_lengths(prepared, tmp_path, "fp32", "fp16", "dynamic", "int8")
    for name, variant in checked(source, files).items():
        assert list(read_graph(files[name]).signatures) == [SIGNATURE, f"{SIGNATURE}_8", f"{SIGNATURE}_16"]
        assert variant.artifact.has_shorter_signatures
        assert (variant.unfit_for, variant.cannot_run) == ({}, {})
        assert variant.accuracy.status == "passed" or name == "int8", variant.accuracy.detail


@pytest.mark.parametrize("signature", [SIGNATURE, f"{SIGNATURE}_8", f"{SIGNATURE}_16"])
@pytest.mark.parametrize("rows_hide_it", [False, True])
def test_a_fault_in_any_one_signature_fails_the_file(prepared, tmp_path, monkeypatch, signature, rows_hide_it):
    source, files = variants_with_lengths(prepared, tmp_path, "dynamic")
    graph = read_graph(files["dynamic"])
    subgraph = graph.subgraph(signature)
    positions = next(node.input(1) for node in subgraph.nodes if node.op == "ADD" and node.input(1).rank == 2)
    positions.set_values(np.ascontiguousarray(-positions.values()))
    save_graph(graph, files["dynamic"])
    if rows_hide_it:  # as if no sample ran at that length
        monkeypatch.setattr("litepick.core.worker_pool.Worker", InProcessWorker)
        monkeypatch.setattr("litepick.check.gates.ShortestFit", lambda *_: Session(source.folder.model, SIGNATURE))
    verdict = checked(source, files)["dynamic"].accuracy
    assert verdict.status == "failed"
    assert ("when a text is padded to only" in verdict.detail) == rows_hide_it


def test_an_npu_compiler_gets_only_the_full_length(prepared, tmp_path):
    source, files = variants_with_lengths(prepared, tmp_path, "fp32")
    with _at_full_length(checked(source, files)["fp32"], source.source.main_entry_point) as (artifact, file):
        assert list(read_graph(file).signatures) == [SIGNATURE]
        assert len(read_graph(file).subgraphs) == 1
        assert not artifact.has_shorter_signatures
