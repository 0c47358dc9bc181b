"""Writes what the source's own library answers. It runs in PyTorch's environment.

python library_answers.py embed|classify NAME MAX_LENGTH TEXTS.json ANSWERS.json
"""

import json
import sys
from pathlib import Path

task, name, max_length, texts_file, answers_file = sys.argv[1:]
texts = json.loads(Path(texts_file).read_bytes())
if task == "embed":
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(name)
    model.max_seq_length = int(max_length)
    answers = model.encode(texts, batch_size=4).tolist()
else:
    from transformers import pipeline

    answers = pipeline("text-classification", name)(texts, truncation=True, max_length=int(max_length))
Path(answers_file).write_text(json.dumps(answers))
