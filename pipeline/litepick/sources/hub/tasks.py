"""Finds a transformers model's task from its config.json, and refuses the kinds of model that litepick cannot ship."""

import re
from typing import Any, Literal

from litepick.core.errors import ModelError
from litepick.core.model_formats import EXPORT_PT2
from litepick.sources.hub.generation import is_generative, require_text_generator

# `backbone` is a model with no head, and `tensors` is one whose outputs ship as they are.
Task = Literal[
    "classes", "token_classes", "segmentation", "detection", "tensors", "backbone", "sentence_embedding", "generation"
]

# By the end of the architecture's name: the task, and the class that loads a model which brings its own code.
_HEADS: dict[str, tuple[Task, str]] = {
    "ForImageClassification": ("classes", "AutoModelForImageClassification"),
    "ForImageClassificationWithTeacher": ("classes", "AutoModelForImageClassification"),
    "ForSequenceClassification": ("classes", "AutoModelForSequenceClassification"),
    "ForAudioClassification": ("classes", "AutoModelForAudioClassification"),
    "ForTokenClassification": ("token_classes", "AutoModelForTokenClassification"),
    "ForAudioFrameClassification": ("token_classes", "AutoModelForAudioFrameClassification"),
    "ForSemanticSegmentation": ("segmentation", "AutoModelForSemanticSegmentation"),
    "ForObjectDetection": ("detection", "AutoModelForObjectDetection"),
    "ForQuestionAnswering": ("tensors", "AutoModelForQuestionAnswering"),
    "ForMaskedLM": ("tensors", "AutoModelForMaskedLM"),
    "ForDepthEstimation": ("tensors", "AutoModelForDepthEstimation"),
    "ForImageSuperResolution": ("tensors", "AutoModelForImageToImage"),
    "ForCTC": ("tensors", "AutoModelForCTC"),
    "ForXVector": ("tensors", "AutoModelForAudioXVector"),
}
# This also matches the empty name of a config that gives none.
_BACKBONE = re.compile(r"(?!.*For[A-Z]).*Model(WithProjection)?|")
# By `model_type`. The first form scores each box with a softmax whose last class means "no object".
_DETECTOR_FORMS = {
    **dict.fromkeys(("detr", "table-transformer", "yolos"), "detr"),
    **dict.fromkeys(("conditional_detr", "dab-detr", "deformable_detr", "lw_detr", "rf_detr"), "detr_sigmoid"),
    **dict.fromkeys(("rt_detr", "rt_detr_v2", "d_fine", "deimv2"), "detr_sigmoid"),
}
# A setting that only such a model has, and what the model then takes.
_OTHER_INPUTS = {
    "num_frames": "videos",
    "max_2d_position_embeddings": "the words of a page with their positions",
    "prediction_length": "time series",
}


def architecture_of(config: dict[str, Any]) -> str:
    """Returns the name of the class that saved the model, or an empty string if the config does not say."""
    names = config.get("architectures")
    return str(names[0]) if names and isinstance(names, list) else ""


def refuse_generative(config: dict[str, Any], label: str) -> None:
    """Refuses the ONNX files of a generator, which hold its parts in a form of their exporter's own."""
    if is_generative(architecture_of(config)) or _is_generator_without_head(config):
        raise ModelError(
            f"{_subject(config, label)} is a generative model in ONNX. Give the repository with its PyTorch weights."
        )


def task_of(config: dict[str, Any], label: str, *, has_generation_config: bool) -> tuple[Task, str]:
    """Returns the task, and the name of the Auto class of transformers for it."""
    architecture, subject = architecture_of(config), _subject(config, label)
    if is_generative(architecture) or (has_generation_config and not architecture):
        require_text_generator(config, architecture, subject)
        if "num_mel_bins" in config:
            return "generation", "AutoModelForSpeechSeq2Seq"
        return "generation", "AutoModelForSeq2SeqLM" if config.get("is_encoder_decoder") else "AutoModelForCausalLM"
    if _is_generator_without_head(config):
        raise ModelError(
            f"{subject} is a generative model without the layer that chooses its tokens. Give one that was saved for "
            "generation, or only its encoder. If it has that layer, name its class in `architectures` in config.json."
        )
    head = next((head for ending, head in _HEADS.items() if architecture.endswith(ending)), None)
    for setting, inputs in _OTHER_INPUTS.items():
        if setting in config:
            raise _cannot_export(f"{subject} takes {inputs}")
    if "text_config" in config and not architecture.endswith("ForImageClassification"):
        raise _cannot_export(f"{subject} takes text together with pictures or sound")
    if head is None and not _BACKBONE.fullmatch(architecture):
        raise _cannot_export(f"{subject} has a head that litepick does not know")
    if head and head[0] == "detection" and not detector_form(config):
        raise _cannot_export(f"{subject} scores its boxes in a way that litepick does not know")
    return head or ("backbone", "AutoModel")


def detector_form(config: dict[str, Any]) -> str | None:
    """Returns the value for `ModelCard.detector_form`, or None if this is no detector that litepick knows."""
    # RT-DETR and its relatives use sigmoids only if they were trained with the focal loss, as is their default.
    return _DETECTOR_FORMS.get(str(config.get("model_type"))) if config.get("use_focal_loss", True) else None


def _is_generator_without_head(config: dict[str, Any]) -> bool:
    architecture = architecture_of(config)
    has_decoder = config.get("is_encoder_decoder") and not architecture.endswith("EncoderModel")
    return bool(has_decoder and _BACKBONE.fullmatch(architecture))


def _subject(config: dict[str, Any], label: str) -> str:
    return f"{label} ({architecture_of(config) or config.get('model_type')})"


def _cannot_export(reason: str) -> ModelError:
    return ModelError(f"{reason}, so litepick cannot export it by itself. {EXPORT_PT2}")
