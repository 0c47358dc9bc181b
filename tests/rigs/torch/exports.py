"""Exports the rig's models. It runs in the environment that has PyTorch. Usage: python exports.py FOLDER

Beside each model go its samples, and what the module itself, not its export, gives for them.
"""

import io
import sys
import zipfile
from collections import OrderedDict
from pathlib import Path

import numpy as np
import torch
from substituted_models import MODELS, trained_scales
from torch import nn
from transformers import BertConfig, BertModel

FOLDER = Path(sys.argv[1])
ROWS = 64


class Detector(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU())
        self.blocks = nn.ModuleList(nn.Conv2d(8, 8, 3, padding=1) for _ in range(2))
        self.head = nn.Linear(8, 5)

    def forward(self, batch, state, sharpen, *, unused):
        x = self.stem(batch["image"])
        for block in self.blocks:
            x = x + block(x)
        with torch.no_grad():
            sizes = x.view(1, 2, 4, 8, 8).sigmoid() ** 2
        scores = self.head(x.mean((2, 3)) * (2 if sharpen else 1))
        carried = state[0] - state[1]
        return {
            "sizes": sizes,
            "scores": scores,
            "none": None,
            "best": scores.argmax(1) + 1,
            "state": (carried, carried),
        }


class Counter(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(1, 4))

    def forward(self, x):
        return self.total.add_(x) * 2


class Solver(nn.Module):
    def forward(self, x):
        return torch.linalg.eigvalsh(x)


class Masked(nn.Module):
    """Attention under three masks. Each leaves some query with no key to see, for which PyTorch gives zeros."""

    def __init__(self):
        super().__init__()
        self.qkv = nn.Linear(4, 12)
        self.register_buffer("past", torch.full((6, 6), -torch.inf).triu(0))
        self.register_buffer("causal", torch.full((6, 6), -torch.inf).triu(1))

    def forward(self, x, keep):
        heads, keep = self.qkv(x)[:, None].chunk(3, -1), keep[:, None, None] > 0
        masks = {
            "stored": self.past,
            "added": self.causal + torch.zeros(keep.shape).masked_fill(~keep, -torch.inf),
            "flags": keep & torch.ones(6, 6, dtype=torch.bool).tril(),
        }
        return {name: nn.functional.scaled_dot_product_attention(*heads, mask) for name, mask in masks.items()}


class ReadsInfinity(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("limits", torch.tensor([1.0, -torch.inf, 2.0, torch.inf]))

    def forward(self, x):
        return (x + self.limits * 1e-37).clamp(-100, 100)


class Touch:
    """Unpickling it makes a file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def export(name, model, args, kwargs=None, **options):
    torch.export.save(torch.export.export(model.eval(), args, kwargs, **options), FOLDER / f"{name}.pt2")


def keep(name, inputs, outputs):
    for suffix, tensors in (("samples", inputs), ("expected", outputs)):
        np.savez(FOLDER / f"{name}_{suffix}.npz", **{key: value.detach().numpy() for key, value in tensors.items()})


def with_entries(source, name, replace):
    with zipfile.ZipFile(FOLDER / f"{source}.pt2") as old, zipfile.ZipFile(FOLDER / f"{name}.pt2", "w") as new:
        for entry in old.namelist():
            new.writestr(entry, replace(entry, old.read(entry)))


def pickled(value):
    file = io.BytesIO()
    torch.save(value, file)
    return file.getvalue()


def detector():
    model = Detector().eval()
    inputs = {
        "image": torch.randn(ROWS, 3, 8, 8),
        **{key: torch.randn(ROWS, 2) for key in ("state_0", "state_1", "unused")},
    }

    def arguments(row):
        image, first, second, unused = (values[row : row + 1].clone() for values in inputs.values())
        return ({"image": image}, (first, second), True), {"unused": unused}

    export("detector", model, *arguments(0))
    rows = [model(*args, **kwargs) for args, kwargs in map(arguments, range(ROWS))]
    keep("detector", inputs, {key: torch.cat([row[key] for row in rows]) for key in ("sizes", "scores", "best")})


def bert():
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 2, "num_hidden_layers": 2}
    model = BertModel(BertConfig(vocab_size=50, max_position_embeddings=32, initializer_range=0.3, **sizes)).eval()
    mask = torch.arange(12) < torch.randint(4, 13, (ROWS, 1))
    inputs = {"input_ids": torch.randint(50, (ROWS, 12)), "attention_mask": mask.long()}
    open_sizes = {0: torch.export.Dim("batch"), 1: torch.export.Dim("tokens", max=32)}
    example = {name: values[:3, :7].clone() for name, values in inputs.items()}
    export("bert", model, (), example, dynamic_shapes=dict.fromkeys(inputs, open_sizes))
    keep("bert", inputs, model(**inputs))


def with_infinities():
    # Padding on the left, as a batch of prompts has it.
    inputs = {"x": torch.randn(ROWS, 6, 4), "keep": (torch.arange(6) >= torch.randint(4, (ROWS, 1))).long()}
    model = Masked()
    export("masked", model, tuple(values[:1].clone() for values in inputs.values()))
    keep("masked", inputs, model(**inputs))
    model = nn.Sequential(
        OrderedDict(first=nn.Linear(4, 4), bend=nn.Tanh(), limit=ReadsInfinity(), last=nn.Linear(4, 4))
    )
    x = torch.randn(ROWS, 4)
    export("infinite", model, (x[:1].clone(),))
    keep("infinite", {"input": x}, {"output": model(x)})


def with_substitutes():
    for name, (input_name, draw, make) in MODELS.items():
        torch.manual_seed(0)
        samples = draw()
        model = make(samples)
        export(name, model, (samples[:1].clone(),))
        if name == "static":
            np.save(FOLDER / "static_scales.npy", trained_scales(model))
        rows = [model(sample[None]) for sample in samples]
        keep(name, {input_name: samples}, {key: torch.cat([row[key] for row in rows]) for key in rows[0]})


def small_ones():
    model = nn.Sequential(nn.Linear(4, 16), nn.ReLU(), nn.Linear(16, 3))
    x = torch.randn(ROWS, 4).bfloat16().float()
    export("half", model.bfloat16(), (x[:1].bfloat16(),))
    keep("half", {"input": x}, {"output": model.float()(x)})
    export("plain", model, (x[:1].clone(),))
    export("double", nn.Linear(4, 3).double(), (x[:1].double(),))
    export("counter", Counter(), (x[:1].clone(),))
    solving = nn.Sequential()
    solving.add_module("solver", Solver())
    export("solver", solving, (torch.eye(3)[None],))

    torch.save(model.state_dict(), FOLDER / "state_dict.pt")
    torch.save(model, FOLDER / "module.pt")
    torch.jit.save(torch.jit.script(model), FOLDER / "script.pt")

    # The example inputs as a pickle that leaves a mark. PyTorch's own loader opens it.
    mark = FOLDER / "mark"
    examples = pickled(((x[:1].clone(),), {"mark": Touch(mark)}))
    with_entries("half", "half_marking", lambda entry, content: examples if "sample_inputs" in entry else content)
    torch.export.load(FOLDER / "half_marking.pt2")
    mark.rename(FOLDER / "marked_by_pytorch")

    def with_pickled_weight(entry, content):
        if entry.endswith("weights_config.json"):
            return content.replace(b'"use_pickle": false', b'"use_pickle": true', 1)
        weight = nn.Parameter(model[0].weight.detach())
        weight.mark = Touch(FOLDER / "weight_mark")
        return pickled(weight) if entry.endswith("weight_0") else content

    with_entries("plain", "pickled_weight", with_pickled_weight)


if __name__ == "__main__":
    torch.manual_seed(0)
    detector()
    bert()
    small_ones()
    with_infinities()
    with_substitutes()
