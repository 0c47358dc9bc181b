"""Tiny hand-made bundles of text, sound and detection models. Their graphs hand back their inputs or constants."""

import numpy as np
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

from litepick.core.files import sha256
from litepick.records.detector import Detector
from litepick.records.lengths import Length, Lengths
from litepick.records.sound import Sound
from litepick.records.source import Image
from litepick.records.text import TemplatePiece, Text, TokenizerCheck
from tests.support.bundles import Build, edit_manifest, plan, step
from tests.support.graphs import SIGNATURE, Net, build_model

PAD, UNKNOWN, START, END = 1, 3, 101, 102
# Half-precision floats cannot hold these ids.
WORDS = {word: 250_001 + 2 * position for position, word in enumerate([*"abcdefgh", "café", "東京", "🙂"])}
TEXT_INPUTS = {"ids": "int64", "mask": "float32", "types": "int32"}
FULL_LENGTH, SHORTER = 8, {4: "four", 6: "six"}
RATE, SOUND_LENGTH = 16000, 12
# Top, left, bottom and right. The second box reaches outside the input.
BOXES = [[0.25, 0.375, 0.5, 0.625], [-0.125, -0.25, 1.25, 1.125], [0.5, 0.5, 0.625, 0.5625], [0.0, 0.0, 1.0, 1.0]]
CLASSES, SCORES = [0.0, 1.0, 7.0, 1.0], [0.625, 0.875, 0.25, 0.0]


def word_tokenizer():
    vocabulary = {"[PAD]": PAD, "[UNK]": UNKNOWN, "[CLS]": START, "[SEP]": END} | WORDS
    tokenizer = Tokenizer(models.WordLevel(vocabulary, "[UNK]"))
    tokenizer.normalizer = normalizers.Sequence([normalizers.Lowercase(), normalizers.Replace("\u200b", "")])
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", END), ("[CLS]", START))
    return tokenizer


def text_net(length, types=TEXT_INPUTS):
    """The outputs repeat the inputs, as floats."""
    net = Net()
    for name, dtype in types.items():
        net.output(f"{name} out", net.op("CAST", [net.input(name, [1, length], dtype)], dtype="float32"))
    return net


def text_bundle(root, platform, *, pair=False, length=8, core_ml=False, **fields):
    """The ids that the model got are its embedding, and also the scores of one label for each place."""
    folder = _bundle(root, platform, text_net(length), core_ml)
    _add_tokenizer(folder, pair, **fields)
    with edit_manifest(folder) as content:
        content["model"] |= _scores_and_embedding("ids out", length)
    return folder


def summing_net(length, signature=SIGNATURE):
    """`sums` adds up the ids, the mask and the type ids, each weighted by place and masked. Padding adds nothing."""
    net = Net(signature)
    values = [
        net.op("CAST", [net.input(name, [1, length], dtype)], dtype="float32") for name, dtype in TEXT_INPUTS.items()
    ]
    weights = net.op("MUL", [values[1], net.constant(np.arange(1, length + 1, dtype=np.float32))])
    sums = [net.op("SUM", [net.op("MUL", [one, weights]), net.constant([1])], [1], keep_dims=False) for one in values]
    return net.output("sums", net.op("CONCATENATION", sums, [3], axis=0))


def lengths_bundle(root, platform, *chain, runtime=None):
    """A model for pairs of texts, with the signatures in `SHORTER`. The file `full` has only the main signature."""
    nets = [summing_net(FULL_LENGTH), *(summing_net(tokens, signature) for tokens, signature in SHORTER.items())]
    build = Build(root, build_model(nets), input_range=(1, 9)).add("full", summing_net(FULL_LENGTH).build())
    own_plan = plan(*chain, step("xnnpack"), step("cpu", "full")).model_copy(update={"runtime": runtime})
    build.bundle(root / "dist", **{platform: own_plan})
    folder = root / "dist" / platform
    _add_tokenizer(folder, pair=True)
    shorter = [Length(tokens=tokens, signature=signature) for tokens, signature in SHORTER.items()]
    lengths = Lengths(input="mask", padding=0, shorter=shorter, typical_tokens=6)
    with edit_manifest(folder) as content:
        content["model"] |= {"embedding": "sums", "lengths": lengths.model_dump()}
        for tokens, signature in SHORTER.items():
            alone = Build(root / signature, summing_net(tokens).build(), input_range=(1, 9))
            described = alone.bundle(root / signature / "dist", **{platform: plan(step("cpu"))}).artifacts["fp32"]
            fields = described.model_dump(mode="json", include={"inputs", "outputs", "self_check"})
            content["artifacts"]["fp32"]["entry_points"][signature] = fields
    return folder


def _add_tokenizer(folder, pair, **fields):
    tokenizer = word_tokenizer()
    # A published file often has settings like these, which a loader must not apply.
    tokenizer.enable_truncation(3)
    tokenizer.enable_padding(length=20)
    tokenizer.save(str(folder / "tokenizer.json"))
    template = [TemplatePiece(token=START), TemplatePiece(text=0), TemplatePiece(token=END)]
    if pair:
        template += [TemplatePiece(text=1, type_id=1), TemplatePiece(token=END, type_id=1)]
    text = Text(
        tokenizer="tokenizer.json",
        sha256=sha256(folder / "tokenizer.json"),
        ids_input="ids",
        mask_input="mask",
        type_ids_input="types",
        template=template,
        pad_id=PAD,
        checks=[TokenizerCheck(text="A Café 東京 🙂", ids=[WORDS[word] for word in ("a", "café", "東京", "🙂")])],
        **fields,
    )
    with edit_manifest(folder) as content:
        content["model"]["text"] = text.model_dump()


def sound_bundle(root, platform, dtype="float32", full_scale=1):
    """The output repeats the input. It is the embedding, and the scores of one label for each sample."""
    net = Net()
    net.output("out", net.reshape(net.input("sound", [1, SOUND_LENGTH], dtype), [SOUND_LENGTH]))
    folder = _bundle(root, platform, net)
    with edit_manifest(folder) as content:
        content["model"] |= _scores_and_embedding("out", SOUND_LENGTH)
        content["model"]["inputs"][0]["sound"] = Sound(rate=RATE, full_scale=full_scale).model_dump()
    return folder


def detector_bundle(root, platform, resize, crop_fraction=1, labels=("background", "cat", "dog"), **fields):
    """The detections are `BOXES`, `CLASSES` and `SCORES`, and `count` is 2. The embedding is the prepared picture."""
    net = Net()
    net.output("pixels", net.reshape(net.input("image", [1, 32, 48, 3]), [32 * 48 * 3]))
    for name, values in {"boxes": [BOXES], "classes": [CLASSES], "scores": [SCORES], "count": [2.0]}.items():
        constant = net.constant(values)
        net.output(name, net.op("ADD", [constant, net.constant([0.0])]))
    folder = _bundle(root, platform, net)
    image = Image(
        layout="nhwc", channels="rgb", height=32, width=48, resize=resize, crop_fraction=crop_fraction, range=(0, 255)
    )
    detector = Detector(boxes="boxes", classes="classes", scores="scores", **fields)
    with edit_manifest(folder) as content:
        content["model"] |= {"detector": detector.model_dump(), "labels": labels, "embedding": "pixels"}
        content["model"]["inputs"][0]["image"] = image.model_dump()
    return folder


def _scores_and_embedding(output, size):
    labels = [f"place {place}" for place in range(size)]
    return {"embedding": output, "labels": labels, "classifier": {"output": output, "scores": "per_label"}}


def _bundle(root, platform, net, core_ml=False):
    build = Build(root, net.build())
    first = step("xnnpack")
    if core_ml:
        build.add_core_ml()
        first = step("coreml_native", "mlmodel")
    build.bundle(root / "dist", **{platform: plan(first)})
    return root / "dist" / platform
