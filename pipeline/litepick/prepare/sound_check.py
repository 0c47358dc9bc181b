"""Checks, by the source's answers on labelled samples, that sound reaches the model as it did in training.

The gate cannot see a wrong rate, scale or spectrogram, because the source and every variant get the same wrong input.
"""

from collections.abc import Callable, Iterator

import numpy as np

from litepick.accuracy.answers import top_classes
from litepick.config.model import ModelSettings
from litepick.config.sound import SoundSettings
from litepick.core.errors import SampleError
from litepick.core.layout import EntryPointFolder
from litepick.core.wording import listed, percent
from litepick.prepare.class_order import LabelledAnswers, answers_follow_labels, read_labelled_answers
from litepick.records.roles import Roles
from litepick.records.rows import Row, Rows, spread_over
from litepick.samples.sound import INT16_FULL_SCALE, SoundInput

Run = Callable[[list[Row]], list[Row]]

_MAX_RESCALED_ROWS = 100
_SIGNIFICANCE = 0.01  # the p-value below which chance is no explanation
_FULL_SCALES = f"1 if it was trained on values from -1 to 1, or {INT16_FULL_SCALE} if on 16-bit integers"


def check_sound(
    sound_input: SoundInput,
    folder: EntryPointFolder,
    roles: Roles,
    model: ModelSettings,
    settings: SoundSettings,
    run: Run | None,
) -> list[str]:
    """Raises `SampleError` unless the answers bear out all that was assumed. Otherwise warns of the assumptions.

    `run` runs the float graph, and is None where this machine cannot.
    """
    labelled = read_labelled_answers(folder, roles)
    if labelled is None or len(np.unique(labelled.labels)) < 2:
        if sound_input.is_scale_assumed:
            raise SampleError(
                "The model does not say how its sound is scaled. litepick can test that only with class folders, and "
                f"on a model that picks one class for each clip. Set samples.sound.full_scale: {_FULL_SCALES}."
            )
    else:
        if run and settings.full_scale is None:
            _refuse_if_integers_do_better(sound_input, folder, roles, labelled, run)
        _refuse_poor_answers(sound_input, labelled, model)
    return [*_assumption_warnings(sound_input), *_override_warnings(sound_input, model)]


def _refuse_if_integers_do_better(
    sound_input: SoundInput, folder: EntryPointFolder, roles: Roles, labelled: LabelledAnswers, run: Run
) -> None:
    """Runs some rows again at the scale of 16-bit integers, which is how SciPy and Python's `wave` read sound."""
    from scipy.special import bdtrc

    name, rows, role = sound_input.name, Rows(folder.evaluation), roles.classes(roles.labelled)
    if role is None or sound_input.sound.full_scale != 1 or rows[0][name].dtype.kind != "f":
        return
    numbers = spread_over(len(rows), _MAX_RESCALED_ROWS)
    outputs = run([{name: rows[number][name] * np.float32(INT16_FULL_SCALE)} for number in numbers])
    labels, answers = (array.reshape(len(rows), -1)[numbers].ravel() for array in labelled)
    is_right = answers == labels
    is_right_rescaled = np.concatenate([top_classes(role, row[str(roles.labelled)]) for row in outputs]) == labels
    gained, lost = np.sum(is_right_rescaled & ~is_right), np.sum(is_right & ~is_right_rescaled)
    # A model that knows nothing may gain too, by giving every louder clip the commonest class.
    rescaled = LabelledAnswers(labels, np.where(is_right_rescaled, labels, -1))
    if gained > lost and bdtrc(gained - 1, gained + lost, 0.5) < _SIGNIFICANCE and not _is_near_chance(rescaled):
        raise SampleError(
            f"The source model gets {percent(is_right.mean(), 0)} of the samples right on values from -1 to 1, and "
            f"{percent(is_right_rescaled.mean(), 0)} on 16-bit integers. Set samples.sound.full_scale: {_FULL_SCALES}."
        )


def _refuse_poor_answers(sound_input: SoundInput, labelled: LabelledAnswers, model: ModelSettings) -> None:
    share_right = percent(np.mean(labelled.labels.ravel() == labelled.answers), 0)
    if model.spectrogram and _is_near_chance(labelled):
        raise SampleError(
            f"The source model gets {share_right} of the samples right, which is little better than guessing, so it "
            "was probably trained on another spectrogram. Compare model.spectrogram and samples.sound with the "
            "training code, argument by argument. If the model is untrained, give samples without labels."
        )
    assumed = [
        *(["samples.sound.rate (the rate that it was trained with)"] if sound_input.is_rate_assumed else []),
        *([f"samples.sound.full_scale ({_FULL_SCALES})"] if sound_input.is_scale_assumed else []),
    ]
    if assumed and not answers_follow_labels(labelled):
        raise SampleError(
            f"The source model gets {share_right} of {labelled.answers.size:,} samples right, which does not show "
            f"that it takes {_described(sound_input)}. Set {listed(assumed)}."
        )


def _is_near_chance(labelled: LabelledAnswers) -> bool:
    """Returns whether the mean recall of the classes is less than a third of the way from chance to perfect."""
    labels = labelled.labels.ravel()
    recalls = [np.mean(labelled.answers[labels == label] == label) for label in np.unique(labels)]
    chance = 1 / len(recalls)
    return bool(np.mean(recalls) < chance + (1 - chance) / 3)


def _assumption_warnings(sound_input: SoundInput) -> Iterator[str]:
    reasons = {}
    if sound_input.is_rate_assumed:
        reasons["samples.sound.rate"] = "the clips fill its input exactly"
    if sound_input.is_scale_assumed:
        reasons["samples.sound.full_scale"] = "its answers fit the labels"
    if reasons:
        yield (
            f"The model is taken to expect {_described(sound_input)}, because {listed(reasons.values())}. "
            f"To be sure, set {listed(reasons)}."
        )


def _override_warnings(sound_input: SoundInput, model: ModelSettings) -> Iterator[str]:
    """A spectrogram's rate may be a default that training overlooked, so the setting can be right in spite of it."""
    if sound_input.models_rate not in (None, sound_input.sound.rate):
        yield (
            f"samples.sound.rate is {sound_input.sound.rate}, but "
            f"{'model.spectrogram' if model.spectrogram else 'the model'} is made for {sound_input.models_rate}. "
            "Unset it, unless the model was trained that way. Sound files of any other rate are resampled."
        )


def _described(sound_input: SoundInput) -> str:
    sound = sound_input.sound
    return f"sound at {sound.rate} Hz with values from -{sound.full_scale:g} to {sound.full_scale:g}"
