"""Small float models for the quantizer's tests, and a way to build their variants without a worker's start-up."""

import numpy as np

from litepick.config.accuracy import AccuracySettings
from litepick.config.runtime import RuntimeSettings
from litepick.config.variant import VariantSettings
from litepick.core.layout import ArtifactFolder
from litepick.records.prepared import PreparedSource
from litepick.records.rows import Rows
from litepick.tflite.reader import read_graph
from litepick.tflite.session import Session
from litepick.variants.parents import Parent
from litepick.variants.quantize.build import Quantize
from tests.support.entry_points import entry_folder, entry_point_of, gate_of
from tests.support.graphs import Net


class InProcessWorker:
    def __init__(self, timeout_s, env=None):
        pass

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass

    def cancel(self):
        pass

    def close(self):
        pass

    def call(self, function, *args, **kwargs):
        return function(*args, **kwargs)


class Variant:
    """Builds a variant as soon as it is constructed, in a folder beside the source's."""

    def __init__(self, source, name="variant", *, runtime=None, accuracy=None, **settings):
        self.source = source
        self.folder = ArtifactFolder(source.root.parent / name)
        self.settings = accuracy or AccuracySettings()
        prepared_source = PreparedSource.read(source)
        quantize = Quantize(name, VariantSettings(**settings), runtime or RuntimeSettings(), self.settings)
        (self.artifact,) = quantize.apply(Parent.converted(prepared_source), prepared_source, self.folder.root)

    @property
    def path(self):
        assert self.artifact.status == "built", self.artifact.reason
        return self.folder.root / self.artifact.file

    @property
    def graph(self):
        return read_graph(self.path)

    def nodes(self, op):
        return [node for subgraph in self.graph.subgraphs for node in subgraph.nodes if node.op == op]

    def accuracy(self, *, xnnpack=True):
        session = Session(self.path, entry_point_of(self.source).signature, xnnpack=xnnpack)
        return gate_of(self.source, self.settings).judge_outputs(
            map(session.run, Rows(entry_folder(self.source).evaluation))
        )


def dense_with(net, x, kernel, bias=None, **options):
    """Adds a dense layer with these weights."""
    kernel = np.float32(kernel)
    bias = np.zeros(len(kernel), "float32") if bias is None else np.float32(bias)
    return net.op("FULLY_CONNECTED", [x, net.constant(kernel), net.constant(bias)], [1, len(kernel)], **options)


def depthwise(net, x, multiplier=1, **settings):
    channels = x.shape[3] * multiplier
    inputs = [x, net.weights([1, 3, 3, channels]), net.weights([channels])]
    shape = [*x.shape[:3], channels]
    return net.op("DEPTHWISE_CONV_2D", inputs, shape, stride_w=1, stride_h=1, depth_multiplier=multiplier, **settings)


def conv_net(weights="float32", batch=1):
    """Returns a net from `image` to `scores`, with convolutions, a residual sum, pooling and a dense head."""
    net = Net()
    stem = net.conv(net.input("image", [batch, 8, 8, 3]), 16, weights=weights, name="net/stem/conv")
    block = net.conv(depthwise(net, stem, name="net/block/dw"), 16, weights=weights, name="net/block/conv")
    both = net.op("ADD", [stem, block], fused_activation_function="RELU", name="net/add")
    pooled = net.op("MEAN", [both, net.constant([1, 2])], [batch, 16], keep_dims=False)
    head = [pooled, net.constant(np.float32(net.random.normal(0, 0.01, [4, 16]))), net.constant(np.zeros(4, "float32"))]
    logits = net.op("FULLY_CONNECTED", head, [batch, 4], keep_num_dims=False, name="net/head/matmul")
    return net.output("scores", net.op("SOFTMAX", [logits], beta=1.0, name="scores"))


def fragile_net(layers=6, *, shared_bias=True):
    """Returns dense layers of which the first has one huge channel, which the second ignores.

    Equalization would repair that, but it leaves layers with a shared bias alone.
    """
    net = Net()
    bias = net.constant(np.zeros(32, "float32"))
    x = net.input("x", [1, 32])
    for number in range(layers):
        kernel = np.float32(net.random.normal(0, 32**-0.5, [32, 32]))
        if number == 0:
            kernel[0] *= 1000
        if number == 1:
            kernel[:, 0] = 0
        inputs = [x, net.constant(kernel), bias if shared_bias else net.constant(np.zeros(32, "float32"))]
        x = net.op("FULLY_CONNECTED", inputs, name=f"dense_{number}")
    return net.output("y", x)
