"""Runs the post-processing of transformers and torchvision on the raw outputs in a folder."""

import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch
from torchvision.ops import batched_nms, box_convert
from transformers import ConditionalDetrImageProcessor, DetrImageProcessor

folder = Path(sys.argv[1])


def raw(form):
    return {name: torch.from_numpy(values) for name, values in np.load(folder / f"{form}.npz").items()}


def save(form, boxes, labels, scores):
    np.savez(folder / f"{form}_expected.npz", boxes=boxes, labels=labels, scores=scores)


for form, processor in (("detr", DetrImageProcessor), ("detr_sigmoid", ConditionalDetrImageProcessor)):
    save(form, **processor().post_process_object_detection(SimpleNamespace(**raw(form)), threshold=0)[0])

for form, overlap in (("yolov8", 0.7), ("yolov5", 0.45)):
    table = raw(form)["out"][0].T if form == "yolov8" else raw(form)["out"][0]
    scores, labels = (table[:, 4:] if form == "yolov8" else table[:, 5:] * table[:, 4:5]).max(dim=1)
    boxes = box_convert(table[:, :4], "cxcywh", "xyxy")
    kept = batched_nms(boxes, scores, labels, overlap)[:100]
    save(form, boxes[kept], labels[kept], scores[kept])
