"""Finds a transformers model's task from its config.json, and refuses the kinds of model that litepick cannot ship."""

import re
from typing import Any, Literal

from litepick.core.errors import ModelError
from litepick.core.model_formats import EXPORT_PT2

# `backbone` is a model with no head, and `tensors` is one whose outputs ship as they are.
Task = Literal["classes", "token_classes", "segmentation", "detection", "tensors", "backbone", "sentence_embedding"]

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
_GENERATIVE = re.compile(
    r"ForCausalLM|LMHead|ForConditionalGeneration|EncoderDecoderModel|ForSpeechToText|ForTextToSpeech|MarianMTModel"
)
# This also matches the empty name of a config that gives none.
_BACKBONE = re.compile(r"(?!.*For[A-Z]).*Model(WithProjection)?|")
# These score each box with a softmax whose last class means "no object". Most other detectors use sigmoids.
_SOFTMAX_DETECTORS = ("detr", "table-transformer", "yolos")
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


def task_of(config: dict[str, Any], label: str) -> tuple[Task, str]:
    """Returns the task, and the name of the Auto class of transformers for it."""
    architecture = architecture_of(config)
    subject = f"{label} ({architecture or config.get('model_type')})"
    head = next((head for ending, head in _HEADS.items() if architecture.endswith(ending)), None)
    is_backbone = _BACKBONE.fullmatch(architecture)
    has_decoder = config.get("is_encoder_decoder") and not architecture.endswith("EncoderModel")
    if _GENERATIVE.search(architecture) or (is_backbone and has_decoder):
        raise ModelError(
            f"{subject} is a generative model, or a part of one. It needs a decoding loop, which litepick does not "
            "ship. For a language model, use LiteRT-LM."
        )
    for setting, inputs in _OTHER_INPUTS.items():
        if setting in config:
            raise _cannot_export(f"{subject} takes {inputs}")
    if "text_config" in config and not architecture.endswith("ForImageClassification"):
        raise _cannot_export(f"{subject} takes text together with pictures or sound")
    if head is None and not is_backbone:
        raise _cannot_export(f"{subject} has a head that litepick does not know")
    if head and head[0] == "detection" and config.get("model_type") not in _SOFTMAX_DETECTORS:
        raise _cannot_export(f"{subject} does not score its boxes with a softmax, as DETR and YOLOS do")
    return head or ("backbone", "AutoModel")


def _cannot_export(reason: str) -> ModelError:
    return ModelError(f"{reason}, so litepick cannot export it by itself. {EXPORT_PT2}")
