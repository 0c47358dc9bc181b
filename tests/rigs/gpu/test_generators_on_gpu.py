"""A generator's first entry point on LiteRT's GPU accelerator, in a file whose other signature has variables."""

import pytest

from litepick.check.index import index_of
from litepick.config.accuracy import AccuracySettings
from litepick.targets.litert.bench import LiteRtBench
from litepick.targets.lock import FOLDER_VARIABLE
from tests.measure.test_generators import BRIEF
from tests.support.generators import TinyGenerator, check_generator, prepare_generator
from tests.support.measuring import Handover

pytestmark = pytest.mark.rig


def test_the_encoder_runs_there_and_gives_the_cpus_context(tmp_path, monkeypatch):
    monkeypatch.setenv(FOLDER_VARIABLE, str(tmp_path / "locks"))
    prepared = prepare_generator(tmp_path, TinyGenerator("speech"))
    index = index_of(check_generator(tmp_path, prepared), prepared.folder, AccuracySettings())
    result = Handover(index, prepared.folder, tmp_path / "state").measure(LiteRtBench("software"), **BRIEF)
    on_gpu = [one for one in result.measurements if one.candidate.delegate == "gpu"]
    assert [(one.outcome, one.detail[:9]) for one in on_gpu] == [("ok", "not timed")] * 2
    assert {(one.accuracy.status, one.coverage.share) for one in on_gpu} == {("passed", 1)}
