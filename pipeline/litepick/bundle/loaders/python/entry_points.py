"""An entry point is a signature that the loader calls.

Most models have one. A generator has `decode` too, and a text model may have one for each shorter length.
"""

from typing import NamedTuple

from litepick.bundle.loaders.python import Json

_DECODE = "decode"
_CPU_DELEGATES = ("cpu", "xnnpack")


class _EntryPoint(NamedTuple):
    signature: str
    inputs: dict[str, Json]
    outputs: dict[str, Json]
    cases: list[Json]  # of its self-check
    stateful: bool  # whether a run changes what the next case of the self-check gives


def _entry_points(model: Json, step: Json, artifact: Json, decode_only: bool) -> list[_EntryPoint]:
    """Returns the entry points that a step's runtime runs. `decode_only` is for a step of `decode`'s own chain.

    A generator's step on the CPU runs both, because a second interpreter would hold all the weights again.
    """
    entry_points = [] if decode_only else [_entry_point(model["signature"], artifact, bool(model.get("stateful")))]
    if decode_only or (model.get("generation") and step["delegate"] in _CPU_DELEGATES):
        # The cases of `decode` are at position 0, where its cache does not matter.
        entry_points.append(_entry_point(_DECODE, artifact["entry_points"][_DECODE], stateful=False))
    later = artifact.get("entry_points") or {}
    shorter = [length["signature"] for length in (model.get("lengths") or {}).get("shorter", [])]
    return entry_points + [_entry_point(name, later[name], stateful=False) for name in shorter if name in later]


def _entry_point(signature: str, described: Json, stateful: bool) -> _EntryPoint:
    inputs, outputs = ({spec["name"]: spec for spec in described[side]} for side in ("inputs", "outputs"))
    return _EntryPoint(signature, inputs, outputs, described.get("self_check") or [], stateful)
