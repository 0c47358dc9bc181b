"""Trained models that the benchmarks take from the Hugging Face hub by name."""

import functools
import re
import sys
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from benchmarks.projects import call
from litepick.core import layout
from litepick.records.manifest import Manifest
from litepick.records.rows import Row
from tests.support.rigs import RIGS

MINILM_REPOSITORY, RESNET18_REPOSITORY = "sentence-transformers/all-MiniLM-L6-v2", "timm/resnet18.a1_in1k"
_SENTENCES, _TOKENS = 150, 64
_TEXTS = 300
# The last two are the apps' default runtimes, in the environments that .ci/rigs/runtimes.sh makes.
RUNTIME_PYTHONS = {
    "LiteRT 2.3": Path(sys.executable),
    "LiteRT 1.4": RIGS / "litert-1.4/bin/python",
    "TensorFlow 2.17": RIGS / "tensorflow-2.17/bin/python",
}


@functools.cache
def torch_python() -> Path:
    """Returns the Python of the tests' environment, which has litert-torch and no litepick."""
    python = Path(RIGS, "torch/bin/python")
    if not python.exists():
        call(Path(__file__).parents[1], "bash", ".ci/rigs/torch.sh", "--collect-only", "-q")
    return python


def minilm_samples(folder: Path) -> Path:
    """Writes token arrays for MiniLM to an .npz in `folder`, and returns that file."""
    tokenizer = Tokenizer.from_file(hf_hub_download(MINILM_REPOSITORY, "tokenizer.json"))
    tokenizer.enable_truncation(_TOKENS)
    tokenizer.enable_padding(length=_TOKENS)
    texts = tokenizer.encode_batch(_sentences())
    path = folder / "minilm.npz"
    np.savez(
        path,
        input_ids=[text.ids for text in texts],
        attention_mask=[text.attention_mask for text in texts],
        token_type_ids=[text.type_ids for text in texts],
    )
    return path


def minilm_texts(folder: Path) -> tuple[Path, list[str]]:
    """Writes sentences of many lengths to a .txt in `folder`. Returns that file, and as many other sentences."""
    sentences = list(dict.fromkeys(re.findall(r"(?<=\. )[A-Z][A-Za-z ,;:()'-]{15,700}\.", _python_help())))
    step = len(sentences) // _TEXTS
    path = folder / "minilm.txt"
    path.write_text("".join(f"{sentence}\n" for sentence in sentences[::step][:_TEXTS]))
    return path, sentences[1::step][:_TEXTS]


def minilm_rows(sentences: list[str], project: Path, manifest: Manifest) -> list[Row]:
    """Tokenizes the sentences for the bundle that the project has published."""
    assert manifest.model.text is not None
    tokenizer = Tokenizer.from_file(str(project / layout.DIST / manifest.model.text.tokenizer))
    length = manifest.model.inputs[0].shape[-1]
    tokenizer.enable_truncation(length)
    tokenizer.enable_padding(length=length)
    names = ("input_ids", "attention_mask", "token_type_ids")
    return [
        dict(zip(names, np.array([[text.ids], [text.attention_mask], [text.type_ids]], np.int32), strict=True))
        for text in tokenizer.encode_batch(sentences)
    ]


def _python_help() -> str:
    """Returns English that every machine has."""
    return " ".join(" ".join(topics[name] for name in sorted(topics)).split())


def _sentences() -> list[str]:
    sentences = list(dict.fromkeys(re.findall(r"(?<=\. )[A-Z][a-z ,]{30,200}\.", _python_help())))
    return sentences[:: len(sentences) // _SENTENCES][:_SENTENCES]
