"""Lists the candidates for a device, and drops those that are not worth its time."""

from litepick.backends import backend_for
from litepick.config.delegate import DelegateSettings
from litepick.records.candidate import Candidate
from litepick.records.check import Index, IndexEntry
from litepick.records.measurement import Device, Measurement
from litepick.records.names import Delegate, Options


def list_candidates(index: Index, device: Device, delegates: DelegateSettings) -> list[Candidate]:
    """Returns the distinct candidates. Those that share a variant and a delegate are next to each other."""
    candidates = (
        Candidate(variant=entry.name, delegate=delegate, options=options)
        for delegate in device.delegates
        if backend_for(delegate).on_cpu or not index.cpu_only
        for entry in index.variants
        if backend_for(delegate).runs_file(entry) and _fits_chip(entry, device)
        for requested in delegates.combinations(delegate)
        for options in _options_for_device(requested, delegate, device)
    )
    return list(dict.fromkeys(candidates))


def drop_early(candidate: Candidate, entry: IndexEntry, index: Index, device: Device) -> Measurement | None:
    """Returns a `not_tried` measurement for a candidate that could never be chosen, or None if it is worth a try."""
    uses_fp16 = backend_for(candidate.delegate).uses_fp16(candidate.options)
    # Predictions describe the runtime in apps. The host has a newer runtime and is quick to try, so it tries anyway.
    if candidate.delegate in entry.excluded and not device.in_process:
        detail = f"{candidate.delegate} is predicted to take no node of {entry.name}, or cannot run it"
    elif uses_fp16 and not index.half_precision_safe and not on_software(candidate, device):
        detail = "the model's values come too near the limit of fp16 arithmetic"
    else:
        return None
    return Measurement(candidate=candidate, outcome="not_tried", detail=detail)


def on_software(candidate: Candidate, device: Device) -> bool:
    """Whether the candidate runs on a software GPU, which shows what fp16 does to the outputs but is never timed."""
    return backend_for(candidate.delegate).on_gpu and device.software_gpu


def _fits_chip(entry: IndexEntry, device: Device) -> bool:
    return entry.soc is None or entry.soc.casefold() == (device.soc_model or "").casefold()


def _options_for_device(requested: Options, delegate: Delegate, device: Device) -> list[Options]:
    options = {**requested, **device.fixed_options.get(delegate, {})}
    threads = options.get("threads")
    if isinstance(threads, int) and device.cores:
        options["threads"] = min(threads, device.cores)
    return backend_for(delegate).options_on(device, options)
