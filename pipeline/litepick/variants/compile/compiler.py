"""Runs LiteRT's ahead-of-time compiler as a child process. Its Python wrapper would drop Qualcomm's options."""

import os
import re
import subprocess
import tempfile
from pathlib import Path

from litepick.core.accidents import note_accident
from litepick.core.errors import ModelError
from litepick.core.lifetime import signal_when_parent_dies
from litepick.core.wording import plain_line
from litepick.core.worker import describe_exit, is_accident
from litepick.records.names import Options
from litepick.variants.compile.toolchains import Toolchain, package_folder
from litepick.variants.parents import Skipped

TIMEOUT_S = 1800

_MAX_CAUSE_CHARS = 300
_VERSION = re.compile(r"Applying plugin with SDK version: \D*(\d+(?:\.\d+){0,2})")
_TAKES_NOTHING = re.compile(r"Partitioned subgraph<\d+>, selected 0 ops")  # as for float on a chip with no fp16
_ERROR = re.compile(r"ERROR: \[[^\]\n]*\] *(?!ERROR: )(\S.*)")
# An op that stays on the CPU is logged as an error too, although the compilation goes on.
_REFUSES_AN_OP = re.compile(r"LiteRT Op #|QNN op validation failed")


def run_compiler(toolchain: Toolchain, model: Path, subgraph: int, options: Options, output: Path) -> str:
    """Compiles one subgraph into `output`, and returns the log.

    The other subgraphs are not compiled, since no check would run them.
    """
    litert = package_folder("ai_edge_litert")
    flags = {
        "cmd": "apply",
        "model": model.absolute(),
        "o": output.absolute(),
        "subgraphs": subgraph,
        "soc_manufacturer": toolchain.maker.name,
        "soc_model": toolchain.target,
        "libs": litert / "vendors" / toolchain.maker.package.replace("-", "_") / "compiler",
        **{name: str(value).lower() for name, value in (toolchain.flags | options).items()},
    }
    path = [*map(str, toolchain.libraries), str(litert), *filter(None, [os.environ.get("LD_LIBRARY_PATH")])]
    try:
        with tempfile.TemporaryDirectory() as scratch:
            process = subprocess.run(
                [litert / "tools/apply_plugin_main", *(f"--{name}={value}" for name, value in flags.items())],
                cwd=scratch,
                env={**os.environ, "LD_LIBRARY_PATH": os.pathsep.join(path)},
                stdin=subprocess.DEVNULL,
                # Stdout is kept out of the log, because the maker's library writes to it in blocks that would cut the
                # plugin's lines.
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                timeout=TIMEOUT_S,
                preexec_fn=signal_when_parent_dies,
                check=False,
            )
    except subprocess.TimeoutExpired:
        note_accident(f"the NPU compiler gave no answer within {TIMEOUT_S} s")
        raise ModelError(f"{toolchain.maker.name}'s compiler gave no answer within {TIMEOUT_S} s.") from None
    log = process.stderr.decode(errors="replace")
    if is_accident(process.returncode) or "std::bad_alloc" in log:
        note_accident(f"in the NPU compiler, {describe_exit(process.returncode)}")
    if process.returncode and _TAKES_NOTHING.search(log):
        raise Skipped(f"{compiler_name(toolchain, log)} takes no node of it for {toolchain.target}.")
    if process.returncode:  # only the exit code tells, since a successful run prints errors too
        fallback_cause = "it gave no reason" if process.returncode > 0 else describe_exit(process.returncode)
        cause = cause_in(log) or fallback_cause
        raise ModelError(f"{toolchain.maker.name}'s compiler failed for {toolchain.target}: {cause.rstrip('.')}.")
    return log


def cause_in(log: str) -> str | None:
    """Returns the first error in the log that says more than where it was raised."""
    causes = (match[1] for match in _ERROR.finditer(log) if not _REFUSES_AN_OP.match(match[1]))
    return next((plain_line(cause)[:_MAX_CAUSE_CHARS] for cause in causes), None)


def compiler_name(toolchain: Toolchain, log: str) -> str:
    """Returns a name such as `QAIRT 2.50.40`. It has no version if the compiler does not log one."""
    match = _VERSION.search(log)
    return f"{toolchain.title} {match[1]}" if match else toolchain.title
