"""Finds changes to the model that would need a change in the app's code."""

from collections.abc import Iterator
from itertools import zip_longest
from pathlib import PurePosixPath

from litepick.core.wording import number
from litepick.diff.generator import generator_findings
from litepick.diff.report import Finding
from litepick.diff.text import text_findings
from litepick.records.detector import Detector
from litepick.records.manifest import Manifest, Model, ShippedArtifact
from litepick.records.sound import Sound
from litepick.records.source import PIXEL_ROUNDING_STEPS, Image, TensorSpec


def interface_findings(old: Model, new: Model) -> Iterator[Finding]:
    """Compares two models, of which both are generators of one kind, or neither is a generator."""
    yield from generator_findings(old, new) if new.generation else tensor_findings("model", old, new)
    yield from _preprocessing(old, new)
    yield from _sound(old, new)
    yield from text_findings(old, new)
    yield from _detector(old.detector, new.detector)
    if old.stateful != new.stateful:
        kinds = ("stateless", "stateful")
        yield Finding("regression", "model", "state", kinds[old.stateful], kinds[new.stateful])
    if old.labels != new.labels:
        yield _labels(old.labels or [], new.labels or [])
    # Before manifests described detectors, one of a detector's lists counted as the classes if it had their length.
    if old.classifier and not new.classifier and not (new.detector and old.source_sha256 == new.source_sha256):
        note = "the loaders could no longer classify"
        yield Finding("regression", "model", "labelled output", old.classifier.output, "absent", note)
    # The loaders take the signature's key from the manifest.
    for what, was, now in (
        ("signature", old.signature, new.signature),
        ("source", old.source_sha256[:12], new.source_sha256[:12]),
    ):
        if was != now:
            yield Finding("change", "model", what, was, now)


def tensor_findings(where: str, old: Model | ShippedArtifact, new: Model | ShippedArtifact) -> Iterator[Finding]:
    for kind, before, after in (("input", old.inputs, new.inputs), ("output", old.outputs, new.outputs)):
        was, now = ({spec.name: _described(spec) for spec in specs} for specs in (before, after))
        for name in sorted(was.keys() | now.keys()):
            if was.get(name) != now.get(name):
                sides = was.get(name, "absent"), now.get(name, "absent")
                yield Finding("regression", where, f"{kind} {name}", *sides, "the interface changed")


def core_ml_findings(old: Manifest, new: Manifest, same_interface: bool) -> Iterator[Finding]:
    """Reports Core ML files that are gone or whose features changed.

    An app may open such a file directly, whether or not a chain uses it, and refer to its features by name.
    """
    for name, before in old.artifacts.items():
        if before.format == "tflite" or not new.platforms.keys() & {"ios", "macos"}:
            continue
        after = new.artifacts.get(name)
        if after is None or after.format != before.format:
            yield _gone(f"Core ML file {name}", before.path)
            continue
        if before.vision and not after.vision:
            yield _gone(f"Vision twin of {name}", before.vision.path)
        if same_interface:
            yield from tensor_findings(name, _with_core_ml_features(before), _with_core_ml_features(after))


def _gone(what: str, path: str) -> Finding:
    return Finding("regression", "model", what, PurePosixPath(path).name, "absent", "an app that opens it would break")


def _preprocessing(old: Model, new: Model) -> Iterator[Finding]:
    images = {spec.name: spec.image for spec in new.inputs}
    for spec in old.inputs:
        if spec.name not in images:
            continue
        was, now = _preprocessing_steps(spec.image), _preprocessing_steps(images[spec.name])
        if spec.quantization and spec.image and (image := images[spec.name]) and _scale_alike(spec.image, image):
            now[-1] = was[-1]
        if was != now:
            what = f"preprocessing of input {spec.name}"
            if was and now:
                changed = [pair for pair in zip(was, now, strict=True) if pair[0] != pair[1]]
                before, after = map(", ".join, zip(*changed, strict=True))
                yield Finding("regression", "model", what, before, after, "an unchanged app would feed it wrongly")
            else:
                # A loader accepts pictures only if the preprocessing is recorded, so losing it is a regression.
                sides = (", ".join(steps) or "not recorded" for steps in (was, now))
                yield Finding("regression" if was else "not_compared", "model", what, next(sides), next(sides))


def _scale_alike(old: Image, new: Image) -> bool:
    """Returns whether the two scale each pixel alike, as far as the rounding of a quantized input can show."""
    channels = zip(*old.scaling(), *new.scaling(), strict=False)
    return all(
        abs(offset + pixel * gain - new_offset - pixel * new_gain) <= PIXEL_ROUNDING_STEPS * abs(new_gain)
        for gain, offset, new_gain, new_offset in channels
        for pixel in (0, 255)
    )


def _preprocessing_steps(image: Image | None) -> list[str]:
    """Describes the preprocessing. Two settings that have the same effect get the same description."""
    if image is None:
        return []
    ends = (f"{number(offset)} to {number(offset + 255 * gain)}" for gain, offset in zip(*image.scaling(), strict=True))
    is_zoomed = image.resize == "crop" and image.crop_fraction != 1
    resize = f"resize {image.resize}" + (f" to {image.crop_fraction:g} of each side" if is_zoomed else "")
    return [image.layout, image.channels, resize, " / ".join(dict.fromkeys(ends))]


def _sound(old: Model, new: Model) -> Iterator[Finding]:
    def described(sound: Sound | None) -> str:
        return f"{sound.rate:,} Hz, full scale {sound.full_scale:g}" if sound else "not recorded"

    sounds = {spec.name: spec.sound for spec in new.inputs}
    for spec in old.inputs:
        if spec.name in sounds and spec.sound != sounds[spec.name]:
            what, sides = f"sound of input {spec.name}", (described(spec.sound), described(sounds[spec.name]))
            if spec.sound:
                yield Finding("regression", "model", what, *sides, "an unchanged app would feed it wrongly")
            else:
                yield Finding("not_compared", "model", what, *sides)


def _detector(old: Detector | None, new: Detector | None) -> Iterator[Finding]:
    def described(detector: Detector) -> dict[str, str]:
        outputs = (detector.boxes, detector.classes, detector.scores, detector.count)
        return {
            "outputs of the detections": ", ".join(filter(None, outputs)),
            "first class among the labels": str(detector.label_offset),
            "default score threshold": f"{detector.min_score:g}",
        }

    if old and new:
        was, now = described(old), described(new)
        for what in (what for what in was if was[what] != now[what]):
            yield Finding("regression", "model", what, was[what], now[what], "an unchanged app would get other boxes")
    elif old:
        yield Finding("regression", "model", "detector", "present", "absent", "the loaders could no longer detect")
    elif new:
        yield Finding("change", "model", "detector", "absent", "present")


def _with_core_ml_features(file: ShippedArtifact) -> ShippedArtifact:
    """Returns a copy whose inputs and outputs are described as Core ML names and types them."""
    sides = {"inputs": file.inputs, "outputs": file.outputs}
    return file.model_copy(
        update={side: [binding.feature or binding for binding in specs] for side, specs in sides.items()}
    )


def _described(spec: TensorSpec) -> str:
    scaled = spec.quantization
    return f"{spec.dtype} {spec.shape}" + (f", scale {scaled.scale:g}, zero {scaled.zero_point}" if scaled else "")


def _labels(old: list[str], new: list[str]) -> Finding:
    pairs = enumerate(zip_longest(old, new, fillvalue="absent"))
    note = next((f"class {index} was {was}, and is {now}" for index, (was, now) in pairs if was != now), "")
    return Finding("regression" if old else "change", "model", "labels", str(len(old)), str(len(new)), note)
