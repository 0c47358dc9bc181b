"""An SSD with `use_regular_nms`, of which the runtime skips a class on several threads."""

import numpy as np
import pytest

from litepick.records.detector import Detector
from litepick.records.rows import Rows
from litepick.tflite.session import Session
from tests.support.detectors import ssd_with_regular_nms
from tests.support.entry_points import entry_folder
from tests.support.graphs import SIGNATURE


@pytest.mark.parametrize(
    ("dtype", "background", "threshold"),
    [("float32", True, 0.3), ("float32", False, 1e-8), ("float32", True, 0), ("uint8", True, 0.3), ("uint8", True, 0)],
)
def test_every_class_is_found_on_any_number_of_threads(prepared, tmp_path, dtype, background, threshold):
    net, row = ssd_with_regular_nms(dtype, background=background, threshold=threshold)
    expected = Session(net.build(), SIGNATURE).run(row)
    assert expected["classes"][0, :6].tolist() == [5, 4, 3, 2, 1, 0]
    assert 4 not in Session(net.build(), SIGNATURE, threads=4).run(row)["classes"]

    folder, source = prepared(net, **{name: values.repeat(3, axis=0) for name, values in row.items()})
    assert source.main_entry_point.detector == Detector(**{name: name for name in expected}, class_count=6)
    answers = [Rows(entry_folder(folder).reference)[0]]
    for threads in (1, 2, 4):
        answers += [Session(folder.model, SIGNATURE, threads=threads, xnnpack=on).run(row) for on in (True, False)]
    for answer in answers:
        np.testing.assert_equal((answer["count"], answer["scores"]), (expected["count"], expected["scores"]))
        # With no threshold, the boxes that score 0 follow the objects, in no fixed order.
        compared = slice(None if threshold else 6)
        for name in ("boxes", "classes"):
            np.testing.assert_equal(answer[name][0, compared], expected[name][0, compared])

    mended = tmp_path / "mended.tflite"
    mended.write_bytes(folder.model.read_bytes())
    folder, again = prepared(mended)
    assert folder.model.read_bytes() == mended.read_bytes()
    assert again.main_entry_point.detector == source.main_entry_point.detector
