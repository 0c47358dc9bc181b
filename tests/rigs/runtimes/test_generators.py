"""A generator's whole loop, with its cache in variables, on the apps' releases of the runtime."""

import pytest

from litepick.records.rows import Rows
from litepick.tflite.decoding import DecodingSession
from litepick.tflite.tested_forms import TESTED_RELEASES
from tests.support.generators import TinyGenerator, check_generator, prepare_generator
from tests.support.other_releases import Job

pytestmark = pytest.mark.rig


@pytest.fixture(scope="module", params=["speech", "text", "prompt"])
def built(request, tmp_path_factory):
    root = tmp_path_factory.mktemp(request.param)
    prepared = prepare_generator(root, TinyGenerator(request.param))
    return prepared, check_generator(root, prepared, ["fp32", "fp16", "dynamic"])


@pytest.mark.parametrize("release", TESTED_RELEASES[:2])
def test_each_file_writes_what_it_wrote_for_the_gate(run_on, built, release):
    prepared, check = built
    generation, signature = prepared.source.generation, prepared.source.main_entry_point.signature
    rows = Rows(prepared.folder.texts.inputs)[:6]
    jobs = [
        Job(variant.path, rows, xnnpack, signature, generation=generation.model_dump())
        for variant in check.variants.values()
        for xnnpack in (True, False)
    ]
    for job, answers in zip(jobs, run_on(release, jobs), strict=True):
        assert not isinstance(answers, str), f"{job.model}: {answers}"
        session = DecodingSession(prepared.folder.root / job.model, signature, xnnpack=job.xnnpack)
        for row, answer in zip(rows, answers, strict=True):
            expected = [int(outputs["next_token"][0]) for outputs in session.calls(row, generation)]
            assert answer["tokens"].tolist() == expected[generation.prefix_length :], job
