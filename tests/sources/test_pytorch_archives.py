"""All that litepick does with a .pt2 before PyTorch starts. The rest is in tests/rigs/torch."""

import json
import venv
import zipfile

import numpy as np
import pytest

from litepick.config.model import ModelSettings
from litepick.core.errors import ConfigError, ModelError
from litepick.project.github import REQUIREMENTS
from litepick.project.init import init_project
from litepick.sources import pytorch
from litepick.sources.kinds import format_of
from litepick.sources.libraries import versions_for
from litepick.sources.origin import Origin
from litepick.sources.pytorch.archive import Archive
from litepick.sources.pytorch.checks import check_shapes
from litepick.sources.pytorch.program import Program
from tests.support import archives
from tests.support.archives import LEAF, WEIGHT, Pt2, container, dict_of, meta, symbol, tensor, tuple_of

X, OUT = tensor("x"), tensor("linear")


@pytest.fixture
def load(tmp_path):
    def load(archive, **settings):
        path = archive.write(tmp_path / "net.pt2") if isinstance(archive, Pt2) else archive
        return pytorch.load(Origin(path, "net.pt2", "net"), ModelSettings(**settings), tmp_path)

    return load


def copy_in(folder):
    with zipfile.ZipFile(folder / "checked.pt2") as copy:
        return {name.removeprefix("archive/"): copy.read(name) for name in copy.namelist()}


def test_an_archive_is_known_by_its_contents(tmp_path):
    assert format_of(Pt2().write(tmp_path / "download")) == "pytorch"


def test_open_dimensions_and_narrowed_types(load):
    archive = Pt2([symbol("s0"), 4])
    archive.tensors["x"]["dtype"] = archives.INT64
    model = load(archive)
    assert [(spec.name, spec.shape, spec.dtype) for spec in model.inputs] == [("x", [-1, 4], "int32")]
    assert model.warnings == ["The shipped files have int32 where PyTorch has int64: 'x'."]


def test_a_complex_input_is_refused_with_the_way_to_pass_pairs(load):
    archive = Pt2()
    archive.tensors["x"]["dtype"] = 10  # complex64
    with pytest.raises(ModelError, match=r"complex numbers in 'x'.*view_as_complex"):
        load(archive)


def test_inputs_are_named_after_arguments_and_keys():
    archive = Pt2()
    positional = tuple_of(dict_of(image=LEAF, mask=LEAF), LEAF, tuple_of(LEAF, LEAF))
    arguments = [X, X, {"as_bool": True}, X, X, X]
    archive.takes(arguments, ["batch", "flag", "state", "mask"], positional, dict_of(mask=LEAF))
    names = [value.name for value in Program(archive.program).inputs]
    assert names == ["image", "batch_mask", "state_0", "state_1", "mask"]


@pytest.mark.parametrize(
    ("spec", "returned", "names"),
    [
        (LEAF, [OUT], ["output"]),
        (tuple_of(LEAF, LEAF, LEAF), [OUT, {"as_none": True}, OUT], ["output_0", "output_2"]),
        (dict_of(scores=LEAF, boxes=LEAF), [OUT] * 2, ["scores", "boxes"]),
        (
            dict_of("transformers.modeling_outputs.Output", logits=LEAF, hidden_states=tuple_of(LEAF, LEAF)),
            [OUT] * 3,
            ["logits", "hidden_states_0", "hidden_states_1"],
        ),
        (container("net.Dataclass", [["depth"], ["unset"]], LEAF), [OUT], ["depth"]),
        ({**tuple_of(LEAF, LEAF), "type": "collections.namedtuple", "context": "net.Pair"}, [OUT] * 2, ["low", "high"]),
        (tuple_of(dict_of(box=LEAF), dict_of(box=LEAF)), [OUT] * 2, ["output_0_box", "output_1_box"]),
    ],
)
def test_outputs_are_named_after_their_containers(spec, returned, names):
    archive = Pt2()
    archive.returns(returned, spec)
    archive.program["graph_module"]["treespec_namedtuple_fields"] = {"net.Pair": {"field_names": ["low", "high"]}}
    assert [value.name for value in Program(archive.program).outputs] == names


def with_constant(file, use_pickle):
    def edit(archive):
        archive.constants["table"] = {"path_name": file, "use_pickle": use_pickle, "tensor_meta": meta([2, 4])}
        archive.files[f"data/constants/{file}"] = WEIGHT.tobytes()

    return edit


STORED_CODE = {
    "pickled weight 'head.linear.weight'": lambda a: a.weights["head.linear.weight"].update(use_pickle=1),
    "pickled constant": with_constant("tensor_0", True),
    "pickled constant 'table'": with_constant("opaque_obj_0", False),
    "size .*print": lambda a: a.tensors.update(linear=meta(["print(1)", 2])),
    "size .*Add": lambda a: a.tensors.update(linear=meta(["Add('print(1)')", 2])),
    "size .*__class__": lambda a: a.tensors.update(linear=meta(["Integer(1).__class__", 2])),
    r"size \[": lambda a: a.tensors["linear"].update(sizes=[{"as_int": 1}], strides=[{"as_expr": {"expr_str": ["1"]}}]),
    "call of 'torch.os.getcwd'": lambda a: a.add("torch.os.getcwd", ""),
    "call of 'torch.ops.aten.from_file": lambda a: a.add("torch.ops.aten.from_file.default", ""),
    "call of 'torch.ops.aten.__dict__": lambda a: a.add("torch.ops.aten.__dict__.clear", ""),
    "call of 'torch.load'": lambda a: a.add("torch.ops.higher_order.cond", "", op={"as_operator": "torch.load"}),
    "name 'a=print": lambda a: a.add("torch.ops.aten.relu.default", "", **{"a=print(1),b": X}),
    "name 'w\"": lambda a: a.signature["input_specs"][0]["parameter"].update(parameter_name='w"+print(1)+"'),
}


@pytest.mark.parametrize("found", STORED_CODE)
def test_stored_code_is_refused_unless_it_is_allowed(load, tmp_path, found):
    archive = Pt2()
    STORED_CODE[found](archive)
    with pytest.raises(ModelError, match=f"would run code.*{found}.*model.allow_stored_code=true"):
        load(archive)
    assert not (tmp_path / "checked.pt2").exists()
    load(archive, allow_stored_code=True)
    assert "models/model.json" in copy_in(tmp_path)


def test_tensors_may_be_named_like_the_fields_that_are_checked(load):
    archive = Pt2([f"FloorDiv(Add({symbol('s0')}, Integer(-1)), Integer(2))", 4])
    archive.tensors |= dict.fromkeys(["target", "name", "dtype", "inputs"], meta([1, 4]))
    archive.add("torch.ops.aten.__and__.Tensor", "blocks.left eye")
    assert load(archive).warnings == []


def test_pytorch_gets_no_pickle_library_guard_or_class_that_it_does_not_need(load, tmp_path):
    archive = Pt2()
    archive.files |= dict.fromkeys(["data/sample_inputs/model.pt", "data/aotinductor/model/lib.so"], b"foreign")
    archive.files["data/weights/model.pt.bak"] = b"foreign"
    archive.program["guards_code"] = ["print('foreign')"]
    archive.returns([OUT], dict_of("foreign.Output", logits=LEAF))
    load(archive)
    copy = copy_in(tmp_path)
    assert copy["data/weights/weight_0"] == WEIGHT.tobytes()
    assert not any(b"foreign" in content for content in copy.values())


@pytest.mark.parametrize(
    ("dtype", "stored"),
    [(archives.FLOAT16, WEIGHT.astype("float16")), (archives.BFLOAT16, WEIGHT.view("uint16")[:, 1::2])],
)
def test_half_precision_from_a_gpu_becomes_float32_on_the_cpu(load, tmp_path, dtype, stored):
    archive = Pt2()
    archive.tensors["p_weight"] = archive.weights["head.linear.weight"]["tensor_meta"] = meta([2, 4], dtype, "cuda")
    archive.files["data/weights/weight_0"] = stored.tobytes()
    assert "16-bit floats" in load(archive).warnings[0]
    copy = copy_in(tmp_path)
    assert np.array_equal(np.frombuffer(copy["data/weights/weight_0"], "float32"), WEIGHT.ravel())
    assert json.loads(copy["models/model.json"])["graph_module"]["graph"]["tensor_values"]["p_weight"] == meta([2, 4])
    assert b"cuda" not in copy["data/weights/model_weights_config.json"]


@pytest.mark.parametrize(
    ("op", "arguments", "is_training"),
    [
        ("dropout", {"p": {"as_float": 0.1}, "train": {"as_bool": True}}, True),
        ("dropout", {"p": {"as_float": 0.0}, "train": {"as_bool": True}}, False),
        ("dropout", {"p": {"as_float": 0.1}, "train": {"as_bool": False}}, False),
        ("batch_norm", {"running_mean": X, "training": {"as_bool": True}}, True),
        ("batch_norm", {"running_mean": {"as_none": True}, "training": {"as_bool": True}}, False),
        ("scaled_dot_product_attention", {"dropout_p": {"as_float": 0.1}}, True),
    ],
)
def test_a_model_in_training_mode_is_refused(load, op, arguments, is_training):
    archive = Pt2()
    archive.add(f"torch.ops.aten.{op}.default", "blocks.2", **arguments)
    if is_training:
        with pytest.raises(ModelError, match=rf"training mode: aten.{op} in 'blocks.2'. Export `model.eval\(\)`"):
            load(archive)
    else:
        assert load(archive).warnings == []


def test_another_librarys_op_is_named_with_its_module(load):
    archive = Pt2()
    archive.add("torch.ops.torchvision.nms.default", "head.filter")
    with pytest.raises(ModelError, match=r"does not convert: torchvision\.nms in 'head\.filter'"):
        load(archive)


@pytest.mark.parametrize(
    ("shapes", "broken"),
    [
        ([[1, 8], [1, 8]], None),
        ([[1, 8], [1, 16]], r"mask.shape\[1\] == x.shape\[1\]"),
        ([[1, 4], [1, 4]], r"x.shape\[1\] >= 8"),
        ([[17, 8], [17, 8]], r"x.shape\[0\] <= 16"),
        ([[1, 10], [1, 10]], r"\(mask.shape\[1\] % 4\) == 0"),
    ],
)
def test_sizes_must_be_ones_that_the_export_allowed(shapes, broken):
    archive = Pt2([symbol("s0"), symbol("s1")])
    archive.takes([X, X], ["x", "extra"], tuple_of(LEAF, dict_of(mask=LEAF)))
    archive.program["range_constraints"] = {"s0": {"min_val": 2, "max_val": 16}, "s1": {"min_val": 8, "max_val": None}}
    archive.program["guards_code"] = ["(L['extra']['mask'].size()[1] % 4) == 0", "max(1, L['x'].size()[0]) < 99"]
    program, named = Program(archive.program), dict(zip(["x", "mask"], shapes, strict=True))
    if broken:
        with pytest.raises(ConfigError, match=f"exported only for {broken}, but x is"):
            check_shapes(program, named)
    else:
        assert check_shapes(program, named) == []


def test_a_guard_that_is_not_arithmetic_is_not_run(tmp_path):
    archive = Pt2()
    archive.program["guards_code"] = [f"open({str(tmp_path / 'ran')!r}, 'w')"]
    (warning,) = check_shapes(Program(archive.program), {"x": [1, 4]})
    assert "cannot check" in warning
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"data/weights/model.pt": b"pickle"}, r"(?s)2\.8 or older.*torch\.export\.save"),
        ({"models/model.json": None, "data/aotinductor/model/lib.so": b""}, "AOTInductor"),
        ({"models/model.json": "{"}, "is damaged"),
        ({"models/model.json": "[]"}, "is damaged"),
        ({"models/model.json": "[" * 100_000}, "is damaged"),
        ({"data/weights/weight_0": None}, "is damaged.*weight_0"),
    ],
)
def test_an_archive_that_cannot_be_used_gets_a_message(load, files, message):
    archive = Pt2()
    archive.files |= files
    with pytest.raises(ModelError, match=message):
        load(archive)


def test_the_signature_chooses_among_several_programs(tmp_path):
    archive = Pt2()
    archive.files["models/decoder.json"] = "{}"
    path = archive.write(tmp_path / "net.pt2")
    assert Archive(path, "net.pt2").signature == "serving_default"
    with pytest.raises(ModelError, match="Did you mean 'decoder'"):
        Archive(path, "net.pt2", "decode")


def test_a_folder_of_weights_gets_the_export_lines(tmp_path):
    (tmp_path / "model.safetensors").write_bytes(b"weights")
    with pytest.raises(ModelError, match=r"torch\.export\.save"):
        format_of(tmp_path)


@pytest.fixture
def bare_environment(tmp_path):
    venv.create(tmp_path / "training", symlinks=True)
    return tmp_path / "training"


def test_a_python_that_cannot_convert_gets_the_next_step(load, tmp_path, bare_environment):
    for python, message in [(bare_environment, "pip install litert-torch"), (tmp_path / "gone", "cannot run .*gone")]:
        model = load(Pt2(), python=str(python))
        with pytest.raises(ConfigError, match=f"model.python: .*{message}"):
            model.write_float(model.inputs, tmp_path, tmp_path / "float.tflite")


def test_the_convert_stage_depends_on_both_libraries_versions(project, bare_environment):
    def install(library, version):
        folder = next(bare_environment.glob("lib/*/site-packages")) / f"{library.replace('-', '_')}.dist-info"
        folder.mkdir(exist_ok=True)
        (folder / "METADATA").write_text(f"Name: {library}\nVersion: {version}\n")
        project.run("litepick", "stage", "configure")
        return (project.folder / "build/config/convert.json").read_text()

    assert versions_for("models/tiny.tflite", None) == {}
    Pt2().write(project.folder / "models/tiny.tflite")
    project.edit("conf/model.yaml", "python: null", f"python: {bare_environment}/bin/python")
    first = install("torch", "2.12.0")
    assert install("torch", "2.12.0+cpu") == first
    assert len({first, install("torch", "2.13.0"), install("litert-torch", "0.10.1")}) == 3


def test_a_generated_workflow_installs_the_extra(tmp_path):
    init_project(tmp_path / "project", str(Pt2().write(tmp_path / "net.pt2")), None, "github")
    first, *others = (tmp_path / "project" / REQUIREMENTS).read_text().splitlines()
    assert first.startswith("litepick[torch] @ ")
    assert {"torch", "litert-torch"} <= {line.partition("==")[0] for line in others}
