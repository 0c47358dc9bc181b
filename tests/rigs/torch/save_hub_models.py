"""Saves tiny seeded models as their libraries do, each with that library's own answers in expected.npz.

It runs in PyTorch's environment, given a folder that holds photo.png.
"""

import json
import sys
from pathlib import Path

import numpy as np
import timm
import torch
import transformers
from PIL import Image
from sentence_transformers import SentenceTransformer, models

ROOT = Path(sys.argv[1])
PHOTO = Image.open(ROOT / "photo.png")
TEXT = "The Cat sat"
WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "the", "cat", "sat", "query", ":", "Cat"]
TINY = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
BERT = {**TINY, "vocab_size": len(WORDS), "max_position_embeddings": 20, "initializer_range": 0.5}
VIT = {**TINY, "image_size": 32, "patch_size": 8}
LABELS = {"id2label": {0: "no", 1: "sí", 2: "maybe"}}


def expect(name, inputs, **outputs):
    arrays = {f"in.{key}": value for key, value in inputs.items()} | {f"out.{k}": v for k, v in outputs.items()}
    np.savez(ROOT / name / "expected.npz", **{key: np.asarray(value) for key, value in arrays.items()})


def save_timm(name, **options):
    model = timm.create_model("test_resnet", **options).eval()
    timm.models.save_for_hf(model, ROOT / name, safe_serialization=True)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    pixels = transform(PHOTO)[None]
    expect(name, {"pixel_values": pixels}, **{"logits" if model.num_classes else "embedding": model(pixels)})


def save_picture_model(name, model, processor, outputs):
    model.eval().save_pretrained(ROOT / name)
    processor.save_pretrained(ROOT / name)
    pixels = processor(images=PHOTO, return_tensors="pt")["pixel_values"]
    expect(name, {"pixel_values": pixels}, **outputs(model(pixels)))


def save_text_model(name, model, fields, lower_case=True):
    """Its tokenizer is only a vocab.txt, as in older repositories."""
    model.eval().save_pretrained(ROOT / name)
    (ROOT / name / "vocab.txt").write_text("\n".join(WORDS))
    (ROOT / name / "tokenizer_config.json").write_text(json.dumps({"do_lower_case": lower_case}))
    tokenizer = transformers.AutoTokenizer.from_pretrained(ROOT / name)
    tokens = tokenizer(TEXT, padding="max_length", max_length=12, return_tensors="pt")
    answers = model(**tokens)
    expect(name, tokens, **{field: answers[field] for field in fields})


def save_sentence_model(name, *modules, prompt=None):
    transformer = models.Transformer(str(ROOT / "cased"), max_seq_length=12)
    prompts = {"prompts": {"query": prompt}, "default_prompt_name": "query"} if prompt else {}
    model = SentenceTransformer(modules=[transformer, *modules], **prompts)
    model.save(str(ROOT / name), create_model_card=False)
    tokens = model.tokenizer((prompt or "") + TEXT, padding="max_length", max_length=12, return_tensors="np")
    expect(name, tokens, embedding=model.encode([TEXT]))


torch.manual_seed(0)
torch.set_grad_enabled(False)
save_timm("timm")
save_timm("timm_backbone", num_classes=0)
save_picture_model(
    "vit",
    transformers.ViTForImageClassification(transformers.ViTConfig(**VIT, **LABELS)),
    transformers.ViTImageProcessor(size={"height": 32, "width": 32}),
    lambda answers: {"logits": answers.logits},
)
save_picture_model(
    "vit_without_pooler",
    transformers.ViTModel(transformers.ViTConfig(**VIT), add_pooling_layer=False),
    transformers.BitImageProcessor(size={"shortest_edge": 48}, crop_size={"height": 32, "width": 32}),
    lambda answers: {"embedding": answers.last_hidden_state[:, 0]},
)
save_picture_model(
    "convnext",
    transformers.ConvNextModel(transformers.ConvNextConfig(hidden_sizes=[8, 8], depths=[1, 1], num_stages=2)),
    transformers.ConvNextImageProcessor(size={"shortest_edge": 224}),
    lambda answers: {"embedding": answers.pooler_output},
)
save_picture_model(
    "mobilevit",
    transformers.MobileViTForImageClassification(transformers.MobileViTConfig(neck_hidden_sizes=[8] * 7)),
    transformers.MobileViTImageProcessor(size={"shortest_edge": 72}, crop_size={"height": 64, "width": 64}),
    lambda answers: {"logits": answers.logits},
)
save_picture_model(
    "yolos",
    transformers.YolosForObjectDetection(transformers.YolosConfig(**TINY, **LABELS, image_size=[64, 64])),
    transformers.YolosImageProcessor(size={"shortest_edge": 64, "longest_edge": 160}),
    lambda answers: {"logits": answers.logits, "pred_boxes": answers.pred_boxes},
)
save_text_model(
    "bert", transformers.BertForSequenceClassification(transformers.BertConfig(**BERT, **LABELS)), ["logits"]
)
save_text_model(
    "answers", transformers.BertForQuestionAnswering(transformers.BertConfig(**BERT)), ["start_logits", "end_logits"]
)
save_text_model("cased", transformers.BertModel(transformers.BertConfig(**BERT)), ["last_hidden_state"], False)
save_sentence_model("mean", models.Pooling(16, "mean"), models.Normalize())
EVERY_MODE = ("cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean", "lasttoken")
save_sentence_model("dense", models.Pooling(16, EVERY_MODE), models.Dense(96, 8), models.Normalize(), prompt="query: ")

SOUND = {"conv_dim": [8], "conv_stride": [5], "conv_kernel": [10], "num_conv_pos_embedding_groups": 2}
listener = transformers.Wav2Vec2ForSequenceClassification(transformers.Wav2Vec2Config(**TINY, **SOUND, **LABELS))
listener.eval().save_pretrained(ROOT / "wav2vec2")
transformers.Wav2Vec2FeatureExtractor().save_pretrained(ROOT / "wav2vec2")
waveform = torch.randn(1, 400)
expect("wav2vec2", {"input_values": waveform}, logits=listener(waveform).logits)
