"""The instruction counter is a clock that can be trusted, and each emulated core gets its own kernels."""

import pytest

from tests.support.arm import CPUS, instructions
from tests.support.convnets import convnet
from tests.support.graphs import SIGNATURE

pytestmark = pytest.mark.rig


@pytest.fixture
def count(tmp_path):
    def count_on(cpu, model):
        (file := tmp_path / "model.tflite").write_bytes(model)
        return instructions(file, SIGNATURE, cpu)

    return count_on


def test_the_count_repeats_and_is_in_proportion_to_the_work(count):
    shallow = count("a76", convnet(32, 4))
    assert count("a76", convnet(32, 4)) == pytest.approx(shallow, rel=0.001)
    assert count("a76", convnet(32, 8)) == pytest.approx(2 * shallow, rel=0.02)


def test_each_newer_core_needs_fewer_instructions_for_int8(count):
    a53, a76, i8mm = (count(cpu, convnet(32, 4, int8=True)) for cpu in CPUS)
    assert a53 > 2 * a76 and a76 > 1.1 * i8mm
