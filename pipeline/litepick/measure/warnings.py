"""Words the warnings that a reader of a target's figures should see, with a remedy where there is one."""

from collections.abc import Iterator, Sequence

from litepick.config.measure import MeasureSettings
from litepick.core.wording import percent
from litepick.measure.heat import idle_share
from litepick.measure.pace import Pace, unsustained_delegates
from litepick.measure.statistics import sustained
from litepick.records.measurement import Device, Measurement

_MAX_IDLE_SHARE = 0.1


def target_warnings(
    name: str, device: Device, settings: MeasureSettings, measurements: Sequence[Measurement]
) -> Iterator[str]:
    timed = [measurement for measurement in measurements if measurement.rounds]
    if device.emulator:
        yield f"{name} is an emulator: coverage and outputs were checked there, but nothing was timed."
    if lost := [measurement for measurement in measurements if measurement.accident]:
        others = f" and {len(lost) - 1} more" if len(lost) > 1 else ""
        yield (
            f"{name} could not measure {lost[0].candidate.label}{others}: {lost[0].detail}. That says nothing of the "
            "model, so this choice may not be the best. The next run tries again."
        )
    if measurements and not any(measurement.outcome == "ok" for measurement in measurements):
        first = next(
            (measurement for measurement in measurements if measurement.outcome != "not_tried"), measurements[0]
        )
        yield f"No candidate worked on {name}. {first.candidate.label} ended as {first.outcome}: {first.detail}"
    # The settings ask for at least two rounds, so a single round means that the runner could give no more.
    timed_repeatedly = [measurement for measurement in timed if len(measurement.rounds) > 1]
    if timed and not timed_repeatedly:
        yield f"{name} gave one timing per candidate, as saved logs do: a cold figure, whose noise is not known."
    if Pace(device, settings).sustained_s and (cold := unsustained_delegates(timed_repeatedly)):
        yield (
            f"{name} could not keep up a sustained load, so its figures for {', '.join(sorted(cold))} are cold ones. "
            "Check its link and its runner, or set measure.sustained_s=0."
        )
    rounds = [round_ for measurement in timed for round_ in measurement.rounds]
    if hot := sum(round_.thermal_state in ("serious", "critical") for round_ in rounds):
        yield f"{name} was hot in {hot} of {len(rounds)} rounds. Take it out of its case, or raise measure.max_cool_s."
    if any(round_.saving_power for round_ in rounds):
        yield f"{name} was saving power, which slows it. Switch that off, and measure again."
    for measurement in timed:
        reloads = measurement.curve and not device.in_app
        if reloads and (idle := idle_share(measurement, Pace(device, settings).sustained_s)) > _MAX_IDLE_SHARE:
            yield (
                f"{name} spent {percent(idle, 0)} of the sustained run of {measurement.candidate.label} "
                "loading it again, so an app may run hotter. Raise measure.sustained_s."
            )
        if measurement.curve and (run := sustained(measurement.curve)).throttled:
            yield (
                f"{name} throttled after {run.throttled_after_s:.0f} s of {measurement.candidate.label}: "
                f"from {run.cold:.3g} to {run.sustained:.3g} ms."
            )
