"""Converts a model of transformers to a float .tflite, as litert-torch's guide does. It runs in PyTorch's environment.

python convert_alone.py NAME SAMPLES.npz OUT.tflite
"""

import sys

import litert_torch
import numpy as np
import torch
from transformers import AutoModel

name, samples, output = sys.argv[1:]
example = {key: torch.from_numpy(values[:1]) for key, values in np.load(samples).items()}
litert_torch.convert(AutoModel.from_pretrained(name).eval(), (), example).export(output)
