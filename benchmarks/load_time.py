"""How long a text model takes to load after its first launch, against litepick before it had a weight cache.

The other side is the Python loader of that commit, from the git history. It gets the same file without the shorter
signatures, which litepick did not make then, and which would only slow it down.
"""

import json
import re
import shutil
import statistics
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from benchmarks.line import Line
from benchmarks.projects import PEER_SCRIPTS, call
from litepick.core.files import sha256
from litepick.core.wording import number
from litepick.tflite.graph import Graph
from litepick.tflite.reader import read_graph
from litepick.tflite.writer import save_graph

_EARLIER_COMMIT = "5425b00"
_ROUNDS = 15
_WRITE_LOADER = """
import pathlib, sys
sys.path.insert(0, "pipeline")
from litepick.bundle.loaders import loader_for
pathlib.Path(sys.argv[1]).write_text(loader_for("linux").text(), "utf-8")
"""


def load_time(bundle: Path, work: Path) -> Line:
    """`bundle` is a dist/linux whose first step is on XNNPACK. It is not changed."""
    bundle, work = bundle.resolve(), work.resolve() / "load_time"
    work.mkdir(parents=True)
    manifest = json.loads((bundle / "manifest.json").read_bytes())
    step = manifest["platforms"]["linux"]["chain"][0]
    file, threads = bundle / manifest["artifacts"][step["artifact"]]["path"], str(step["options"]["threads"])
    ours, earlier, cached, uncached = _median_ms(
        work,
        ("loader", bundle, work / "state"),
        ("loader", _earlier_bundle(bundle, manifest, step["artifact"], work), work / "earlier-state"),
        ("runtime", file, threads, work / "weights"),
        ("runtime", file, threads),
    )
    what = "Load time after the first launch, against the loader without a weight cache on a file with one length"
    line = Line.ratio(what, ours, earlier, "ms", at_most=0.5)
    runtime = f"LiteRT alone loads the file in {number(cached)} ms with the cache and {number(uncached)} ms without"
    return replace(line, measured=f"{line.measured}. {runtime}")


def _earlier_bundle(bundle: Path, manifest: dict[str, Any], artifact_name: str, work: Path) -> Path:
    folder = Path(shutil.copytree(bundle, work / "earlier"))
    artifact, signature = manifest["artifacts"][artifact_name], manifest["model"]["signature"]
    graph, file = read_graph(bundle / artifact["path"]), folder / artifact["path"]
    save_graph(Graph(graph.subgraphs[:1], {signature: graph.signatures[signature]}, graph.metadata), file)
    artifacts = manifest["artifacts"] | {artifact_name: artifact | {"sha256": sha256(file), "entry_points": {}}}
    (folder / "manifest.json").write_text(json.dumps(manifest | {"artifacts": artifacts}))

    call(Path(__file__).parents[1], "git", "archive", "--output", work / "earlier.tar", _EARLIER_COMMIT, "pipeline")
    call(work, "tar", "-xf", "earlier.tar")
    call(work, sys.executable, "-c", _WRITE_LOADER, folder / "litepick_model.py")
    return folder


def _median_ms(work: Path, *loads: tuple[str | Path, ...]) -> list[float]:
    """The loads take turns, each in a new process. The first round is the first launch, and does not count."""
    times: list[list[float]] = [[] for _ in loads]
    for _ in range(_ROUNDS + 1):
        for arguments, own in zip(loads, times, strict=True):
            printed = call(work, sys.executable, "-B", PEER_SCRIPTS / "time_load.py", *arguments)
            own += map(float, re.findall(r"load_ms ([\d.]+)", printed))
    return [statistics.median(own[1:]) for own in times]
