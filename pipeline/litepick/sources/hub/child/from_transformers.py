"""Loads a model that transformers or sentence-transformers saved."""

import inspect
import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from .base import EMBEDDING, OPEN, Inputs, Loaded, Refusal, lacks_weights
from .generator import Generator
from .heads import SCORES, AllOutputs, LabelScores, PictureEmbedding, SentenceEmbedding, SomeOutputs
from .preprocessing import measure_preprocessing
from .tokenizer import tokenizer_card

_TOKEN_INPUTS = ("input_ids", "attention_mask", "token_type_ids")
_SOUND_INPUTS = ("input_values", "input_features")
_PLACEHOLDER_LABEL = re.compile(r"LABEL_\d+")
# The modes of sentence-transformers that litepick can add to a graph, with the names that a card has for them.
_CARD_POOLING = {"mean": "mean", "cls": "cls", "max": "max", "lasttoken": "last_token"}


def load(plan: dict[str, Any]) -> Loaded:
    folder = str(Path(plan["root"], plan["folder"]))
    options = {"trust_remote_code": plan["trusted"]}
    model, missing = _load_model(plan, folder, options)
    inputs, card = _describe_inputs(model, plan, folder, options)
    if plan["task"] == "generation":
        return _load_generator(model, missing, inputs, card, plan, lambda: _load_model(plan, folder, options)[0])
    module, output_fields = _with_head(model, plan, missing)
    # A checkpoint often lacks weights that only training uses. NaN shows whether an output depends on one.
    for name, weights in model.state_dict().items():
        if name in missing and weights.is_floating_point():
            weights.fill_(float("nan"))

    def load_again() -> Any:
        return _with_head(_load_model(plan, folder, options)[0], plan, missing)[0]

    return Loaded(module, load_again, inputs, card | output_fields, missing, _example_token(model.config))


def _load_generator(
    model: Any, missing: list[str], inputs: Inputs, card: dict[str, Any], plan: dict[str, Any], again: Callable[[], Any]
) -> Loaded:
    if missing:
        raise lacks_weights(missing)
    tokenizer = None
    if plan["has_tokenizer"]:
        tokenizer = transformers.AutoTokenizer.from_pretrained(plan["root"], trust_remote_code=plan["trusted"])
    generator = Generator(model, plan, tokenizer)
    generator.require_padding_to_be_hidden()
    # A generator writes one text at a time, and its library's loop passes it no type ids.
    inputs = {name: (dtype, [1, *shape[1:]]) for name, (dtype, shape) in inputs.items() if name != "token_type_ids"}
    return Loaded(
        generator.first_entry_point(),
        lambda: Generator(again(), plan, tokenizer).first_entry_point(),
        inputs,
        card | generator.card(),
        example_token=_example_token(model.config),
        generator=generator,
        load_generator_again=lambda: Generator(again(), plan, tokenizer),
    )


def _load_model(plan: dict[str, Any], folder: str, options: dict[str, Any]) -> tuple[Any, list[str]]:
    """Returns the model, and the names of the weights that its checkpoint lacks."""
    model_class = getattr(transformers, plan["architecture"] or plan["auto_class"], None)
    is_model_class = isinstance(model_class, type) and issubclass(model_class, transformers.PreTrainedModel)
    if not is_model_class and plan["task"] == "generation":  # older configs have names such as T5WithLMHeadModel
        model_class = getattr(transformers, plan["auto_class"])
    elif plan["architecture"] and not is_model_class:
        raise Refusal(
            f"is a {plan['architecture']}, which transformers {transformers.__version__} does not have. "
            "Install a later transformers, or export the model yourself and give litepick the .pt2."
        )
    assert model_class is not None
    only_safetensors = None if plan["trusted"] else True
    model, report = model_class.from_pretrained(
        folder, dtype=torch.float32, use_safetensors=only_safetensors, output_loading_info=True, **options
    )
    model.config.use_cache = False
    return model.eval(), sorted(report["missing_keys"])


def _describe_inputs(
    model: Any, plan: dict[str, Any], folder: str, options: dict[str, Any]
) -> tuple[Inputs, dict[str, Any]]:
    """Returns the inputs, and the fields of the card that say how they are made."""
    main_input = model.main_input_name
    if main_input == "input_ids":
        return _text_inputs(model, plan, folder, options)
    if main_input == "pixel_values" and not plan["sentence"]:
        return _picture_inputs(model, plan, folder, options)
    if main_input in _SOUND_INPUTS and not plan["sentence"]:
        return _sound_inputs(plan, folder, options)
    raise _other_inputs([main_input])


def _text_inputs(
    model: Any, plan: dict[str, Any], folder: str, options: dict[str, Any]
) -> tuple[Inputs, dict[str, Any]]:
    # With no vocabulary in the folder, transformers would make a tokenizer that knows only the special tokens.
    if plan["has_tokenizer"]:
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder, **options)
        offered = list(tokenizer.model_input_names)
        card = {"tokenizer": tokenizer_card(tokenizer, model, plan["sentence"])}
    else:
        has_types = getattr(model.config, "type_vocab_size", 0) > 1
        offered, card = list(_TOKEN_INPUTS if has_types else _TOKEN_INPUTS[:2]), {}
    accepted = inspect.signature(model.forward).parameters
    if others := [name for name in offered if name in accepted and name not in _TOKEN_INPUTS]:
        raise _other_inputs(others)
    names = [name for name in _TOKEN_INPUTS if name in accepted and name in (*offered, "attention_mask")]
    return {name: ("int32", [OPEN, OPEN]) for name in names}, card


def _picture_inputs(
    model: Any, plan: dict[str, Any], folder: str, options: dict[str, Any]
) -> tuple[Inputs, dict[str, Any]]:
    channels = getattr(model.config, "num_channels", 3)
    if not plan["has_processor"] and model.config.model_type != "timm_wrapper":
        size = getattr(model.config, "image_size", None) or OPEN
        height, width = (size, size) if isinstance(size, int) else size
        return {"pixel_values": ("float32", [OPEN, channels, height, width])}, {}
    processor = transformers.AutoImageProcessor.from_pretrained(folder, **options)

    def preprocess(picture: Any) -> Any:
        return processor(images=picture, return_tensors="pt")["pixel_values"][0].numpy()

    card = {"picture": measure_preprocessing(preprocess, channels)}
    return {"pixel_values": ("float32", [OPEN, channels, OPEN, OPEN])}, card


def _sound_inputs(plan: dict[str, Any], folder: str, options: dict[str, Any]) -> tuple[Inputs, dict[str, Any]]:
    if not plan["has_processor"]:
        raise Refusal("takes sound, and has no preprocessor_config.json. Save its feature extractor in its folder too.")
    extractor = transformers.AutoFeatureExtractor.from_pretrained(folder, **options)
    name, rate = extractor.model_input_names[0], extractor.sampling_rate
    short, long = (
        np.shape(extractor(np.zeros(seconds * rate, np.float32), sampling_rate=rate)[name][0]) for seconds in (1, 2)
    )
    shape = [int(size) if size == other else OPEN for size, other in zip(short, long, strict=True)]
    return {name: ("float32", [OPEN, *shape])}, {"feature_extractor": json.loads(extractor.to_json_string())}


def _other_inputs(names: list[str]) -> Refusal:
    return Refusal(
        f"takes {', '.join(names)}, which litepick cannot make from a text, a picture or a sound. "
        "Export the model yourself, and give litepick the .pt2."
    )


def _with_head(model: Any, plan: dict[str, Any], missing: list[str]) -> tuple[Any, dict[str, Any]]:
    """Returns the module that gives the task's outputs, and the fields of the card that describe them."""
    task, config = plan["task"], model.config
    embedding = {"embedding": EMBEDDING, "roles": {EMBEDDING: "embedding"}}
    if task == "sentence_embedding":
        if pooling := _card_pooling(plan["sentence"]):
            return SomeOutputs(model, {"last_hidden_state": "last_hidden_state"}), {"pooling": pooling}
        return SentenceEmbedding(model, plan["sentence"], Path(plan["root"])), embedding
    if task == "backbone" and model.main_input_name == "pixel_values":
        return PictureEmbedding(model, has_pooler=not any("pooler" in name for name in missing)), embedding
    if task == "backbone" and type(model).__name__.endswith("TextModelWithProjection"):
        return SomeOutputs(model, {EMBEDDING: "text_embeds"}), embedding
    if task == "backbone":
        return SomeOutputs(model, {"last_hidden_state": "last_hidden_state"}), {}
    if task == "tensors":
        return AllOutputs(model), {}
    if task == "detection":
        outputs = {"logits": "logits", "pred_boxes": "pred_boxes"}
        return SomeOutputs(model, outputs), {"labels": _labels(config), "detector_form": plan["detector_form"]}
    module = SomeOutputs(model, {"logits": "logits"})
    if config.problem_type == "regression":
        return module, {"roles": {"logits": "regression"}}
    if config.num_labels == 1:  # a score or a logit, which the samples tell apart
        return module, {}
    if config.problem_type == "multi_label_classification":
        # As logits, these would be taken for classes of which only one is right, and be judged by the highest alone.
        return LabelScores(model), {"labels": _labels(config), "roles": {SCORES: "classes"}}
    return module, {"labels": _labels(config), "roles": {"logits": "mask" if task == "segmentation" else "classes"}}


def _card_pooling(sentence: dict[str, Any]) -> dict[str, Any] | None:
    """Returns None if the steps after the transformer are more than a card can state."""
    mode, *other_modes = sentence["pooling_modes"]
    kinds = [kind for kind, _, _ in sentence["after_pooling"]]
    if other_modes or mode not in _CARD_POOLING or "Dense" in kinds or sentence["kept_dimensions"]:
        return None
    return {"mode": _CARD_POOLING[mode], "normalize": bool(kinds)}


def _labels(config: Any) -> list[str] | None:
    names = [str(config.id2label.get(number, "")) for number in range(config.num_labels)]
    return None if all(map(_PLACEHOLDER_LABEL.fullmatch, names)) else names


def _example_token(config: Any) -> int:
    """Returns a token that is not padding, which takes up no position. BART's classifier needs the end token."""
    end, pad = getattr(config, "eos_token_id", None), getattr(config, "pad_token_id", None)
    if isinstance(end, int) and end != pad and end < getattr(config, "vocab_size", 0):
        return end
    return 1 if pad == 0 else 0
