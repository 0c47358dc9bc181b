"""Tuning, which times the steps against each other on this machine.

Each step of the chain and each trial is a contender. The leader is the contender that a load would use without
tuning, and the others are its rivals. In each round, every open contender takes one short turn of running the model.
A text model with several lengths runs at its typical length.
"""

import fcntl
import math
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from litepick.bundle.loaders.python import Json, Tensors
from litepick.bundle.loaders.python.engine import _Engine
from litepick.bundle.loaders.python.history import _History, _history_file
from litepick.bundle.loaders.python.machine import (
    _is_hot,
    _is_saving_power,
    _machine_model,
    _memory_mb,
    _platform_name,
)
from litepick.bundle.loaders.python.manifest import _Shipped
from litepick.bundle.loaders.python.start import _start_for_timing, _supported_artifact
from litepick.bundle.loaders.python.tuning_state import _TuningState

_MAX_ROUNDS = 20
_MIN_ROUNDS = 7  # with fewer rounds, even winning all of them could be luck
_MIN_ROUNDS_TO_JUDGE_SPEED = 3
_MAX_TURN_SECONDS = 0.25
_MAX_RUNS_PER_TURN = 50
# A rival wins a round if it needs less than this share of the leader's time. The margin is there because two starts
# of the same step can differ by several percent.
_WINNING_RATIO = 0.9
# A trial is given up after one crash. The chain's steps are known to work, so their crashes are more likely kills.
_MAX_CRASHES_OF_CHAIN_STEP = 3


@dataclass(eq=False)
class _Contender:
    number: int
    step: Json
    outcome: str = "not_tried"
    engine: _Engine | None = None
    inputs: Tensors = field(default_factory=dict)
    load_ms: float | None = None
    rounds_ms: list[float] = field(default_factory=list)  # the median time of each of its turns
    full_length_ms: float | None = None  # known only for a leader whose turns are at a shorter length

    @property
    def median_ms(self) -> float:
        return statistics.median(self.rounds_ms)

    def beats(self, leader: "_Contender") -> bool:
        """Applies a sign test to the rounds that both ran. Luck alone passes it about once in a hundred times."""
        wins = [ours < _WINNING_RATIO * theirs for ours, theirs in zip(self.rounds_ms, leader.rounds_ms, strict=False)]
        # By chance, n rounds give n/2 wins with a standard deviation of sqrt(n)/2. This asks for 2.5 deviations more.
        return len(wins) >= _MIN_ROUNDS and sum(wins) >= len(wins) / 2 + 1.25 * math.sqrt(len(wins))

    def is_far_behind(self, leader: "_Contender") -> bool:
        """Says whether even its best round was much slower than the leader. Few rounds call for a wider gap."""
        ratio = 3 if len(self.rounds_ms) < _MIN_ROUNDS_TO_JUDGE_SPEED else 1.5
        return min(self.rounds_ms) > ratio * leader.median_ms


class _Tuner:
    def __init__(self, shipped: _Shipped, seconds: float, cancelled: Callable[[], bool]) -> None:
        self._shipped, self._seconds, self._cancelled, self._was_cancelled = shipped, seconds, cancelled, False
        self._deadline = time.perf_counter() + seconds
        self._contenders = [_Contender(number, step) for number, step in enumerate(shipped.chain + shipped.trials)]
        self._budgets = {name: limit for name, limit in (shipped.plan.get("budgets") or {}).items() if limit}
        self._state = _TuningState(shipped)
        self._winner: int | None = None

    @property
    def _open_contenders(self) -> list[_Contender]:
        return [contender for contender in self._contenders if contender.engine]

    @property
    def _seconds_left(self) -> float:
        return self._deadline - time.perf_counter()

    def tune(self) -> Json:
        if reason := self._reason_to_stop():
            return self._record(reason)
        try:
            self._state.file.parent.mkdir(parents=True, exist_ok=True)
            with self._state.file.with_name("tuning.lock").open("a") as lock:
                # Two tunings at once would slow each other down, and mistake each other's attempts for crashes.
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                self._state = _TuningState(self._shipped)  # the last holder of the lock may have changed the file
                # If nothing can be saved, a step that crashes would crash again at every call, so none is tried.
                outcome = self._race() if self._state.save() else "failed"
                if outcome == "out_of_time":
                    self._state.timeouts += 1
                    self._state.save()
                return self._record(outcome)
        except OSError as error:
            return self._record("busy" if isinstance(error, BlockingIOError) else "failed")

    def _race(self) -> str:
        """Starts the contenders, times them and closes them. Returns the outcome of the whole tuning."""
        chain_length = len(self._shipped.chain)
        chain, trials = self._contenders[:chain_length], self._contenders[chain_length:]
        try:
            for leader in chain:
                if reason := self._reason_to_stop():
                    return reason
                if self._start(leader, is_rival=False):
                    break
            else:
                return "failed"
            # The trials start first, because the rest of the chain is usually slower than the leader.
            for rival in trials + chain[leader.number + 1 :]:
                if reason := self._reason_to_stop():
                    return reason
                # Once there is one rival, half of the time is kept for the rounds.
                if len(self._open_contenders) == 1 or self._seconds_left > self._seconds / 2:
                    self._start(rival, is_rival=True)
            reason_for_no_result = self._time_rounds(leader)
        finally:
            for contender in self._open_contenders:
                self._close(contender)
            working = {contender.number for contender in self._contenders if contender.outcome == "ok"}
            self._state.crashes = [number for number in self._state.crashes if number not in working]
            self._state.save()
        return reason_for_no_result or self._decide(leader)

    def _start(self, contender: _Contender, is_rival: bool) -> bool:
        """Opens and checks a contender, and returns whether it can be timed. If not, its `outcome` says why."""
        contender.outcome = "unavailable"
        with self._guarded(contender):
            artifact = _supported_artifact(self._shipped, contender.step)
            if reason := self._reason_not_to_start(contender, artifact, is_rival):
                contender.outcome = reason
                return False
            memory_before, began = _memory_mb(), time.perf_counter()
            contender.engine = _start_for_timing(self._shipped, contender.step, artifact)
            contender.load_ms = 1000 * (time.perf_counter() - began)
            self_check_failure = contender.engine.self_check()
            contender.inputs = contender.engine.sample_inputs(contender.engine.typical)
            used = {"load_ms": contender.load_ms, "memory_mb": _memory_mb() - memory_before}
            is_over_budget = any(amount > self._budgets.get(name, math.inf) for name, amount in used.items())
            contender.full_length_ms = None if is_rival else self._time_full_length(contender.engine)
            if self_check_failure:
                contender.outcome = "inaccurate"
            else:
                contender.outcome = "over_budget" if is_rival and is_over_budget else "ok"
        if contender.outcome != "ok":
            self._close(contender)
        return contender.outcome == "ok"

    def _time_full_length(self, engine: _Engine) -> float | None:
        """Returns the time at the full length, if `enough_ms` needs it and the rounds will not give it."""
        if engine.typical is engine.first or "enough_ms" not in self._budgets:
            return None
        inputs = engine.sample_inputs(engine.first)
        times_ms = engine.time(engine.first, inputs, _MAX_TURN_SECONDS, _MAX_RUNS_PER_TURN, self._is_cancelled)
        return statistics.median(times_ms) if times_ms else None

    def _reason_not_to_start(self, contender: _Contender, artifact: Json, is_rival: bool) -> str | None:
        last_of_chain = len(self._shipped.chain) - 1
        history = _History(_history_file(self._shipped, contender.step, artifact), lock=False)
        if history.ban_reason and contender.number != last_of_chain:
            return "inaccurate" if history.self_check_failure else "crashed"
        max_crashes = _MAX_CRASHES_OF_CHAIN_STEP if contender.number <= last_of_chain else 1
        if self._state.crashes.count(contender.number) >= max_crashes:
            return "crashed"
        return "unchecked" if is_rival and not artifact.get("self_check") else None

    def _time_rounds(self, leader: _Contender) -> str | None:
        """Runs the rounds. Returns None if they are enough for a decision, and otherwise the reason why not."""
        turn_seconds = min(_MAX_TURN_SECONDS, self._seconds / (2 * _MAX_ROUNDS * len(self._open_contenders)))
        for rounds_done in range(_MAX_ROUNDS):
            contenders = self._open_contenders
            if len(contenders) == 1 and rounds_done >= _MIN_ROUNDS_TO_JUDGE_SPEED:
                break
            # Each round begins with the next contender, so that a drift in speed affects all of them alike.
            first = rounds_done % len(contenders)
            for contender in contenders[first:] + contenders[:first]:
                if reason := self._reason_to_stop():
                    return None if reason == "out_of_time" and rounds_done >= _MIN_ROUNDS else reason
                self._take_turn(contender, turn_seconds)
            if not leader.engine:
                return "failed"
            if self._is_cancelled():
                return "cancelled"
            self._drop_slow_rivals(leader, _MIN_ROUNDS - rounds_done - 1, turn_seconds)
        return None

    def _drop_slow_rivals(self, leader: _Contender, rounds_needed: int, turn_seconds: float) -> None:
        """Closes the rivals that are far behind the leader.

        If the rounds that a decision still needs would not fit in the time left, it also closes the slowest rivals
        until they do fit or only one rival remains.
        """
        rivals = [contender for contender in self._open_contenders if contender is not leader]
        for rival in sorted(rivals, key=lambda rival: -rival.median_ms):
            contenders = self._open_contenders
            round_seconds = sum(turn_seconds + contender.median_ms / 1000 for contender in contenders)
            is_short_of_time = rounds_needed > 0 and rounds_needed * round_seconds > self._seconds_left
            if (is_short_of_time and len(contenders) > 2) or rival.is_far_behind(leader):
                self._close(rival)

    def _take_turn(self, contender: _Contender, seconds: float) -> None:
        engine = contender.engine
        assert engine
        contender.outcome = "failed"
        with self._guarded(contender):
            if times_ms := engine.time(
                engine.typical, contender.inputs, seconds, _MAX_RUNS_PER_TURN, self._is_cancelled
            ):
                contender.rounds_ms.append(statistics.median(times_ms))
            contender.outcome = "ok"
        if contender.outcome != "ok":
            self._close(contender)

    def _decide(self, leader: _Contender) -> str:
        """Stores the fastest rival that beats the leader as the winner, unless the leader is fast enough already."""
        is_fast_enough = (leader.full_length_ms or leader.median_ms) <= self._budgets.get("enough_ms", -math.inf)
        candidates = [] if is_fast_enough else self._contenders
        faster = [contender for contender in candidates if contender.outcome == "ok" and contender.beats(leader)]
        winner = min(faster, key=lambda contender: contender.median_ms).number if faster else None
        self._state.finished, self._state.winner, self._state.beaten = True, winner, leader.number
        if not self._state.save():
            return "failed"
        self._winner = winner
        return "adopted" if faster else "kept"

    def _is_cancelled(self) -> bool:
        self._was_cancelled = self._was_cancelled or self._cancelled()
        return self._was_cancelled

    def _reason_to_stop(self) -> str | None:
        if self._is_cancelled():
            return "cancelled"
        if _is_hot():
            return "hot"
        if _is_saving_power():
            return "power_saving"
        return "out_of_time" if self._seconds_left <= 0 else None

    @contextmanager
    def _guarded(self, contender: _Contender) -> Iterator[None]:
        """Suppresses any error in the block. If the process dies in it, that counts as a crash of this contender."""
        self._state.save(running=contender.number)
        with suppress(Exception):
            yield

    def _close(self, contender: _Contender) -> None:
        if contender.engine:
            with self._guarded(contender):
                contender.engine.close()
            contender.engine = None

    def _record(self, outcome: str) -> Json:
        """Builds the record that `tune` returns. It has no error messages, because those can contain paths."""
        manifest = self._shipped.manifest
        steps = [
            {key: contender.step.get(key) for key in ("delegate", "artifact", "options")}
            | {
                "sha256": manifest["artifacts"].get(contender.step.get("artifact"), {}).get("sha256"),
                "outcome": contender.outcome,
                "rounds_ms": [round(ms, 4) for ms in contender.rounds_ms],
                "load_ms": contender.load_ms and round(contender.load_ms, 4),
            }
            for contender in self._contenders
        ]
        return {
            "litepick_tuning": 1,
            "outcome": outcome,
            "source_sha256": manifest["model"].get("source_sha256"),
            "runtime": self._shipped.plan.get("runtime"),
            "device": {"platform": _platform_name(), "model": _machine_model() or None, "emulator": False},
            "winner": self._winner,
            "steps": steps,
        }
