"""Seeded nets whose weights outweigh their graphs, so that a size budget has something to save."""

import numpy as np

from litepick.config.accuracy import AccuracySettings
from litepick.config.runtime import RuntimeSettings
from litepick.config.size_budget import SizeBudget
from litepick.config.variant import VariantSettings
from litepick.core.wording import BYTES_PER_MB
from litepick.records.prepared import PreparedSource
from litepick.variants.quantize.build import Quantize
from tests.support.nets import Layers
from tests.support.sources import random_rows, source_folder

WORDS, WIDTH, TOKENS = 2000, 96, 8
NO_LIMITS = AccuracySettings(
    **{name: None for name in AccuracySettings.model_fields if name.startswith(("min_", "max_"))}
)


def encoder(lookup="GATHER", ids="int32", *, tied=False):
    """A table and two dense layers. With `tied`, the table also scores each word."""
    net = Layers()
    table = net.kernel([WORDS, WIDTH], 1)
    if lookup == "GATHER":
        x = net.gather_rows(table, net.input("input_ids", [1, TOKENS], ids))
    else:
        x = net.op(lookup, [net.input("input_ids", [TOKENS], ids), table], [TOKENS, WIDTH], "float32")
        x = net.reshape(x, [1, TOKENS, WIDTH])
    x = net.linear(net.linear(x, 256, fused_activation_function="RELU"), WIDTH)
    x = net.reduce("MEAN", x, [1], keep_dims=False)
    return net.output("y", net.op("FULLY_CONNECTED", [x, table, None], [1, WORDS]) if tied else x)


def text_rows(model_inputs, count=96, words=WORDS, seed=0):
    (name, tensor), random = *model_inputs.items(), np.random.default_rng(seed)
    return [{name: random.integers(words, size=tensor.shape).astype(tensor.dtype)} for _ in range(count)]


def convolutions():
    """Has a 3 x 3 convolution, a depthwise one, 1 x 1 ones with and without a stride, and a dense head.

    Two layers have an odd number of channels, as a classifier of ImageNet's 1,001 classes has.
    """
    net = Layers()
    x = net.convolve(net.input("x", [1, 8, 8, 16]), 64, fused_activation_function="RELU")
    x = net.convolve(net.convolve(x, 64, groups=None), 256, (1, 1), fused_activation_function="RELU6")
    x = net.convolve(net.convolve(x, 127, (1, 1)), 128, (1, 1), stride=2)
    x = net.reduce("MEAN", x, [1, 2], keep_dims=False)
    return net.output("y", net.linear(x, 255))


def unequal_branches():
    """Two dense layers of one size, of which `loud` moves the output a hundred times as much as `quiet` does."""
    net = Layers()
    x = net.input("x", [1, 256])
    quiet, loud = (net.linear(x, 256, name=name) for name in ("quiet", "loud"))
    return net.output("y", net.binary("ADD", net.binary("MUL", quiet, 0.01), loud))


def search(source, *, size=None, download=None, limits=NO_LIMITS, budgets=None, runtime=None, **settings):
    """Builds a variant under a budget in bytes, and returns each artifact with its file or None, by name."""
    megabytes = [limit and limit / BYTES_PER_MB for limit in (size, download)]
    if budgets is None:
        budgets = {"": SizeBudget(size_mb=megabytes[0], download_mb=megabytes[1])} if size or download else {}
    settings = {"precision": "dynamic", **settings}
    folder = source.root.parent / f"variant_{len(list(source.root.parent.iterdir()))}"
    quantize = Quantize(
        settings["precision"], VariantSettings(**settings), runtime or RuntimeSettings(), limits, budgets
    )
    artifacts = quantize.apply_to_graphs(PreparedSource.read(source), folder)
    return {each.name: (each, each.file and next(folder.rglob(each.file))) for each in artifacts}


def files_of_every_form(folder, ids="int64"):
    """Returns files that between them hold every form that the search makes, by their net's name and their own."""
    nets = {
        "gather": encoder(ids=ids),
        "lookup": encoder("EMBEDDING_LOOKUP"),
        "tied": encoder(tied=True),
        "convolutions": convolutions(),
    }
    files = {}
    for name, net in nets.items():
        source = source_folder(folder / name / "source", model := net.build(), random_rows(model, 24))
        usual, _ = search(source)["dynamic"]
        budgets = {f"{share}_size": SizeBudget(size_mb=usual.bytes * share / 1e8) for share in (40, 66, 80, 95)}
        budgets["download"] = SizeBudget(download_mb=usual.download_bytes * 0.7 / BYTES_PER_MB)
        built = search(source, budgets=budgets)
        files |= {f"{name}/{key}": file for key, (artifact, file) in built.items() if artifact.for_size_budget and file}
    return files
