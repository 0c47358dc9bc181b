"""A stand-in for LiteRT 2's benchmark_model, of which no build for Linux on x86 is packaged.

It is a shell script with the real tool's flags, log lines and files. Like the real one, it runs on XNNPACK and exits 0
when an accelerator's libraries cannot be found. Its runtime info is written by LiteRT's own protobuf module.
"""

import struct
import subprocess
import sys
from functools import cache

from tests.support.benchmark_logs import write_script

FLAGS = """graph signature_to_run_for use_cpu use_gpu use_npu dispatch_library_path compiler_plugin_library_path
    gpu_backend gpu-precision gpu_serialization_dir gpu_model_cache_key result_file_path model_runtime_info_output_file
    input_layer_value_range num_threads num_runs min_secs max_secs warmup_runs warmup_min_secs"""
QUALCOMM = [
    "libLiteRtDispatch_Qualcomm.so",
    "libQnnSystem.so",
    "libQnnHtp.so",
    "libQnnHtpV75Stub.so",
    "libQnnHtpV75Skel.so",
]
MEDIANS_MS = {"TfLiteXNNPackDelegate": 8.0, "LITERT_CL": 2.0, "LITERT_OPENGL": 3.0, "DispatchDelegate": 0.5}

# In a process of its own, because this module and TensorFlow's twin of it cannot share one.
_WRITE_RUNTIME_INFO = """
import sys
from ai_edge_litert.model_runtime_info_pb2 import ModelRuntimeDetails
for name in sys.argv[1:]:
    node = {"id": 3, "delegate_node_details": {"delegate_name": name, "tflite_node_ids_replaced": [0, 1, 2]}}
    subgraph = {"subgraph_id": 0, "nodes": [node], "execution_plan": [3]}
    print(ModelRuntimeDetails(subgraphs=[subgraph]).SerializeToString().hex())
"""
_SCRIPT = r"""
if [ "$1" = --help ]; then
    echo '    --qualcomm_htp_performance_mode (HTP performance mode.); default: default;'
    printf '\t--%s=\tstring\toptional\n' {flags} >&2
    exit 0
fi
printf '%s\n' "$@" >arguments
kernel=TfLiteXNNPackDelegate result=/dev/null
for flag; do
    case $flag in
        --graph=*) [ -s "${{flag#*=}}" ] || {{ echo "ERROR: Failed to load model." >&2; exit 1; }} ;;
        --use_gpu=true) kernel=LITERT_CL ;;
        --gpu_backend=opengl) kernel=LITERT_OPENGL ;;
        --use_npu=true) echo "INFO: [npu_registry.cc:30] NPU accelerator registered." >&2 ;;
        --dispatch_library_path=*)
            [ -s "${{flag#*=}}/libLiteRtDispatch_Qualcomm.so" ] && [ -s "${{LD_LIBRARY_PATH%%:*}}/libQnnHtp.so" ] &&
                [ -s "$ADSP_LIBRARY_PATH/libQnnHtpV75Skel.so" ] && kernel=DispatchDelegate ;;
        --result_file_path=*) result=${{flag#*=}} ;;
        --model_runtime_info_output_file=*) info=${{flag#*=}} ;;
    esac
done
{fault}
case $kernel in
{cases}
esac
echo "INFO: [benchmark_litert_model.h:100] Inference (avg):      1.00 ms (50 runs)" >&2
"""


def result_file(median_ms, runs=50):
    """A `BenchmarkResult`, encoded by hand from benchmark_result.proto, for which no package has a module."""
    times = [1.1, 0.9, 2, 0.1, 1, 0.9, 1.5, 40, 4, 2]  # as multiples of the median, in the order of the fields
    latency = b"".join(struct.pack("<Bf", field << 3 | 5, one * median_ms) for field, one in enumerate(times, 1))
    memory, counts = b"\x08\x80\x08\x10\x80\x10", bytes([2 << 3, runs])  # 1 MB after loading, and 2 MB in all
    return b"".join(
        bytes([field << 3 | 2, len(part)]) + part for field, part in enumerate([latency, memory, counts], 2)
    )


@cache
def _runtime_info():
    printed = subprocess.check_output([sys.executable, "-c", _WRITE_RUNTIME_INFO, *MEDIANS_MS], text=True)
    return dict(zip(MEDIANS_MS, map(bytes.fromhex, printed.split()), strict=True))


def write_tool(file, fault="", flags=FLAGS):
    """It serves models of three nodes. `fault` is shell code that runs once `kernel`, `info` and `result` are set."""

    def printing(data):
        return "printf '" + "".join(f"\\{byte:03o}" for byte in data) + "'"

    cases = "\n".join(
        f'{kernel}) {printing(_runtime_info()[kernel])} >"$info"; {printing(result_file(ms))} >"$result" ;;'
        for kernel, ms in MEDIANS_MS.items()
    )
    return write_script(file, _SCRIPT.format(flags=" ".join(flags.split()), fault=fault, cases=cases))


def write_libraries(folder, names=QUALCOMM):
    folder.mkdir(parents=True)
    for name in names:
        (folder / name).write_text(name)
    return str(folder)
