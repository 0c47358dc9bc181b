"""A tiny seeded transformer for texts, with the nodes that a converted BERT has."""

import numpy as np

from litepick.config.runtime import RuntimeSettings
from litepick.config.variant import VariantSettings
from litepick.records.prepared import PreparedSource
from litepick.variants.quantize.build import Quantize
from tests.support.nets import Layers
from tests.support.text_models import VOCABULARY


def transformer(tokens=32, *, width=32, heads=2, causal=False, pooling="mean", masked=True, flat=False, layers=1):
    """Returns a network from `input_ids` and `attention_mask` to `embedding`.

    The default width equals the number of tokens, so that sizes alone cannot tell the two apart. `pooling` is `mean`,
    `first`, `last_position` or None. With `flat`, the heads are merged with the tokens between the attention's steps.
    """
    net = Layers()
    ids, mask = (net.input(name, [1, tokens], "int32") for name in ("input_ids", "attention_mask"))
    table, positions = (net.random.normal(0, 1, (rows, width)) for rows in (len(VOCABULARY), tokens))
    lookup = [net.reshape(ids, [tokens]), net.constant(table, "float32")]
    words = net.reshape(net.op("EMBEDDING_LOOKUP", lookup, [tokens, width], "float32"), [1, tokens, width])
    x = net.binary("ADD", words, net.constant(positions, "float32"))
    keep = net.op("CAST", [mask], dtype="float32")
    hidden = net.binary("MUL", net.binary("SUB", net.reshape(keep, [1, 1, 1, tokens]), 1.0), 1000.0 * masked)
    if causal:
        hidden = net.binary("ADD", hidden, net.constant(np.triu(np.full([1, 1, tokens, tokens], -1000), 1), "float32"))
    for _ in range(layers):
        x = net.binary("ADD", x, _attention(net, x, hidden, heads, flat))
        x = net.binary("ADD", x, net.linear(net.linear(x, 2 * width, fused_activation_function="RELU"), width))
    if pooling == "mean":
        total = net.reduce("SUM", net.binary("MUL", x, net.reshape(keep, [1, tokens, 1])), [1], keep_dims=False)
        x = net.binary("DIV", total, net.binary("MAXIMUM", net.reduce("SUM", keep, [1]), 1.0))
    elif pooling:
        x = net.index(x, slice(None), 0 if pooling == "first" else tokens - 1, slice(None))
    return net.output("embedding", x)


def _attention(net, x, hidden, heads, flat):
    _, tokens, width = x.shape
    queries, keys, values = (
        net.transpose(net.reshape(part, [1, tokens, heads, width // heads]), [0, 2, 1, 3])
        for part in net.split(net.linear(x, 3 * width), 2, [width] * 3)
    )
    scores = net.binary("ADD", net.binary("MUL", net.matmul(queries, keys, adj_y=True), 0.1), hidden)
    if flat:
        scores = net.reshape(scores, [heads * tokens, tokens])
    weights = net.reshape(net.op("SOFTMAX", [scores], beta=1.0), [1, heads, tokens, tokens])
    mixed = net.reshape(net.transpose(net.matmul(weights, values), [0, 2, 1, 3]), [tokens, width])
    return net.reshape(net.linear(mixed, width, keep=False), [1, tokens, width])


def variants_with_lengths(prepared, folder, *precisions):
    """Builds a file of each precision for 8, 16 and 32 tokens. `prepared` is the fixture of that name."""
    samples = token_arrays([3, 7, 12, 16, 20, 32] * 10)
    source_folder, source = prepared(transformer(width=64), settings={"lengths": [8, 16, 32]}, **samples)
    prepared_source, files = PreparedSource(source, source_folder), {}
    for name in precisions:
        quantize = Quantize(name, VariantSettings(precision=name, extras=False), RuntimeSettings())
        (artifact,) = quantize.apply_to_graphs(prepared_source, folder / name)
        files[name] = folder / name / artifact.file
    return prepared_source, files


def token_arrays(counts, tokens=32):
    """Returns those rows as the arrays of an .npz."""
    rows = token_rows(counts, tokens)
    return {name: np.concatenate([row[name] for row in rows]) for name in rows[0]}


def token_rows(counts, tokens=32, seed=0):
    """Returns a row of random words for each count, padded with zeros."""
    random, rows = np.random.default_rng(seed), []
    for count in counts:
        mask = np.int32(np.arange(tokens) < count)[None]
        rows.append({"input_ids": mask * np.int32(random.integers(4, len(VOCABULARY), tokens)), "attention_mask": mask})
    return rows
