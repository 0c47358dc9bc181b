"""The plain kernels may run a file only if its answers are right on them too."""

import numpy as np
import pytest

from litepick.check.variants import check_variants
from litepick.config.accuracy import AccuracySettings
from litepick.config.delegate import DelegateSettings
from litepick.config.runtime import RuntimeSettings
from litepick.core.layout import ArtifactFolder
from litepick.variants.quantize.describe import describe
from tests.support.entry_points import entry_point_of
from tests.support.graphs import Net
from tests.support.sources import source_folder

STEP = 1 / 64


def dense_layer(*, integer_weights):
    """The weights are the same in both forms, so only the rounding of the inputs causes an error."""
    net = Net()
    steps = net.random.integers(-127, 128, [32, 64])
    weights = net.constant(steps, "int8", (STEP, 0)) if integer_weights else net.constant(steps * STEP, "float32")
    inputs = [net.input("x", [1, 64]), weights, net.constant(np.zeros(32, "float32"))]
    return net.output("y", net.op("FULLY_CONNECTED", inputs, [1, 32], version=6 if integer_weights else 1))


@pytest.mark.parametrize(("offset", "refused"), [(0, set()), (75, {"cpu"})])
def test_a_file_that_is_right_only_on_xnnpack_may_not_fall_back_on_the_plain_kernels(tmp_path, offset, refused):
    """XNNPACK spreads 255 steps over positive inputs. This plain kernel spends half of its steps on negative ones."""
    rows = [{"x": row} for row in np.random.default_rng(0).normal(offset, 1, (128, 1, 64)).astype("float32")]
    source = source_folder(tmp_path / "source", dense_layer(integer_weights=False).build(), rows, role="features")
    files = ArtifactFolder(tmp_path)
    file = dense_layer(integer_weights=True).write(tmp_path / "dynamic.tflite")
    describe("dynamic", file, entry_point_of(source)).write(files.record)

    limits = AccuracySettings(max_error=0.05)
    variant = check_variants(source, [files], limits, RuntimeSettings(), DelegateSettings()).variants["dynamic"]
    assert (variant.accuracy.status, variant.cannot_run.keys()) == ("passed", refused)
    assert all(reason.startswith("its answers are wrong without XNNPACK: ") for reason in variant.cannot_run.values())
