"""Starting a step."""

from collections.abc import Callable
from contextlib import closing
from functools import partial

from litepick.bundle.loaders.python import Json, LoadError
from litepick.bundle.loaders.python.checksums import _has_hash
from litepick.bundle.loaders.python.engine import _Engine
from litepick.bundle.loaders.python.history import _History, _history_file
from litepick.bundle.loaders.python.machine import _condition_holds
from litepick.bundle.loaders.python.manifest import _Shipped
from litepick.bundle.loaders.python.weight_cache import _WeightCache

_OPTIONS_BY_DELEGATE = {
    "cpu": {"threads"},
    "xnnpack": {"threads", "allow_fp16"},
    "gpu": {"threads", "allow_fp16", "sustained_speed"},
}
# LiteRT's Python API cannot turn these options on.
_ALWAYS_OFF_OPTIONS = {("xnnpack", "allow_fp16"), ("gpu", "sustained_speed")}

_Start = Callable[[Json, bool], _Engine]  # takes a step, and whether it is the last of its chain
_Reasons = list[tuple[str, str]]  # the delegate of each step that was not used, and why


def _start_chain(shipped: _Shipped, chain: list[Json]) -> tuple[_Engine, _Reasons]:
    """Starts the first step that works, and a step for `decode` too if that one needs it."""
    skipped: _Reasons = []

    def start(step: Json, is_last: bool) -> _Engine:
        engine = _start_checked(shipped, step, is_last)
        passed_over = _add_second(shipped, engine, partial(_start_checked, shipped, decode_only=True))
        skipped.extend((delegate, f"for decode, {reason}") for delegate, reason in passed_over)
        return engine

    return _first_that_works(chain, start, skipped, "No step works here."), skipped


def _start_for_timing(shipped: _Shipped, step: Json, artifact: Json) -> _Engine:
    """Starts a step without its self-check, and records nothing. `decode` gets the step that a load would give it."""

    def start_second(second: Json, is_last: bool) -> _Engine:
        own_artifact = _supported_artifact(shipped, second)
        history = _History(_history_file(shipped, second, own_artifact, decode_only=True), lock=False)
        if history.ban_reason and not is_last:
            raise LoadError(history.ban_reason)
        return _Engine(shipped, second, own_artifact, decode_only=True)

    engine = _Engine(shipped, step, artifact)
    _add_second(shipped, engine, start_second)
    return engine


def _add_second(shipped: _Shipped, engine: _Engine, start: _Start) -> _Reasons:
    """Gives an accelerator's engine a second one for `decode`. If no step works for that, it closes the engine."""
    skipped: _Reasons = []
    if engine.needs_second:
        try:
            engine.second = _first_that_works(shipped.decode_chain, start, skipped, "no step works for decode.")
        except LoadError:
            engine.close()
            raise
    return skipped


def _first_that_works(chain: list[Json], start: _Start, skipped: _Reasons, failure: str) -> _Engine:
    """Adds each step that fails to `skipped`. If all do, the error says `failure` and then the reasons."""
    for position, step in enumerate(chain, 1):
        try:
            return start(step, position == len(chain))
        except Exception as error:  # noqa: BLE001 - whatever a runtime raises, the next step may work
            skipped.append((step.get("delegate", "?"), str(error).strip() or type(error).__name__))
    raise LoadError(" ".join([failure, *(f"{name}: {reason.removesuffix('.')}." for name, reason in skipped)]))


def _start_checked(shipped: _Shipped, step: Json, is_last: bool, decode_only: bool = False) -> _Engine:
    """Starts a step unless it is banned, and runs the self-check unless the step has passed it before."""
    artifact = _supported_artifact(shipped, step)
    with closing(_History(_history_file(shipped, step, artifact, decode_only), lock=True)) as history:
        # The last step is tried even if it is banned. Being killed during start-up counts as a crash, so otherwise
        # a few kills could leave the app with no step at all.
        if history.ban_reason and not is_last:
            raise LoadError(history.ban_reason)
        if engine := _WeightCache(shipped, step, artifact).start():
            return engine
        with history.attempt():
            engine = _Engine(shipped, step, artifact, decode_only)
            history.self_check_failure = None if history.passed_self_check else engine.self_check()
            if history.self_check_failure:
                engine.close()
                raise LoadError(history.self_check_failure)
            history.passed_self_check = True
            return engine


def _supported_artifact(shipped: _Shipped, step: Json) -> Json:
    """Returns the manifest's entry for the step's file.

    Raises `LoadError` unless this loader can run the step with exactly the file and options that litepick checked.
    """
    delegate = step["delegate"]
    if delegate not in _OPTIONS_BY_DELEGATE:
        raise LoadError("this loader has no such delegate")
    for condition, wanted in step.get("requires", {}).items():
        if not _condition_holds(condition, wanted):
            raise LoadError(f"it requires {condition}={wanted}")
    for option, value in step["options"].items():
        if option not in _OPTIONS_BY_DELEGATE[delegate] or (value and (delegate, option) in _ALWAYS_OFF_OPTIONS):
            raise LoadError(f"this loader cannot apply {option}={value}")
    artifact: Json = shipped.manifest["artifacts"][step["artifact"]]
    file = shipped.folder / artifact["path"]
    if not _has_hash(shipped, file, artifact["sha256"]):
        raise LoadError(f"{file} does not have the manifest's hash")
    return artifact
