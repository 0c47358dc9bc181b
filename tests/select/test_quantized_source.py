"""A quantized source's file is named for what it holds, while settings and stored baselines may call it `fp32`."""

import pytest

from tests.support.results import a_check, a_manifest, a_phone, a_result, a_selection, a_variant, timed

STORED = a_check(a_variant("fp32", "int8"))
CURRENT = a_check(a_variant("int8", artifact={"listed_as": "fp32"}), a_variant("int8_uint8", "int8"))


def measured(check, name, two_threads_ms):
    timings = [timed(name, "xnnpack", 10, threads=1), timed(name, "xnnpack", two_threads_ms, threads=2)]
    return [a_result("pixel", check, a_phone(), timings)]


@pytest.mark.parametrize(("named", "file"), [("fp32", "int8"), ("int8", "int8"), ("fp32_uint8", "int8_uint8")])
def test_policy_variant_finds_the_file_under_either_name(named, file):
    assert a_selection(CURRENT, variant=named).plans["ios"].chain[0].artifact == file


def test_a_baseline_that_calls_the_file_fp32_still_wins_a_tie():
    def lead(baseline):
        return a_selection(CURRENT, measured(CURRENT, "int8", 9.9), baseline=baseline).plans["android"].chain[0]

    assert lead(None).options["threads"] == 1
    assert lead(a_manifest(STORED, measured(STORED, "fp32", 5))).options["threads"] == 2
