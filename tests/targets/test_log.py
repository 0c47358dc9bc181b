import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from litepick.targets.bench import CandidateFailed
from litepick.targets.benchmark_model.log import Log, ProfileRow, Replacement
from litepick.targets.benchmark_model.verdict import proven_round
from tests.support.benchmark_logs import delegation, log_of

DELEGATES = ["cpu", "xnnpack", "gpu", "nnapi", "coreml"]
NO = None
TRIALS = 1000

# file: delegate, verdict, (nodes, total, partitions), kernels, init, first, mean, memory
PUBLISHED = {
    "android_gpu_full": ("GPU", "full", (511, 511, 1), 1, 5427664, 278757, 285406, (113.648, 132.188)),
    "android_gpu_partial": ("GPU", "partial", (54, 559, 3), 1, 2038703, 304099, 277358, (119.875, 155.484)),
    "android_gpu_partial_movenet": ("GPU", "partial", (100, 157, NO), 1, 2957120, NO, NO, NO),
    "android_gpu_full_op_profile_2020": ("GPU", "full", NO, 1, 1451507, 11147, 8680.33, (63.4883, 63.4883)),
    "android_nnapi_full": ("NNAPI", "full", (31, 31, 1), NO, 66002, 637079, 1885.74, (7.40234, 7.83203)),
    "android_nnapi_partial": ("NNAPI", "partial", NO, 44, 126059, 32942, 12167.6, NO),
    "android_nnapi_partial_op_profile": ("NNAPI", NO, NO, 3, NO, NO, NO, NO),
    "android_nnapi_failed": ("NNAPI", "failed", NO, NO, NO, NO, NO, NO),
    "android_nnapi_silent_cpu_fallback": ("NNAPI", "none", NO, NO, 34939, 130492, 112533, (6.70312, 63.4023)),
    "android_nnapi_fallback_to_xnnpack": ("NNAPI", "none", NO, NO, 123396, 362227, 281831, (95.4609, 122.793)),
    "android_xnnpack_partial": ("XNNPACK", NO, (508, 511, 7), NO, 113244, 308074, 277466, (96.375, 123.676)),
    "android_cpu_2019": ("XNNPACK", NO, NO, NO, 9933, 127425, 66767.6, NO),
    "ios_metal_partial": ("GPU", NO, (29, 31, NO), NO, NO, NO, NO, NO),
    "litert2_gpu_results_block": ("GPU", NO, NO, NO, 23744730, 7441040, 7430200, (6391.74, 6391.74)),
    "rig_plain_cpu": ("XNNPACK", NO, NO, NO, 717, 11176, 5286.43, (3.58594, 9.35156)),
    "rig_xnnpack": ("XNNPACK", "partial", (30, 31, 3), 2, 2799, 2561, 832.63, (7.33594, 11.2578)),
    "rig_nnapi_partial": ("NNAPI", "partial", (124, 157, 6), 3, 2970, 582, 18.0262, (6.76562, 7.67188)),
    "rig_unknown_flag": ("GPU", NO, NO, NO, 2922, 2877, 765.232, (7.47656, 11.3516)),
}
# The one delegate that each of these proves. The other files prove none.
PROVES = {
    "android_gpu_full": "gpu",
    "android_gpu_partial": "gpu",
    "android_gpu_full_op_profile_2020": "gpu",
    "android_nnapi_full": "nnapi",
    "android_xnnpack_partial": "xnnpack",
    "android_cpu_2019": "cpu",
    "rig_plain_cpu": "cpu",
    "rig_xnnpack": "xnnpack",
    "rig_nnapi_partial": "nnapi",
}
# What really ran in the files that have timings and prove nothing.
ALSO_RAN = {
    "android_nnapi_partial": "nnapi",
    "android_nnapi_silent_cpu_fallback": "cpu",
    "android_nnapi_fallback_to_xnnpack": "xnnpack",
    "rig_unknown_flag": "xnnpack",
}


@pytest.fixture(scope="module")
def published(test_data):
    return {file.stem: file.read_text() for file in (test_data / "logs").glob("*.txt")}


def proven(text):
    """The rounds that a log yields, by the delegate under whose name they would be recorded."""
    log, found = Log(text), {}
    for delegate in DELEGATES:
        try:
            found[delegate] = proven_round(log, delegate)
        except CandidateFailed:
            continue
    return found


def outcome(text, delegate, exit_code=0):
    with pytest.raises(CandidateFailed) as raised:
        proven_round(Log(text), delegate, exit_code)
    return raised.value.outcome


@pytest.mark.parametrize("name", PUBLISHED)
def test_published_logs_give_their_values(published, name):
    assert published.keys() == PUBLISHED.keys()
    delegate, verdict, nodes, kernels, *timings, memory = PUBLISHED[name]
    log = Log(published[name])
    counts = [(one.nodes, one.total, one.partitions) for one in log.replacements if one.delegate == delegate]
    assert counts == ([nodes] if nodes else [])
    assert (log.applied.get(delegate), log.kernels(delegate), log.memory_mb) == (verdict, kernels, memory)
    assert [log.init_us, log.first_us, log.mean_us] == pytest.approx(timings)
    assert log.is_one_run
    assert list(proven(published[name])) == ([PROVES[name]] if name in PROVES else [])


def test_published_logs_give_their_finer_points(published):
    logs = {name: Log(text) for name, text in published.items()}
    refusals = logs["android_gpu_partial"].refused_ops
    assert (len(refusals), len(dict(refusals))) == (15, 13)
    assert len(logs["android_gpu_partial_movenet"].refused_ops) == 10
    assert logs["android_nnapi_fallback_to_xnnpack"].replacements == [Replacement("XNNPACK", 510, 559, 11, 0)]
    assert logs["android_nnapi_partial_op_profile"].profile == [
        ProfileRow("TfLiteNnapiDelegate", 3, 149.483),
        ProfileRow("STRIDED_SLICE", 6, 8.347),
        ProfileRow("RESIZE_NEAREST_NEIGHBOR", 2, 0.879),
    ]
    timing = proven_round(logs["android_xnnpack_partial"], "xnnpack")
    assert (timing.typical_ms, timing.p95_ms, timing.runs) == (273.231, 293.513, 25)
    assert outcome(published["android_nnapi_failed"], "nnapi") == "refused"
    assert outcome(published["android_nnapi_silent_cpu_fallback"], "nnapi") == "refused"
    assert outcome(published["rig_unknown_flag"], "gpu") == "unavailable"


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("INFO: CoreML delegate: 75 nodes delegated out of 77 nodes, with 2 partitions.", ("COREML", 75, 77)),
        ("Replacing 63 node(s) with delegate (TfLiteGpuDelegateV2) node, yielding 2 partitions.", ("GPU", 63, None, 2)),
        ("No operations will run on the GPU, and all 31 operations will run on the CPU.", ("GPU", 0, 31)),
        ("First 160 operations will run on the GPU, and the remaining 7 on the CPU.", ("GPU", 160, 167)),
    ],
)
def test_every_wording_of_a_count(line, expected):
    assert Log(line).replacements == [Replacement(*expected)]


@pytest.mark.parametrize(
    "prefix",
    ["", "09-07 12:32:01.199  293  293 I tflite  : ", "I/tflite  ( 293): ", "2025-01-02 14:21:10.6+0800 A B[3:9] "],
)
def test_a_whole_run_gives_its_figures_under_any_prefix(prefix):
    text = "".join(f"{prefix}{line}\r\n" for line in log_of(*delegation("GPU", 2, 3)).splitlines())
    (delegate, found), *others = proven(text).items()
    assert (delegate, others) == ("gpu", [])
    assert (found.typical_ms, found.statistic, found.p95_ms, found.runs) == (1.9, "median", 2.1, 50)
    assert (found.load_ms, found.first_ms, found.peak_memory_mb) == (6, 4, 4.5)


def test_slow_and_instant_runs():
    slow = log_of(mean=1599060).replace("avg=1599060", "avg=1.59906e+06").replace("): 1599060", "): 1.59906e+06")
    assert proven(slow)["cpu"].mean_ms == 1599.06
    instant = (
        "Loaded model m\ncount=9 curr=0(all same) p5=0 median=0 p95=0\n"
        "Inference timings in us: Init: 5, First inference: 0, Warmup (avg): nan, Inference (avg): 0"
    )
    assert proven(instant)["cpu"].typical_ms == 0.001


@pytest.mark.parametrize(
    ("middle", "delegate", "expected"),
    [
        (["WARN: Unconsumed cmdline flags: --use_coreml=true"], "coreml", "unavailable"),
        (["WARN: GPU acceleration is unsupported on this platform."], "gpu", "unavailable"),
        (["INFO: GPU delegate created."], "gpu", "unproven"),
        (delegation("GPU", 0, 3) + delegation("XNNPACK", 3, 3), "gpu", "refused"),
        (["INFO: Created TensorFlow Lite XNNPACK delegate for CPU."], "cpu", "unproven"),
        (delegation("GPU", 2, 3) + delegation("XNNPACK", 1, 2), "xnnpack", "unproven"),
        (delegation("XNNPACK", 3, 3)[:1] + delegation("GPU", 3, 3)[1:], "gpu", "unproven"),
        (["Disable NNAPI cpu: [0]", *delegation("NNAPI", 3, 3)], "nnapi", "unproven"),
        (["ERROR: Failed to apply GPU delegate."], "metal", "refused"),
        ([*delegation("GPU", 3, 3), "ERROR: Node number 3 (TfLiteGpuDelegateV2) failed to invoke."], "gpu", "failed"),
    ],
)
def test_a_run_with_plausible_timings_and_no_proof_has_a_named_outcome(middle, delegate, expected):
    assert outcome(log_of(*middle), delegate) == expected


def test_nnapi_with_only_its_cpu_driver_is_unproven():
    assert outcome(log_of(*delegation("NNAPI", 3, 3), accelerators="nnapi-reference"), "nnapi") == "unproven"


@pytest.mark.parametrize(("exit_code", "expected"), [(1, "failed"), (134, "crashed"), (255, "crashed")])
def test_timings_before_a_bad_exit_do_not_count(exit_code, expected):
    assert outcome(log_of(), "cpu", exit_code) == expected


def check_cuts_and_mixes(runs, trials):
    """`runs`: pairs of a log and the delegate that really ran in it. Returns how many successes were checked."""
    really_ran = {Log(text).mean_us / 1000: delegate for text, delegate in runs if delegate}
    chance, successes = random.Random(5), 0
    for _ in range(trials):
        text = cut_or_mix(chance, *(text for text, _ in chance.sample(runs, 2)))
        for delegate, found in proven(text).items():
            assert really_ran.get(found.mean_ms) == delegate, text
            successes += 1
    return successes


def cut_or_mix(chance, first, second):
    """The second run always keeps the line on which it loads its model, or an earlier one.

    A splice within the few lines after that one is, to the letter, a log that a single run could have printed.
    """
    start, end = sorted(chance.randrange(len(first) + 1) for _ in range(2))
    piece = chance.choice([first, first[:end], first[start:], first[start:end]])
    kind = chance.choice(["cut", "before", "after", "woven"])
    if kind == "cut":
        return piece
    if "Loaded model" not in second or kind == "before":
        return f"{second}\n{first[:end]}"
    rest = second[chance.randrange(second.index("Loaded model") + 1) :]
    if kind == "after":
        return f"{piece}\n{rest}"
    queues = [piece.splitlines(), rest.splitlines()]
    order = [number for number, lines in enumerate(queues) for _ in lines]
    chance.shuffle(order)
    return "\n".join(queues[number].pop(0) for number in order)


def test_cut_and_mixed_published_logs_never_give_a_false_success(published):
    runs = [(text, (PROVES | ALSO_RAN).get(name)) for name, text in sorted(published.items())]
    assert check_cuts_and_mixes(runs, TRIALS) > TRIALS / 50


def test_cut_and_mixed_logs_never_give_a_false_success():
    middles = [
        ([], "cpu"),
        (delegation("GPU", 3, 3), "gpu"),
        (delegation("GPU", 0, 3), "cpu"),
        (delegation("NNAPI", 1, 3) + delegation("XNNPACK", 2, 3), "nnapi"),
        (delegation("NNAPI", 0, 3) + delegation("XNNPACK", 3, 3), "xnnpack"),
        (delegation("XNNPACK", 2, 3), "xnnpack"),
        (delegation("COREML", 2, 3), "coreml"),
    ]
    runs = [(log_of(*middle, mean=1000 + 111 * place), ran) for place, (middle, ran) in enumerate(middles)]
    assert check_cuts_and_mixes(runs, TRIALS) > TRIALS / 50


@given(st.lists(st.tuples(st.integers(0, 900), st.text("0123456789e+-.=: \n[],", max_size=30)), max_size=4))
def test_a_garbled_log_is_a_finding_or_a_sound_round(edits):
    text = log_of(*delegation("GPU", 2, 3))
    for place, noise in edits:
        text = text[:place] + noise + text[place:]
    assert all(found.typical_ms > 0 and found.runs > 0 for found in proven(text).values())
