"""Saves the sweep's models, and then stands in for new Python processes. It runs in PyTorch's environment.

python save_architectures.py FOLDER NAME ...

Each FOLDER/NAME gets the model as its library saves it, samples.npz for litepick, and unseen.npz and answers.npz, which
hold other inputs and the model's own outputs on them. litepick starts PyTorch twice for each model, and importing it
would take half of the sweep's time. So this process then listens on FOLDER/socket, and runs each program that
forked_python.py sends in a fork of itself.
"""

import gc
import json
import math
import os
import runpy
import signal
import socket
import sys
from pathlib import Path
from typing import Any

import litert_torch  # noqa: F401 - the forks use it
import numpy as np
import timm
import torch
import transformers

from benchmarks.architecture_list import ARCHITECTURES, SAMPLE_RATE, VOCABULARY_SIZE, Architecture

CLASSES = 10
SAMPLE_ROWS, UNSEEN_ROWS, BATCH_NORM_ROWS = 8, 4, 16
# The first output must vary between inputs by this share of its size, or a wrong layer could go unnoticed.
MIN_VARIATION = 0.01
MAX_REQUEST_BYTES = 2**16

Batch = dict[str, torch.Tensor]


def save(architecture: Architecture, folder: Path) -> None:
    model = build(architecture)
    if architecture.library == "timm":
        model.pretrained_cfg |= {"input_size": architecture.shape, "test_input_size": architecture.shape}
        model.pretrained_cfg |= {"mean": (0.5,) * 3, "std": (0.5,) * 3}  # the sweep's pictures run from -1 to 1
        timm.models.save_for_hf(model, folder / "model", model_args=architecture.settings, safe_serialization=True)
    else:
        model.save_pretrained(folder / "model")
        if processor := processor_for(architecture, model):
            processor.save_pretrained(folder / "model")
    unseen = draw(architecture, model, UNSEEN_ROWS)
    with torch.no_grad():
        answers = answer(architecture, model, unseen)
    first = next(iter(answers.values()))
    assert first.std(0).mean() > MIN_VARIATION * first.abs().mean(), f"{folder.name} barely depends on its input"
    for name, batch in {
        "samples": draw(architecture, model, SAMPLE_ROWS),
        "unseen": unseen,
        "answers": answers,
    }.items():
        np.savez(folder / f"{name}.npz", **{key: values.numpy() for key, values in batch.items()})


def processor_for(architecture: Architecture, model: Any) -> Any:
    """Returns what a published model has beside it to prepare its input, or None for a text model."""
    if architecture.takes == "picture":
        return transformers.ViTImageProcessor(size={"height": architecture.shape[1], "width": architecture.shape[2]})
    if architecture.takes == "sound":
        return transformers.FEATURE_EXTRACTOR_MAPPING[type(model.config)](**architecture.extractor_settings)
    return None


def answer(architecture: Architecture, model: Any, batch: Batch) -> Batch:
    """Returns the model's outputs under the names that litepick gives them."""
    if not isinstance(model, transformers.PreTrainedModel):
        return {"logits": model(*batch.values())}
    if architecture.takes == "sound":
        extractor = processor_for(architecture, model)
        batch = extractor(list(batch["waveform"].numpy()), sampling_rate=SAMPLE_RATE, return_tensors="pt")
    outputs = {name: values for name, values in model(**batch).items() if torch.is_tensor(values)}
    if "pixel_values" in batch and (vectors := outputs.get("image_embeds", outputs.get("pooler_output"))) is not None:
        return {"embedding": vectors}
    return outputs


def build(architecture: Architecture) -> torch.nn.Module:
    torch.manual_seed(0)
    if architecture.library == "timm":
        model = timm.create_model(architecture.model, num_classes=CLASSES, **architecture.settings)
    else:
        model_class = getattr(transformers, architecture.model)
        model = model_class(model_class.config_class(num_labels=CLASSES, **architecture.settings))
    with torch.no_grad():
        randomize_weights(model.eval())
        fit_batch_norms(architecture, model)
    return model


def randomize_weights(model: torch.nn.Module) -> None:
    """Gives every layer an effect on the output. The libraries start many at or near zero, which hides a wrong op."""
    for module in model.modules():
        for name, values in module.named_parameters(recurse=False):
            if name == "weight" and values.ndim > 1 and not isinstance(module, torch.nn.Embedding):
                values.normal_(0, 1 / math.sqrt(values[0].numel()))
            elif values.ndim > 1:  # embeddings, class tokens and tables of position biases
                values.normal_(0, 0.5)
            elif "bias" in name:
                values.normal_(0, 0.1)
            else:  # the scales of norms and of residual branches
                values.uniform_(0.5, 1.5)
        if getattr(module, "running_var", None) is not None:
            module.running_mean.normal_(0, 0.1)
            module.running_var.uniform_(0.5, 1.5)


def fit_batch_norms(architecture: Architecture, model: torch.nn.Module) -> None:
    """Sets their statistics from a batch, as training does, so that the signal neither fades nor grows with depth."""
    norms = [module for module in model.modules() if isinstance(module, torch.nn.modules.batchnorm._BatchNorm)]
    for norm in norms:
        norm.train().momentum = 1.0
    if norms:
        answer(architecture, model, draw(architecture, model, BATCH_NORM_ROWS))
    model.eval()


def draw(architecture: Architecture, model: Any, rows: int) -> Batch:
    """Returns random inputs, by the names that they have in the converted file."""
    shape = (rows, *architecture.shape)
    if architecture.takes == "tokens":
        lengths = torch.randint(4, shape[1] + 1, (rows, 1))
        mask = torch.arange(shape[1]) < lengths
        tokens = torch.randint(3, VOCABULARY_SIZE, shape).where(mask, model.config.pad_token_id)
        batch = {"input_ids": tokens, "attention_mask": mask.long()}
        if getattr(model.config, "type_vocab_size", 0) > 1:
            batch["token_type_ids"] = (mask & (torch.arange(shape[1]) >= lengths // 2)).long()
        return batch
    # Pure noise would look the same in every sample after pooling, so each also has a tone or patches of colour.
    noise = torch.randn(shape)
    if architecture.takes == "sound":
        tone = torch.sin(torch.rand(rows, 1) * torch.arange(shape[1]))
        return {"waveform": torch.rand(rows, 1) * (0.5 * tone + 0.1 * noise)}
    patches = torch.nn.functional.interpolate(torch.randn(rows, 3, 3, 3), shape[2:], mode="bilinear")
    return {"pixel_values": torch.tanh(patches + 0.3 * noise)}


def serve(address: Path) -> None:
    # The first export imports much of PyTorch, which each fork would otherwise do again.
    torch.export.export(torch.nn.Linear(1, 1), (torch.zeros(1),)).run_decompositions()
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(address))
        listener.listen()
        print("ready", flush=True)
        while True:
            connection, _ = listener.accept()
            if os.fork() == 0:
                try:
                    run_request(connection)
                finally:
                    os._exit(0)
            connection.close()


def run_request(connection: socket.socket) -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    request, (log, pipe), _, _ = socket.recv_fds(connection, MAX_REQUEST_BYTES, 2)
    for stream in (sys.stdout, sys.stderr):
        os.dup2(log, stream.fileno())
    sys.argv = [*json.loads(request), str(pipe)]
    runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    for name in sys.argv[2:]:
        save(ARCHITECTURES[name], Path(sys.argv[1], name))
    serve(Path(sys.argv[1], "socket"))
