"""Trained models that the benchmarks take from the Hugging Face hub by name."""

import functools
import re
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from benchmarks.projects import call
from tests.support.rigs import RIGS

MINILM_REPOSITORY, RESNET18_REPOSITORY = "sentence-transformers/all-MiniLM-L6-v2", "timm/resnet18.a1_in1k"
_SENTENCES, _TOKENS = 150, 64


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


def _sentences() -> list[str]:
    """Returns English from Python's own help, which every machine has."""
    text = " ".join(" ".join(topics[name] for name in sorted(topics)).split())
    sentences = list(dict.fromkeys(re.findall(r"(?<=\. )[A-Z][a-z ,]{30,200}\.", text)))
    return sentences[:: len(sentences) // _SENTENCES][:_SENTENCES]
