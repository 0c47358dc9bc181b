"""A graph that is cut to fewer tokens must compute what one that was built for that many does."""

import numpy as np
import pytest

from litepick.records.lengths import Length, Lengths
from litepick.records.rows import Rows
from litepick.tflite.reader import read_graph
from litepick.tflite.session import Session
from litepick.tflite.writer import graph_bytes
from litepick.variants.lengths.running import FLOAT_TOLERANCE, ShortestFit, find_mismatch
from litepick.variants.lengths.shortening import add_shorter_signatures, drop_signatures
from litepick.variants.lengths.tracing import FixedLength
from tests.support.graphs import SIGNATURE
from tests.support.nets import Layers
from tests.support.text_nets import token_rows, transformer

SHORTER = [Length(tokens=5, signature="five"), Length(tokens=16, signature="sixteen")]
LENGTHS = Lengths(input="attention_mask", padding=0, shorter=SHORTER, typical_tokens=16)
FULL, CUT = 8, 5  # 8 is also the width of the small graphs below


def shortened(net, lengths=SHORTER):
    graph = read_graph(net.build())
    add_shorter_signatures(graph, SIGNATURE, lengths)
    return read_graph(graph_bytes(graph))


def mismatch(net, tmp_path):
    rows = Rows.write(tmp_path / "rows", token_rows([3, 9, 20, 32]))
    return find_mismatch(Session(shortened(net), SIGNATURE), SIGNATURE, LENGTHS, rows, FLOAT_TOLERANCE)


@pytest.mark.parametrize("xnnpack", [True, False])
@pytest.mark.parametrize("options", [{}, {"causal": True}, {"pooling": "first"}, {"flat": True, "layers": 2}], ids=str)
def test_each_text_gets_the_same_answer_from_the_shortest_signature_that_it_fits(options, xnnpack):
    net = transformer(**options)
    session, original = Session(shortened(net), SIGNATURE, xnnpack=xnnpack), Session(net.build(), SIGNATURE)
    for count, tokens in {0: 32, 1: 5, 5: 5, 6: 16, 16: 16, 17: 32, 32: 32}.items():
        (row,) = token_rows([count], seed=count)
        answer = ShortestFit(session, SIGNATURE, LENGTHS).run(row)["embedding"]
        np.testing.assert_allclose(answer, original.run(row)["embedding"], atol=1e-4)
        assert session._inputs["input_ids"]["shape"].tolist() == [1, tokens]


def test_the_weights_are_stored_once_and_the_signatures_can_be_dropped_again():
    net = transformer(width=256)
    graph, original = shortened(net), graph_bytes(read_graph(net.build()))
    assert len(original) < len(graph.data) < 1.03 * len(original)
    assert list(graph.signatures) == [SIGNATURE, "five", "sixteen"]
    drop_signatures(graph, ["five", "sixteen"])
    assert graph_bytes(graph) == original


def rows_in_pairs(net, x, tokens):
    """Picks two values of each token, by constant indices into the flattened tensor."""
    indices = [FULL * token + column for token in range(tokens) for column in (1, 6)]
    picked = net.reshape(net.gather(net.reshape(x, [tokens * FULL]), indices, 0), [1, tokens, 2])
    return net.concat([x, picked], 2)


def positions(net, x, tokens, *, strided):
    """Slices a table that is longer than any text, and computed so that it is no constant."""
    table = net.op("TANH", [net.constant(np.arange(20 * FULL).reshape(1, 20, FULL) / 100, "float32")])
    if strided:
        return net.binary("ADD", x, net.index(table, slice(None), slice(2, 2 + tokens)))
    bounds = net.ints([0, 2, 0]), net.ints([1, tokens, FULL])
    return net.binary("ADD", x, net.op("SLICE", [table, *bounds], x.shape))


def repeated(net, x, tokens, op):
    first = net.index(x, slice(None), slice(0, 1))
    parameter = net.ints([1, tokens, 1] if op == "TILE" else x.shape)
    return net.binary("MUL", x, net.op(op, [first, parameter], x.shape, version=1 if op == "TILE" else 2))


def one_constant_for_tokens_and_channels(net, x, tokens):
    by_channel = net.constant(np.arange(FULL), "float32")
    by_token = by_channel if tokens == FULL else net.constant(np.arange(tokens), "float32")
    scaled = net.transpose(net.binary("MUL", x, by_channel), [0, 2, 1])
    return net.transpose(net.binary("ADD", scaled, by_token), [0, 2, 1])


def by_pairs_of_indices(net, x, tokens):
    indices = net.ints([[[0, token // 2] for token in range(tokens)]])
    return net.binary("ADD", x, net.op("GATHER_ND", [x, indices], x.shape))


def one_hot(net, x, tokens):
    largest = net.op("ARG_MAX", [x, net.ints(2)], [1, tokens], "int32", output_type=2)
    inputs = [largest, net.ints(FULL), net.constant(1.0), net.constant(0.0)]
    return net.op("ONE_HOT", inputs, x.shape, "float32", axis=-1)


STEPS = {
    "flattened gather": rows_in_pairs,
    "gather_nd": by_pairs_of_indices,
    "slice of a table": lambda *given: positions(*given, strided=False),
    "strided slice of a table": lambda *given: positions(*given, strided=True),
    "tile": lambda *given: repeated(*given, "TILE"),
    "broadcast": lambda *given: repeated(*given, "BROADCAST_TO"),
    "shared constant": one_constant_for_tokens_and_channels,
    "half of the channels": lambda net, x, tokens: net.index(x, slice(0, 1), slice(0, tokens), slice(4, 8)),
    "cumsum": lambda net, x, _: net.op("CUMSUM", [x, net.ints(1)]),
    "join": lambda net, x, _: net.concat(net.split(x, 2, [3, 5])[::-1], -1),
    "pack": lambda net, x, _: net.binary("SUB", *net.unpack(net.pack([x, net.op("TANH", [x])], 1), 1)),
    "pad": lambda net, x, _: net.pad(x, [[0, 0], [0, 0], [1, 2]]),
    "product": lambda net, x, _: net.matmul(x, net.matmul(x, x, adj_x=True)),
    "convolution": lambda net, x, tokens: net.reshape(
        net.convolve(net.reshape(x, [1, 1, tokens, FULL]), 4, (1, 3)), [1, tokens, 4]
    ),
    "one-hot": one_hot,
}


def small_graph(step, tokens):
    net = Layers()
    ids = net.input("ids", [1, tokens], "int32")
    x = net.gather_rows(net.constant(net.random.normal(size=(10, FULL)), "float32"), ids)
    return net.output("y", net.reduce("SUM", net.op("TANH", [step(net, x, tokens)]), [1]))


@pytest.mark.parametrize("name", STEPS)
def test_a_cut_graph_equals_one_that_was_built_for_fewer_tokens(name):
    row = {"ids": np.int32([[3, 1, 4, 9, 5]])}
    graph = shortened(small_graph(STEPS[name], FULL), [Length(tokens=CUT, signature="cut")])
    expected = Session(small_graph(STEPS[name], CUT).build(), SIGNATURE, xnnpack=False).run(row)["y"]
    np.testing.assert_allclose(Session(graph, "cut", xnnpack=False).run(row)["y"], expected, atol=1e-6)


@pytest.mark.parametrize(
    ("step", "op"),
    [
        (lambda net, x, _: net.reshape(net.linear(net.reshape(x, [1, 64]), 4), [1, 1, 4]), "FULLY_CONNECTED"),
        (lambda net, x, _: net.reshape(x, [1, 4, 16]), "RESHAPE"),
        (lambda net, x, _: net.index(x, slice(None), slice(6, 8)), "STRIDED_SLICE"),
        (lambda net, x, _: net.gather(x, [7], 1), "GATHER"),
        (lambda net, x, _: net.concat([x, x], 1), "CONCATENATION"),
        (lambda net, x, _: net.pad(x, [[0, 0], [1, 0], [0, 0]]), "PAD"),
        (lambda net, x, _: net.op("REVERSE_V2", [x, net.ints([1])]), "REVERSE_V2"),
    ],
)
def test_a_node_that_needs_the_full_length_is_named_and_the_graph_stays_as_it_was(step, op):
    graph = read_graph(small_graph(step, FULL).build())
    before = graph_bytes(graph)
    with pytest.raises(FixedLength, match=f"the {op} of '.*' works only at the full length"):
        add_shorter_signatures(graph, SIGNATURE, [Length(tokens=CUT, signature="cut")])
    assert graph_bytes(graph) == before


def test_an_output_for_each_token_is_refused():
    with pytest.raises(FixedLength, match="the output 'embedding' has values for each token"):
        shortened(transformer(pooling=None))


def test_a_model_that_attends_to_its_padding_is_found_out(tmp_path):
    assert mismatch(transformer(), tmp_path / "masked") is None
    assert "'embedding' changes by" in mismatch(transformer(masked=False), tmp_path / "unmasked")


def test_a_layer_that_reads_the_next_token_is_found_out_although_every_sample_is_short(tmp_path):
    net = Layers()
    ids, mask = (net.input(name, [1, 32], "int32") for name in ("input_ids", "attention_mask"))
    x = net.gather_rows(net.constant(net.random.normal(size=(100, 4)), "float32"), ids)
    keep = net.reshape(net.op("CAST", [mask], dtype="float32"), [1, 1, 32, 1])
    net.output(
        "y", net.reduce("SUM", net.binary("MUL", net.convolve(net.reshape(x, [1, 1, 32, 4]), 4, (1, 3)), keep), [2])
    )
    rows = Rows.write(tmp_path / "rows", token_rows([2, 3]))
    assert "only 5 tokens" in find_mismatch(Session(shortened(net), SIGNATURE), SIGNATURE, LENGTHS, rows, 1e-3)


def test_a_signature_of_the_sources_own_is_not_overwritten():
    with pytest.raises(FixedLength, match="it has a signature 'five' already"):
        add_shorter_signatures(shortened(transformer()), SIGNATURE, SHORTER)


def test_samples_that_hold_only_padding_prove_nothing(tmp_path):
    session, rows = Session(shortened(transformer()), SIGNATURE), Rows.write(tmp_path / "rows", token_rows([0, 0]))
    assert find_mismatch(session, SIGNATURE, LENGTHS, rows, FLOAT_TOLERANCE) == "every sample holds only padding"
