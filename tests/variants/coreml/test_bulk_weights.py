import numpy as np

from litepick.variants.coreml.library import ct


def test_weights_stored_in_bulk_give_the_file_that_coremltools_writes():
    def network(weights):
        builder = ct.models.neural_network.NeuralNetworkBuilder([("x", ct.models.datatypes.Array(50))], [("z", None)])
        sizes = {"input_channels": 50, "output_channels": 3}
        builder.add_inner_product(name="a", W=weights, b=None, has_bias=False, input_name="x", output_name="y", **sizes)
        builder.add_embedding_nd(name="b", input_name="y", output_name="z", vocab_size=50, embedding_size=3, W=weights)
        return builder.spec.SerializeToString()

    weights = np.random.default_rng(0).standard_normal((50, 3), np.float32).T
    assert network(weights) == network(weights.astype(np.float64))  # float64 is left to coremltools
