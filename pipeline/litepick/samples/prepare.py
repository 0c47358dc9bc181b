"""Writes the evaluation rows, the calibration rows and the labels."""

import tempfile
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from litepick.config.samples import SampleSettings
from litepick.core.errors import SampleError, suggest
from litepick.core.layout import EntryPointFolder
from litepick.records.card import NO_CARD, ModelCard
from litepick.records.rows import Rows
from litepick.records.source import Image, SampleInfo, TensorSpec
from litepick.samples import values
from litepick.samples.annotated_pictures import AnnotatedPictures
from litepick.samples.draw import draw
from litepick.samples.feed import Feed
from litepick.samples.generated import write_generated_rows
from litepick.samples.hints import ModelHints
from litepick.samples.image import picture_range_warnings, stated_images
from litepick.samples.labels import Labels, encode_labels
from litepick.samples.pictures import PictureFolder
from litepick.samples.pool import Pool
from litepick.samples.probe import Probe
from litepick.samples.ranges import array_range_warnings, stated_ranges
from litepick.samples.reading import open_samples
from litepick.samples.shapes import batched
from litepick.samples.sound import SoundInput, stated_sound
from litepick.samples.sound_folder import SoundFolder
from litepick.samples.state import find_state

_MAX_REPEATED_SHARE = 0.1  # if more of the samples than this are repeats, the user gets a warning


@dataclass(frozen=True)
class PreparedSamples:
    info: SampleInfo
    ranges: dict[str, values.Bounds]  # the samples' ranges, as the tensors hold them; empty for generated inputs
    labels: Labels  # without their values, which are on disk
    images: dict[str, Image]  # by input name
    stated_ranges: dict[str, values.Bounds] = field(default_factory=dict)  # as stated by the settings or the model
    labels_may_be_notes: bool = False
    sound_input: SoundInput | None = None

    @property
    def class_names(self) -> list[str] | None:
        return self.labels.class_names


def prepare_samples(
    origin: str | None,
    settings: SampleSettings,
    inputs: list[TensorSpec],
    folder: EntryPointFolder,
    *,
    model: Path,
    class_names: list[str] | None,
    probe: Probe | None = None,
    rescaled: Collection[str] = (),
    card: ModelCard = NO_CARD,
) -> PreparedSamples:
    """Writes the samples as rows with each input's exact shape and type.

    With no `origin`, the evaluation rows are generated and there are no calibration rows. Without a `probe`, the draw
    covers only the labels and the extremes of the inputs, and not the model's answers.
    """
    names = [spec.name for spec in inputs]
    for name in settings.ranges:
        if name not in names:
            raise SampleError(f"samples.ranges names {name!r}, which is no input. {suggest(name, names)}")
    folder.root.mkdir(parents=True, exist_ok=True)
    folder.labels.unlink(missing_ok=True)
    hints = ModelHints(model, inputs, rescaled, card.picture)
    if origin is None:
        info = write_generated_rows(settings, inputs, folder, hints)
        images, sound_input = stated_images(inputs, settings, hints), stated_sound(inputs, settings.sound, card, {})
        return PreparedSamples(info, {}, Labels(None, class_names), images, sound_input=sound_input)
    feed = Feed(open_samples(origin, settings, inputs, card), settings, inputs, hints)
    prepared = _write_real_rows(feed, folder, probe, class_names)
    if isinstance(feed.samples, SoundFolder):
        return replace(prepared, sound_input=feed.samples.input)
    return replace(prepared, sound_input=stated_sound(inputs, settings.sound, card, prepared.ranges))


def _write_real_rows(
    feed: Feed, folder: EntryPointFolder, probe: Probe | None, class_names: list[str] | None
) -> PreparedSamples:
    feed.require_a_batch(feed.available)
    state = find_state(feed, probe)
    is_stream = feed.hints.is_stateful or bool(state)
    with tempfile.TemporaryDirectory(dir=folder.root) as scratch:
        pool = Pool(feed, Path(scratch), is_stream=is_stream)
        feed.require_a_batch(len(pool.rows))
        feed.samples.show_details()
        labels = _encoded_labels(feed, pool, class_names)
        evaluation, calibration = draw(feed, pool, probe, state if is_stream else None)
        evaluation_rows = len(Rows.write(folder.evaluation, batched(pool.rows, evaluation, feed.inputs)))
        calibration_rows = len(Rows.write(folder.calibration, batched(pool.rows, calibration, feed.inputs)))

    if labels.values is not None:
        chosen = labels.values[evaluation[: evaluation_rows * feed.batch]]
        np.save(folder.labels, chosen.reshape(-1, feed.batch, *chosen.shape[1:]) if feed.batch > 1 else chosen)
    stated = stated_ranges(feed.inputs, feed.settings, feed.hints)
    info = SampleInfo(
        kind="real",
        evaluation_rows=evaluation_rows,
        calibration_rows=calibration_rows,
        labelled=labels.values is not None,
        stream=is_stream,
        state=state,
        warnings=list(dict.fromkeys(_warnings(feed, pool, state, labels, stated))),
    )
    labels = labels._replace(values=None)
    return PreparedSamples(info, pool.ranges, labels, feed.images, stated, feed.samples.labels_may_be_notes)


def _encoded_labels(feed: Feed, pool: Pool, class_names: list[str] | None) -> Labels:
    if not pool.labels:
        return Labels(None, class_names)
    if len(pool.labels) < len(pool.rows):
        raise SampleError(f"Only some samples of {feed.samples.origin} have a label. Label all of them, or none.")
    if isinstance(feed.samples, AnnotatedPictures):
        return feed.samples.stacked_labels(pool.labels)
    return encode_labels(pool.labels, feed.samples.known_labels, class_names, feed.hints.class_counts)


def _warnings(
    feed: Feed, pool: Pool, state: dict[str, str], labels: Labels, stated: dict[str, values.Bounds]
) -> Iterator[str]:
    yield from feed.samples.warnings
    if state and feed.settings.state is None:
        pairs = ", ".join(f"{name}: {output}" for name, output in state.items())
        yield (
            f"The samples are also run as a stream, with inputs fed from outputs as {{{pairs}}}. Set samples.state "
            "to that if it is what the app does, to the right pairs if it is not, or to {} for no state."
        )
    if pool.repeats > _MAX_REPEATED_SHARE * feed.available:
        yield f"{pool.repeats:,} of the {feed.available:,} samples repeat another one, and are counted once."
    if labels.warning:
        yield labels.warning
    for spec in feed.inputs:
        observed = pool.ranges[spec.name]
        if image := feed.images.get(spec.name):
            array_range = None if isinstance(feed.samples, PictureFolder) else observed
            yield from picture_range_warnings(spec, image, feed.settings, feed.hints, array_range)
        elif spec.name in stated:
            yield from array_range_warnings(spec.name, observed, stated[spec.name])
