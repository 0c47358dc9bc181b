"""A tiny YOLO-style detector that really finds coloured squares, and photos of such squares with COCO annotations."""

import json

import numpy as np
from flatbuffers import flexbuffers
from PIL import Image

from litepick.config.detector import DetectorSettings
from litepick.sources.extensions.detection.nodes import DecodingNodes
from litepick.sources.extensions.detection.recognition import find_layout
from litepick.tflite.adding import NodeAdder
from litepick.tflite.detection_op import POST_PROCESSING_OP
from litepick.tflite.reader import read_graph
from litepick.tflite.writer import save_graph
from tests.support.graphs import SIGNATURE
from tests.support.nets import Layers

DECODED_FORMS = ["yolov8", "yolov5", "end_to_end", "detr", "detr_sigmoid", "list"]
COLOURS = ["red", "green", "blue"]  # in the order of the classes
HEIGHT, WIDTH = 64, 96  # of the model's input
SIDE = 16  # of a square, in pixels of the model's input
_WINDOW, _STRIDE = 24, 8  # so every square lies wholly inside some window


def square_finder(*, objectness=False, channels_first=True, in_pixels=True, swaps_x_and_y=False, lowest_logit=-10):
    """Returns a `Net` with one output, as YOLOv8 or YOLOv5 has it. It takes pixels from 0 to 1."""
    net = Layers()
    picture = net.input("images", [1, HEIGHT, WIDTH, 3])
    # The first two channels give the centre of brightness in a window, and the others how much each colour covers.
    offsets = (np.arange(_WINDOW) + 0.5 - _WINDOW / 2) / SIDE**2
    kernel = np.zeros((7 + objectness, _WINDOW, _WINDOW, 3), np.float32)
    kernel[0], kernel[1] = offsets[None, :, None], offsets[:, None, None]
    kernel[-3:] = 12 * np.eye(3)[:, None, None] / SIDE**2
    bias = np.float32([0, 0, 0, 0, *[3] * objectness, *[lowest_logit] * 3])
    down, across = (np.arange(_WINDOW / 2, side - _WINDOW / 2 + 1, _STRIDE) for side in (HEIGHT, WIDTH))
    operands = [picture, net.constant(kernel), net.constant(bias)]
    shape = [1, len(down), len(across), len(bias)]
    grid = net.op("CONV_2D", operands, shape, padding="VALID", stride_w=_STRIDE, stride_h=_STRIDE)
    raw = net.reshape(grid, [1, len(down) * len(across), len(bias)])
    raw_boxes, logits = net.split(raw, 2, [4, len(bias) - 4])
    windows = np.float32([[[x, y, SIDE, SIDE] for y in down for x in across]])
    boxes = net.binary("ADD", raw_boxes, net.constant(windows))
    if not in_pixels:
        boxes = net.binary("MUL", boxes, net.constant(1 / np.float32([WIDTH, HEIGHT] * 2)))
    if swaps_x_and_y:
        boxes = net.gather(boxes, [1, 0, 3, 2], 2)
    table = net.concat([boxes, net.op("LOGISTIC", [logits])], 2)
    return net.output("output0", net.transpose(table, [0, 2, 1]) if channels_first else table)


def photo_of_squares(seed, size=(192, 128), side=2 * SIDE):
    """Returns a photo with a square in its left half and one in its right half, and their classes and COCO boxes."""
    random, (width, height) = np.random.default_rng(seed), size
    pixels, objects = random.integers(0, 3, (height, width, 3), np.uint8), []
    for first_left in (0, width // 2 + side // 2):
        left = first_left + int(random.integers(width // 2 - side * 3 // 2 + 1))
        top, colour = int(random.integers(height - side + 1)), int(random.integers(3))
        pixels[top : top + side, left : left + side, colour] = random.integers(240, 256)
        objects.append((colour, [left, top, side, side]))
    return Image.fromarray(pixels), objects


def write_photos(folder, count, **settings):
    """Writes the photos, and returns their annotations in COCO's form."""
    folder.mkdir(parents=True, exist_ok=True)
    # The ids are not in the order of the classes, so only the names can match them.
    ids = {"red": 7, "green": 2, "blue": 5}
    coco = {"images": [], "annotations": [], "categories": [{"id": ids[name], "name": name} for name in COLOURS]}
    for seed in range(count):
        photo, objects = photo_of_squares(seed, **settings)
        photo.save(folder / f"private_{seed}.png")
        coco["images"].append(
            {"id": seed, "file_name": f"private_{seed}.png", "width": photo.width, "height": photo.height}
        )
        coco["annotations"] += [
            {"image_id": seed, "category_id": ids[COLOURS[colour]], "bbox": box} for colour, box in objects
        ]
    return coco


def write_json(path, content, encoding="utf-8"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content), encoding=encoding)


def raw_outputs(form, seed=0, count=1301):
    """Returns seeded outputs in a form's own layout, with clusters of overlapping boxes."""
    random = np.random.default_rng(seed)
    count = count if form.startswith("yolo") else 37
    centres = random.uniform(0.1, 0.9, (12, 2))[random.integers(12, size=count)] + random.normal(0, 0.01, (count, 2))
    boxes = np.concatenate([centres, random.uniform(0.15, 0.25, (count, 2))], axis=1)
    pixels = boxes * [WIDTH, HEIGHT, WIDTH, HEIGHT]
    corners = np.concatenate([pixels[:, :2] - pixels[:, 2:] / 2, pixels[:, :2] + pixels[:, 2:] / 2], axis=1)
    scores, classes = random.random((count, 5)) ** 8, random.integers(5, size=(count, 1))
    outputs = {
        "yolov8": {"out": np.concatenate([pixels, scores], axis=1).T},
        "yolov5": {"out": np.concatenate([boxes, random.random((count, 1)), scores], axis=1)},
        "end_to_end": {"out": np.concatenate([corners, scores[:, :1], classes], axis=1)},
        "list": {"boxes": corners, "confidence": scores[:, 0], "labels": classes[:, 0]},
    }.get(form, {"logits": random.normal(0, 3, (count, 5)), "pred_boxes": boxes})
    return {name: values[np.newaxis].astype(np.float32) for name, values in outputs.items()}


def write_decoded(folder, form, outputs, **settings):
    """Writes a graph that decodes these raw outputs. Returns its path, its inputs, and its layout."""

    settings = {"boxes": "xyxy", **settings} if form == "list" else settings
    layout = find_layout(form, DetectorSettings(**settings), outputs, (HEIGHT, WIDTH), None)
    net = Layers()
    for name, values in outputs.items():
        net.output(name, net.reshape(net.input(f"raw_{name}", [values.size]), list(values.shape)))
    graph = read_graph(net.build())
    adder = NodeAdder(graph, SIGNATURE, "decode_boxes")
    tensors = DecodingNodes(adder, layout).add(graph.signatures[SIGNATURE].outputs)
    adder.set_interface(outputs=dict(zip(["boxes", "classes", "scores"], tensors, strict=True)))
    save_graph(graph, folder / f"{form}.tflite")
    return folder / f"{form}.tflite", {f"raw_{name}": values.ravel() for name, values in outputs.items()}, layout


def ssd_with_regular_nms(dtype="float32", *, background=True, threshold=0.3):
    """Returns a `Net` that is only an SSD's last op, and a row in which each of its six classes has one object."""
    net, class_count = Layers(), 6
    quantization = None if dtype == "float32" else (1 / 200, 10)

    def stored(values):
        return np.asarray(values if quantization is None else np.round(values * 200) + 10, dtype)

    anchors = np.array([[0.1 + 0.15 * place, 0.5, 0.1, 0.1] for place in range(class_count)])
    scores = np.diag(np.linspace(0.4, 0.9, class_count))
    scores = np.pad(scores, [(0, 0), (int(background), 0)], constant_values=1)
    row = {"offsets": stored(np.zeros((1, class_count, 4))), "class_scores": stored(scores[np.newaxis])}
    inputs = [net.input(name, list(values.shape), dtype, quantization) for name, values in row.items()]
    net.outputs = {name: net.tensor([]) for name in ("boxes", "classes", "scores", "count")}
    net.node(POST_PROCESSING_OP, [*inputs, net.constant(stored(anchors), dtype, quantization)], net.outputs.values())
    options = {"max_detections": 40, "max_classes_per_detection": 1, "num_classes": class_count}
    options |= {"use_regular_nms": True, "nms_score_threshold": threshold, "nms_iou_threshold": 0.5}
    net.nodes[-1][0].customOptions = list(flexbuffers.Dumps(options | {f"{side}_scale": 5.0 for side in "yxhw"}))
    return net, row
