"""The variants of a file with two entry points."""

import hashlib
from pathlib import Path

import pytest
import soundfile

from litepick.check.compiled import with_compiled_files
from litepick.config.coreml import CoreMlSettings
from litepick.config.runtime import RuntimeSettings
from litepick.tflite.reader import read_graph
from litepick.variants.coreml.build import CoreMl
from litepick.variants.parents import Parent
from litepick.variants.rewriting import rewrite_source
from tests.support.generators import (
    FRAMES,
    RATE,
    WIDTH,
    TinyGenerator,
    check_generator,
    prepare_generator,
    write_samples,
)

MIXED = {"mixed": {"precision": "int8", "search": True}}


def weight_types(variant):
    graph = read_graph(Path(variant.path))
    dense = {
        key: [node for node in graph.subgraph(key).nodes if node.op == "FULLY_CONNECTED"] for key in graph.signatures
    }
    return {key: {node.input(1).dtype for node in nodes} for key, nodes in dense.items()}


@pytest.mark.parametrize("precision", ["fp32", "fp16", "dynamic"])
def test_the_table_that_three_nodes_read_is_stored_once(tmp_path, precision):
    prepared = prepare_generator(tmp_path, TinyGenerator("prompt"))
    variant = check_generator(tmp_path, prepared, [precision]).variants[precision]
    assert (variant.artifact.precision, variant.accuracy.status) == (precision, "passed")
    matrices = [
        tensor for tensor in read_graph(Path(variant.path)).all_tensors() if tensor.data and tensor.size == WIDTH**2
    ]
    assert len(matrices) == 6
    assert len({hashlib.sha256(tensor.data).digest() for tensor in matrices}) == 4


def test_an_entry_point_can_be_kept_in_float(tmp_path):
    prepared = prepare_generator(tmp_path, TinyGenerator("speech"))
    variants = {name: {"precision": "dynamic", "keep_float": name} for name in ("encode", "decode")}
    check = check_generator(tmp_path, prepared, variants)
    assert weight_types(check.variants["encode"]) == {"encode": {"float32"}, "decode": {"int8"}}
    assert weight_types(check.variants["decode"]) == {"encode": {"int8"}, "decode": {"float32"}}
    assert {variant.artifact.precision for variant in check.variants.values()} == {"dynamic"}


def test_the_search_gives_each_entry_point_the_scheme_that_it_can_bear(tmp_path):
    model = TinyGenerator("speech")
    model.reading[:, 0] = 300  # this leaves no int8 step for the encoder's other weights
    samples = write_samples(model, tmp_path)
    for file in samples.glob("*.wav"):
        sound = soundfile.read(file)[0]
        sound[:: RATE // FRAMES] = 0  # what those large weights read
        soundfile.write(file, sound, RATE)
    (samples / "metadata.csv").unlink()
    prepared = prepare_generator(tmp_path, model, samples=samples)
    check = check_generator(tmp_path, prepared, {"dynamic": {"precision": "dynamic"}, **MIXED})
    assert check.variants["dynamic"].accuracy.status == "failed"
    assert check.variants["mixed"].accuracy.status == "passed"
    assert weight_types(check.variants["mixed"]) == {"encode": {"float32"}, "decode": {"int8"}}


def test_the_search_says_so_if_nothing_passes(tmp_path):
    prepared = prepare_generator(tmp_path, TinyGenerator())
    artifact = check_generator(tmp_path, prepared, MIXED, max_score_error=1e-5).variants["mixed"].artifact
    assert artifact.status == "skipped"
    assert artifact.reason.startswith("No file with integer weights passed the accuracy gate")


def test_int8_gives_integer_activations_to_an_encoder_alone(tmp_path):
    speech, prompt = (prepare_generator(tmp_path / kind, TinyGenerator(kind)) for kind in ("speech", "prompt"))
    graph = read_graph(Path(check_generator(tmp_path / "speech", speech, ["int8"]).variants["int8"].path))
    for signature, expected in {"encode": ("int8", "int8"), "decode": ("float32", "int8")}.items():
        dense = [node for node in graph.subgraph(signature).nodes if node.op == "FULLY_CONNECTED"]
        assert {(node.input().dtype, node.input(1).dtype) for node in dense} == {expected}
    skipped = check_generator(tmp_path / "prompt", prompt, ["int8"]).variants["int8"].artifact
    assert "prefill shares its weights with decode" in skipped.reason


def test_decode_is_rewritten_for_xnnpack_and_writes_the_same_texts(tmp_path):
    graph = TinyGenerator().graph()
    decode = graph.subgraph("decode")
    clip = next(node for node in decode.nodes if node.op == "RELU")  # its input is never above 1
    clip.op = "RELU_0_TO_1"  # the apps' XNNPACK lacks this op
    prepared = prepare_generator(tmp_path, TinyGenerator(), graph=graph)
    assert not rewrite_source(prepared.folder, (2, 17), 120).warnings
    variant = check_generator(tmp_path, prepared).variants["fp32"]
    shipped = read_graph(Path(variant.path)).subgraph("decode")
    assert "RELU_0_TO_1" not in {node.op for node in shipped.nodes}
    assert not any(node.input(2) for node in shipped.nodes if node.op == "FULLY_CONNECTED")
    assert (variant.accuracy.status, variant.accuracy.same_texts) == ("passed", 1)


def test_nothing_is_compiled_for_an_npu(tmp_path):
    check = check_generator(tmp_path, prepare_generator(tmp_path, TinyGenerator("speech")))
    compiled = with_compiled_files(
        check, None, RuntimeSettings(android="LiteRT 2.3", socs=["SM8650"]), tmp_path / "npu"
    )
    assert compiled.variants == check.variants
    assert compiled.warnings[0].startswith("Nothing was compiled for runtime.socs")


def test_core_ml_gets_only_a_float32_encoder(tmp_path):
    variants = {"mlmodel": CoreMlSettings(), "half": CoreMlSettings(weights="fp16")}

    def built(kind):
        prepared = prepare_generator(tmp_path / kind, TinyGenerator(kind))
        return CoreMl(variants, 120).apply(Parent.converted(prepared), prepared, tmp_path / kind / "coreml")

    encoder, half = built("speech")
    assert ([spec.name for spec in encoder.outputs], half.status) == (["context_values_0"], "skipped")
    assert {artifact.status for artifact in built("prompt")} == {"skipped"}
