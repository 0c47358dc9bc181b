"""Loads a picture model that timm saved."""

import re
from typing import Any

import timm
import torch

from .base import EMBEDDING, OPEN, Loaded, Refusal
from .preprocessing import measure_preprocessing

_INPUT = "pixel_values"  # as in transformers


class Named(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model, self.output = model, "logits" if model.num_classes else EMBEDDING

    def forward(self, inputs: dict[str, Any]) -> dict[str, Any]:
        return {self.output: self.model(inputs[_INPUT])}


def load(plan: dict[str, Any]) -> Loaded:
    def load_module() -> Any:
        try:
            return Named(timm.create_model(f"local-dir:{plan['root']}", pretrained=True)).float().eval()
        except RuntimeError as error:
            if missing := re.search(r"Missing key\(s\) in state_dict: (.{1,200})", str(error)):
                raise Refusal(f"has no weights for {missing[1].rstrip('. ')}. Save the whole model again.") from error
            raise

    module = load_module()
    data_config = timm.data.resolve_model_data_config(module.model)
    channels = data_config["input_size"][0]
    transform = timm.data.create_transform(**data_config)
    card: dict[str, Any] = {"picture": measure_preprocessing(lambda picture: transform(picture).numpy(), channels)}
    if module.output == EMBEDDING:
        card |= {"embedding": EMBEDDING, "roles": {EMBEDDING: "embedding"}}
    elif labels := _labels(module.model):  # without names, the last layer may as well be a projection, as in CLIP
        card |= {"labels": labels, "roles": {module.output: "classes"}}
    return Loaded(module, load_module, {_INPUT: ("float32", [OPEN, channels, OPEN, OPEN])}, card)


def _labels(model: Any) -> list[str] | None:
    config = model.pretrained_cfg
    if names := config.get("label_names"):
        if isinstance(names, dict):
            names = [names.get(str(number), "") for number in range(model.num_classes)]
        descriptions = config.get("label_descriptions") or {}
        return [str(descriptions.get(name, name)) for name in names]
    # timm takes any model with as many classes as an ImageNet for one of ImageNet. The tag names the training set.
    subset, tag = timm.data.infer_imagenet_subset(model), config.get("tag")
    if subset is None or (tag and not re.search(r"in\d+k", tag)):
        return None
    imagenet = timm.data.ImageNetInfo(subset)
    return [imagenet.index_to_description(number) for number in range(model.num_classes)]
