"""Wrappers that take a dict of inputs, run a model of transformers, and return a dict of the outputs to ship."""

from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file

from .base import EMBEDDING, Refusal

SCORES = "scores"  # the name of a multi-label classifier's output


class Head(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def answers(self, inputs: dict[str, Any]) -> Any:
        return self.model(**inputs, return_dict=True)


class SomeOutputs(Head):
    def __init__(self, model: Any, fields: dict[str, str]) -> None:
        """`fields` gives the field of the model's answer for each output's name."""
        super().__init__(model)
        self._fields = fields

    def forward(self, inputs: dict[str, Any]) -> dict[str, Any]:
        answers = self.answers(inputs)
        return {name: answers[field] for name, field in self._fields.items()}


class AllOutputs(Head):
    def forward(self, inputs: dict[str, Any]) -> dict[str, Any]:
        answers = self.answers(inputs).items()
        return {name: value for name, value in answers if torch.is_tensor(value) and "hidden_state" not in name}


class LabelScores(Head):
    def forward(self, inputs: dict[str, Any]) -> dict[str, Any]:
        return {SCORES: self.answers(inputs)["logits"].sigmoid()}


class PictureEmbedding(Head):
    """Gives the model's own vector for the whole picture, or else its class token, or else the mean of its features."""

    def __init__(self, model: Any, *, has_pooler: bool) -> None:
        super().__init__(model)
        self._fields = ("image_embeds", "pooler_output") if has_pooler else ("image_embeds",)
        self._has_class_token = any(name.endswith("cls_token") for name, _ in model.named_parameters())

    def forward(self, inputs: dict[str, Any]) -> dict[str, Any]:
        answers = self.answers(inputs)
        for field in self._fields:
            if field in answers:
                return {EMBEDDING: answers[field].flatten(1)}
        features = answers["last_hidden_state"]
        if features.ndim == 4:
            return {EMBEDDING: features.mean((2, 3))}
        return {EMBEDDING: features[:, 0] if self._has_class_token else features.mean(1)}


class SentenceEmbedding(Head):
    """Computes the modules that sentence-transformers runs after its transformer."""

    def __init__(self, model: Any, sentence: dict[str, Any], root: Path) -> None:
        super().__init__(model)
        self._modes, self._kept_dimensions = sentence["pooling_modes"], sentence["kept_dimensions"]
        steps = sentence["after_pooling"]
        self.head = torch.nn.Sequential(
            *(_dense(root / folder, config) if kind == "Dense" else _Normalize() for kind, folder, config in steps)
        )

    def forward(self, inputs: dict[str, Any]) -> dict[str, Any]:
        tokens = self.answers(inputs)["last_hidden_state"]
        mask = inputs["attention_mask"].unsqueeze(-1).to(tokens.dtype)
        embedding = self.head(torch.cat([_pool(mode, tokens, mask) for mode in self._modes], -1))
        return {EMBEDDING: embedding[:, : self._kept_dimensions]}


class _Normalize(torch.nn.Module):  # type: ignore[misc]
    def forward(self, vectors: Any) -> Any:
        return torch.nn.functional.normalize(vectors, dim=-1)


def _pool(mode: str, tokens: Any, mask: Any) -> Any:
    if mode == "max":
        # Padding is lowered by more than any activation's size, and by less than 16-bit floats can hold.
        return (tokens * mask + (mask - 1) * 1e4).amax(1)
    count = mask.sum(1, keepdim=True).clamp(min=1)
    if mode in ("mean", "mean_sqrt_len_tokens"):
        weights = mask / (count if mode == "mean" else count.sqrt())
        return (tokens * weights).sum(1)
    places = mask.cumsum(1) * mask  # from 1 for the first token, and 0 for padding on either side
    if mode == "weightedmean":
        weights = places / places.sum(1, keepdim=True).clamp(min=1)
    else:
        weights = torch.relu(1 - (places - (1 if mode == "cls" else count)).abs())
    return (tokens * weights).sum(1)


def _dense(folder: Path, config: dict[str, Any]) -> Any:
    path = config.get("activation_function", "torch.nn.Tanh")
    activation = getattr(torch.nn, path.rpartition(".")[2], None) if path.startswith("torch.") else None
    if not isinstance(activation, type) or not issubclass(activation, torch.nn.Module):
        raise Refusal(
            f"has a Dense module with the activation {path!r}, which is not one of PyTorch's. "
            "Export the model yourself, and give litepick the .pt2."
        )
    if (folder / "model.safetensors").exists():
        weights = load_file(folder / "model.safetensors")
    else:
        weights = torch.load(folder / "pytorch_model.bin", map_location="cpu", weights_only=True)
    linear = torch.nn.Linear(config["in_features"], config["out_features"], bias=config.get("bias", True))
    linear.load_state_dict({name.removeprefix("linear."): values for name, values in weights.items()})
    return torch.nn.Sequential(linear, activation()).eval()
