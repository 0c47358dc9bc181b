"""A TensorFlow model that ends in combined NMS says by itself where its boxes are."""

import pytest

from litepick.records.detector import Detector


def detector_of(clip_boxes):
    import tensorflow as tf

    from litepick.records.source import TensorSpec
    from litepick.sources.tensorflow.detection import combined_detector
    from litepick.sources.tensorflow.traced import Traced

    @tf.function(autograph=False)
    def detect(picture):
        boxes, scores = tf.reshape(picture, [1, 12, 1, 4]), tf.reshape(picture, [1, 12, 4])[..., :3]
        return tf.image.combined_non_max_suppression(boxes, scores, 3, 10, clip_boxes=clip_boxes)

    def call(inputs):
        boxes, scores, classes, count = detect(*inputs)
        return {"a": count, "b": tf.cast(classes, tf.int32), "c": boxes, "d": scores}

    traced = Traced(call, [TensorSpec(name="picture", shape=[1, 4, 4, 3], dtype="float32")])
    return combined_detector(traced.function, traced.output_names)


@pytest.mark.parametrize(
    ("clip_boxes", "expected"),
    [(True, Detector(boxes="c", classes="b", scores="d", count="a", class_count=3)), (False, None)],
)
def test_only_clipped_boxes_are_known_to_be_shares(tensorflow, clip_boxes, expected):
    assert tensorflow.call(detector_of, clip_boxes) == expected
