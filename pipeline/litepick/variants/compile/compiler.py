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

_MAX_CAUSE = 300
_VERSION = re.compile(r"Applying plugin with SDK version: \D*(\d+(?:\.\d+){0,2})")
_TAKES_NOTHING = re.compile(r"Partitioned subgraph<\d+>, selected 0 ops")  # as for float on a chip with no fp16
_ERROR = re.compile(r"ERROR: \[[^\]\n]*\] *(?!ERROR: )(\S.*)")
# One op that stays on the CPU is reported as an error too, and stops nothing.
_REFUSES_AN_OP = re.compile(r"LiteRT Op #|QNN op validation failed")


def run_compiler(toolchain: Toolchain, model: Path, subgraph: int, options: Options, output: Path) -> str:
    """Writes `output` and returns the log. Other subgraphs stay as they are, since no check would run them."""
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
            done = subprocess.run(
                [litert / "tools/apply_plugin_main", *(f"--{name}={value}" for name, value in flags.items())],
                cwd=scratch,
                env={**os.environ, "LD_LIBRARY_PATH": os.pathsep.join(path)},
                stdin=subprocess.DEVNULL,
                # Apart, because the maker's library writes to stdout in blocks that would cut the plugin's lines.
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                timeout=TIMEOUT_S,
                preexec_fn=signal_when_parent_dies,
                check=False,
            )
    except subprocess.TimeoutExpired:
        note_accident(f"the NPU compiler gave no answer within {TIMEOUT_S} s")
        raise ModelError(f"{toolchain.maker.name}'s compiler gave no answer within {TIMEOUT_S} s.") from None
    log = done.stderr.decode(errors="replace")
    if is_accident(done.returncode) or "std::bad_alloc" in log:
        note_accident(f"in the NPU compiler, {describe_exit(done.returncode)}")
    if done.returncode and _TAKES_NOTHING.search(log):
        raise Skipped(f"{compiler_name(toolchain, log)} takes no node of it for {toolchain.target}.")
    if done.returncode:  # a good run prints errors too
        silent = "it gave no reason" if done.returncode > 0 else describe_exit(done.returncode)
        cause = cause_in(log) or silent
        raise ModelError(f"{toolchain.maker.name}'s compiler failed for {toolchain.target}: {cause.rstrip('.')}.")
    return log


def cause_in(log: str) -> str | None:
    """The first error that says more than where it was raised."""
    causes = (found[1] for found in _ERROR.finditer(log) if not _REFUSES_AN_OP.match(found[1]))
    return next((plain_line(cause)[:_MAX_CAUSE] for cause in causes), None)


def compiler_name(toolchain: Toolchain, log: str) -> str:
    """Such as `QAIRT 2.50.40`. Not every maker's compiler tells its version."""
    found = _VERSION.search(log)
    return f"{toolchain.title} {found[1]}" if found else toolchain.title
