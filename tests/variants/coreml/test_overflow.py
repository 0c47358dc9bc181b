import numpy as np
import pytest

from litepick.core.errors import ModelError
from tests.support.coreml_files import Translated
from tests.support.graphs import Net

SMALL_IDS = {"ids": np.array([1, 20, 300, 1000], np.int32)}


def hashing(factor):
    net = Net()
    ids = net.op("CAST", [net.input("ids", [4], "int32")], dtype="int64")
    product = net.op("MUL", [ids, net.constant(factor, "int64")])
    bucket = net.op("FLOOR_MOD", [product, net.constant(997, "int64")], name="hash")
    net.output("y", net.op("CAST", [bucket], dtype="int32"))
    return net.build()


def test_a_hash_that_can_overflow_32_bits_is_refused_although_the_samples_fit(tmp_path):
    with pytest.raises(ModelError, match=r"FLOOR_MOD \(layer 'hash'\) reads integers that can overflow 32 bits"):
        Translated(hashing(1000003), SMALL_IDS, tmp_path)


def test_arithmetic_on_indices_in_int64_is_translated(tmp_path):
    Translated(hashing(31), SMALL_IDS, tmp_path).check()
