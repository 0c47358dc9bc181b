"""LiteRT 2's benchmark tool, through a stand-in on this machine. The devices rig runs it behind a real adbd."""

import random
import threading
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from types import SimpleNamespace

import numpy as np
import pytest

from litepick.config.target import TargetSettings
from litepick.core.errors import TargetError
from litepick.records.measurement import Device
from litepick.targets.bench import CandidateFailed
from litepick.targets.connections.local import LocalConnection
from litepick.targets.litert_benchmark.bench import LiteRtBenchmarkBench
from litepick.targets.litert_benchmark.files import TOOL, Files
from litepick.targets.litert_benchmark.inputs import input_flags
from litepick.targets.litert_benchmark.result import read_round
from litepick.targets.machine import Machine
from litepick.tflite.reader import read_graph
from tests.support.graphs import Net
from tests.support.jobs import job_for
from tests.support.litert_tool import FLAGS, QUALCOMM, result_file, write_libraries, write_tool

PHONE = Device(platform="android", abi="arm64-v8a", soc_model="SM8650")


def opened(folder, fault="", flags=FLAGS, libraries=QUALCOMM):
    settings = TargetSettings(
        runner="adb",
        benchmark_model=str(write_tool(folder / "tool", fault, flags)),
        libraries=write_libraries(folder / "libraries", libraries),
    )
    machine = Machine(LocalConnection(), SimpleNamespace(describe=lambda _: PHONE), str(folder / "phone"))
    bench = LiteRtBenchmarkBench(machine, settings, "LiteRT 2.3")
    return bench, bench.open()


def test_each_accelerator_is_asked_for_proven_and_timed(tmp_path, model):
    bench, device = opened(tmp_path)
    assert device.delegates == ["npu", "gpu", "xnnpack"]
    assert "no NNAPI" in device.missing["nnapi"] and "cannot leave XNNPACK out" in device.missing["cpu"]
    rounds = [bench.time(job_for(model, name), 0.1, 5) for name in device.delegates]
    assert [one.typical_ms for one in rounds] == [0.5, 2, 8]
    found = rounds[1]
    assert (found.p95_ms, found.load_ms, found.first_ms, found.peak_memory_mb, found.runs) == (3, 80, 8, 2, 50)

    assert bench.prove(job_for(model, "npu")).coverage is None
    assert "--qualcomm_htp_performance_mode=high_performance" in (tmp_path / "phone/arguments").read_text().split()
    proof = bench.prove(replace(job_for(model, "gpu", allow_fp16=False), gpu_backend="opengl"))
    assert (proof.coverage.delegated, proof.coverage.gpu_backend, proof.outputs) == (3, "opengl", None)
    assert {"--gpu-precision=fp32", "--num_threads=2"} <= set((tmp_path / "phone/arguments").read_text().split())


@pytest.mark.parametrize(
    ("delegate", "fault", "outcome", "detail"),
    [
        ("npu", "kernel=TfLiteXNNPackDelegate; echo 'Fully accelerated: True'", "unproven", "none on the NPU"),
        ("npu", "echo 'ERROR: [d.cc:1] Failed to create a dispatch delegate kernel: old'", "refused", "kernel: old"),
        ("npu", "kernel=LITERT_CL", "unproven", "another accelerator took part: the GPU"),
        ("npu", "info=/dev/null", "unproven", "no account"),
        ("gpu", "kernel=TfLiteXNNPackDelegate", "unproven", "none on the GPU"),
        ("gpu", "kernel=TfLiteXNNPackDelegate; echo No operations will run on the GPU", "refused", "took no node"),
        ("gpu", "echo 'ERROR: [b.cc:9] Failed to compile model.'; exit 1", "refused", "could not be applied"),
        ("gpu", "kill -SEGV $$", "crashed", "Segmentation fault"),
        ("xnnpack", "echo 'ERROR: [b.h:3] Run failed: bad index'", "failed", "bad index"),
        ("xnnpack", "result=/dev/null", "unproven", "no whole result"),
    ],
)
def test_a_round_that_proves_nothing_is_not_a_timing(tmp_path, model, delegate, fault, outcome, detail):
    with pytest.raises(CandidateFailed, match=detail) as raised:
        opened(tmp_path, fault)[0].time(job_for(model, delegate), 0.1, 5)
    assert raised.value.outcome == outcome


def test_a_run_on_opencl_does_not_count_where_apps_get_opengl(tmp_path, model):
    with pytest.raises(CandidateFailed, match="it ran on opencl, and the app would use opengl"):
        opened(tmp_path, "kernel=LITERT_CL")[0].prove(replace(job_for(model, "gpu"), gpu_backend="opengl"))


def test_what_is_missing_is_named(tmp_path):
    _, device = opened(tmp_path / "a", flags=FLAGS.replace("gpu-precision", ""), libraries=QUALCOMM[:3])
    assert device.delegates == ["xnnpack"] and "no --gpu-precision" in device.missing["gpu"]
    assert "needs libQnnHtpV*Stub.so, libQnnHtpV*Skel.so: name their folders" in device.missing["npu"]
    with pytest.raises(TargetError, match=r"LiteRT 2\.3, and this build of benchmark_model has no --use_npu"):
        opened(tmp_path / "b", flags="graph use_xnnpack")
    with pytest.raises(TargetError, match="no folder absent"):
        Files(TargetSettings(runner="adb", libraries="absent"), "LiteRT 2.3", PHONE)


def test_googles_files_are_those_of_the_apps_release_and_the_phones_maker(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    published = tmp_path / "site/2.3.0/android_arm64"
    published.mkdir(parents=True)
    for name in (TOOL, "libLiteRt.so", QUALCOMM[0]):
        (published / name).write_bytes(b"\x7fELF" + name.encode())
    own = write_libraries(tmp_path / "own", [*QUALCOMM[1:], "libLiteRtDispatch_GoogleTensor.so", "libQnnHtpPrepare.so"])
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "site")) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        settings = TargetSettings(runner="adb", libraries=own, download_from=f"http://127.0.0.1:{server.server_port}")
        files = Files(settings, "LiteRT 2.3", PHONE)
        assert not files.has_official_tool and files.lacking_for_npu() is None
        assert files.official(TOOL).read_bytes() == b"\x7fELFbenchmark_model" and files.has_official_tool
        assert files.for_npu().keys() == {*QUALCOMM, "libLiteRt.so"}
        with pytest.raises(TargetError, match=r"libLiteRtDispatch_MediaTek\.so: 404.*set `libraries`"):
            Files(settings, "LiteRT 2.3", PHONE.model_copy(update={"soc_model": "MT6991"})).for_npu()
        with pytest.raises(TargetError, match="for arm64-v8a, and this device is x86_64"):
            Files(settings, "LiteRT 2.3", PHONE.model_copy(update={"abi": "x86_64"})).official(TOOL)
        server.shutdown()


def test_google_tensors_library_is_downloaded_from_the_release_that_first_published_it():
    settings, pixel = TargetSettings(runner="adb"), PHONE.model_copy(update={"soc_model": "Tensor G5"})
    assert Files(settings, "LiteRT 2.3", pixel).lacking_for_npu() is None
    assert "needs libLiteRtDispatch_GoogleTensor.so" in Files(settings, "LiteRT 2.2", pixel).lacking_for_npu()


def test_made_up_inputs_stay_in_the_samples_range(tmp_path):
    net = Net()
    net.input("a:b", [1])
    for name in ("ids", "mask"):
        net.output(name, net.op("ABS", [net.input(name, [2], "int32")]))
    model = net.write(tmp_path / "model.tflite")
    job = replace(job_for(model, "xnnpack"), samples=[{"a:b": np.ones(1), "ids": np.array([3, 7]), "mask": np.ones(2)}])
    assert input_flags(job, read_graph(model)) == {"input_layer_value_range": "ids,3,7:mask,1,1.5"}


def test_a_damaged_result_is_sound_or_unproven():
    whole, chance = result_file(2.0), random.Random(0)
    for cut in range(len(whole)):
        with pytest.raises(CandidateFailed, match="unproven"):
            read_round(whole[:cut])
    for _ in range(500):
        data = bytearray(whole)
        data[chance.randrange(len(data))] = chance.randrange(256)
        try:
            found = read_round(bytes(data))
        except CandidateFailed as failure:
            assert failure.outcome == "unproven"
        else:
            assert 0 < found.typical_ms <= found.p95_ms < np.inf
