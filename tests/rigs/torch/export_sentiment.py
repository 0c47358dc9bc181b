"""Exports DistilBERT SST-2 with easy sentences as its samples. It runs in PyTorch's environment, given a folder."""

import itertools
import random
import sys
from pathlib import Path

import numpy as np
import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

NAME = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
SUBJECTS = ["The movie", "The acting", "The food", "Our hotel", "This book", "The concert", "That phone", "The plot"]
WORDS = "wonderful excellent superb delightful brilliant great terrible awful horrible dreadful boring bad"

folder = Path(sys.argv[1])
model, tokenizer = AutoModelForSequenceClassification.from_pretrained(NAME).eval(), AutoTokenizer.from_pretrained(NAME)
every = [f"{a} was {b} {c}." for a, b, c in itertools.product(SUBJECTS, ["really", "truly"], WORDS.split())]
tokens = tokenizer(random.Random(0).sample(every, 120), padding="max_length", max_length=16, return_tensors="pt")
inputs = {name: tokens[name] for name in ("input_ids", "attention_mask")}
example = {name: values[:1].clone() for name, values in inputs.items()}
torch.export.save(torch.export.export(model, (), example), folder / "sentiment.pt2")
np.savez(folder / "sentiment.npz", **inputs)
