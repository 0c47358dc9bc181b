"""Compares the next best file with the one that ships, in size, speed and accuracy."""

from statistics import geometric_mean

from litepick.backends.estimates import cpu_setting, on_platform
from litepick.core.wording import file_size, number, percent
from litepick.records.accuracy import Accuracy
from litepick.records.names import Evidence
from litepick.records.plan import RunnerUp
from litepick.select.classes import Decision
from litepick.select.contender import Contender
from litepick.select.filters import SIZE_BUDGETS
from litepick.select.inputs import is_plain
from litepick.select.preference import shortfall
from litepick.select.untimed import proxy_ratio


def runner_up(decision: Decision) -> RunnerUp | None:
    """Describes the next best file, or returns None if there is none. The decision's default chain must have steps."""
    chain = next(iter(decision.measured), decision.default)
    ours = next(contender for contender in chain.steps if is_plain(contender.artifact))
    rivals = [
        contender
        for contender in chain.group.contenders
        if contender.artifact.name == decision.runner_up
        and (not contender.exclusion or contender.exclusion.setting == "variant")
    ]
    if not rivals:
        return None
    ratio, evidence, speed = _speed(ours, rivals)
    figure, change, accuracy = _accuracy(ours, rivals[0])
    names, sizes = (rivals[0].artifact.name, ours.artifact.name), (rivals[0].artifact.bytes, ours.artifact.bytes)
    is_too_large = any(blocker.setting in SIZE_BUDGETS for blocker in rivals[0].lead_blockers)
    size = f"{file_size(sizes[0] or 0)}{' (over the budget)' * is_too_large} against {file_size(sizes[1] or 0)}"
    return RunnerUp(
        artifact=names[0],
        instead_of=names[1],
        size_ratio=round((sizes[0] or 0) / (sizes[1] or 1), 3),
        latency_ratio=ratio,
        latency_evidence=evidence,
        accuracy_figure=figure,
        accuracy_change=change,
        summary=f"The runner-up to {names[1]} is {names[0]}: {size}; {speed}; {accuracy}.",
    )


def _speed(ours: Contender, rivals: list[Contender]) -> tuple[float | None, Evidence | None, str]:
    """Returns the runner-up's latency divided by the shipped file's, the evidence for that ratio, and a phrase."""
    if ours.timed and (timed := [contender for contender in rivals if contender.timed]):
        target, timing = ours.slowest
        best = min(timed, key=lambda contender: (not contender.can_lead, contender.timings[target].ms))
        ratio = _two_digits(best.timings[target].ms / max(timing.ms, 1e-9))
        tie = not (best.beats(ours, target) or ours.beats(best, target))
        return ratio, target.evidence, f"{'as fast' if tie else _times(ratio)} on {target.name}"
    if ratio_on_proxy := next(filter(None, (proxy_ratio(contender, ours) for contender in rivals)), None):
        return _two_digits(ratio_on_proxy), "proxy", f"{_times(ratio_on_proxy)} on a computer, as a proxy"
    if ours.on_cpu and (ours_ms := _estimated_ms(ours, ours)) and (theirs_ms := _estimated_ms(rivals[0], ours)):
        ratio = _two_digits(theirs_ms / ours_ms)
        return ratio, "predicted", f"{'as fast' if ratio == 1 else _times(ratio)} by the estimates for phones"
    return None, None, "no timing tells them apart"


def _estimated_ms(contender: Contender, step: Contender) -> float | None:
    """Returns a file's mean estimate over the platform's phones, with as many threads as `step` has.

    Returns None for a file that computes in half precision, because its estimates leave that gain out.
    """
    if contender.artifact.fp16_arithmetic:
        return None
    estimates = on_platform(contender.variant.estimates, step.inputs.platform, cpu_setting(step.threads))
    return geometric_mean(estimate.latency_ms for estimate in estimates) if estimates else None


def _accuracy(ours: Contender, rival: Contender) -> tuple[str | None, float | None, str]:
    """Returns the name of the figure that was compared, the runner-up's gain in it, and a phrase."""
    mine, theirs = shortfall(ours.variant.accuracy), shortfall(rival.variant.accuracy)
    if not (mine and theirs and mine.figure == theirs.figure):
        return None, None, "their accuracy cannot be compared"
    change = round(mine.value - theirs.value, 4) or 0.0
    if texts := _texts(ours.variant.accuracy, rival.variant.accuracy):
        return mine.figure, change, texts
    points = number(abs(change) * 100)
    words = f"{mine.figure} {'better' if change > 0 else 'worse'} by {points} point{'s' * (points != '1')}"
    return mine.figure, change, words if change else f"the same {mine.figure}"


def _texts(ours: Accuracy | None, rival: Accuracy | None) -> str | None:
    """Compares two files of a generator by their texts, which tell a reader more than the score error does."""
    if not (ours and rival and ours.same_texts is not None and rival.same_texts is not None):
        return None
    same = f"the source's exact text on {percent(rival.same_texts)} against {percent(ours.same_texts)}"
    if ours.word_error is None or rival.word_error is None:
        return same
    return f"word error rate {percent(rival.word_error)} against {percent(ours.word_error)}; {same}"


def _times(ratio: float) -> str:
    return f"{number(_two_digits(max(ratio, 1 / max(ratio, 1e-9))))} times as {'slow' if ratio > 1 else 'fast'}"


def _two_digits(ratio: float) -> float:
    return float(f"{ratio:.2g}")
