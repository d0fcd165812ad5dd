"""The forms that an ONNX file can take: tensors, external data, inputs and outputs."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import kiln
import oracle
from onnx_text import parse, random_inputs

WEIGHTS = np.random.default_rng(0).standard_normal((64, 64)).astype(np.float32)
X = {"x": np.eye(64, dtype=np.float32)}


def product():
    text = "(float[n,64] x) => (float[n,64] y) { a = MatMul(x, w) y = Add(a, b) }"
    return parse(18, text, w=WEIGHTS, b=np.ones(64, np.float32))


def check_product(source):
    np.testing.assert_array_equal(oracle.load(source).run(X)["y"], WEIGHTS + 1)


def constant(**attribute):
    model = parse(18, "() => (y) { y = Constant() }")
    model.graph.node[0].attribute.extend(helper.make_attribute(*pair) for pair in attribute.items())
    return oracle.load(model).run({})["y"]


TYPES = [
    "bool",
    "int8",
    "int16",
    "int32",
    "int64",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "float16",
    "float32",
    "float64",
]


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("count", [0, 5, 5000])
def test_raw_and_typed_storage(dtype, count):
    want = (np.arange(count) % 200 * 7 - 14).astype(dtype)
    code = helper.np_dtype_to_tensor_dtype(want.dtype)
    for tensor in numpy_helper.from_array(want), helper.make_tensor("", code, [count], want):
        np.testing.assert_array_equal(constant(value=tensor), want, strict=True)


@pytest.mark.parametrize(
    ("name", "value", "dtype"),
    [
        ("value_int", 2**62 + 1, np.int64),
        ("value_ints", [1, -2], np.int64),
        ("value_float", 0.1, np.float32),
        ("value_floats", [0.1, 2.0], np.float32),
    ],
)
def test_forms_of_constant(name, value, dtype):
    np.testing.assert_array_equal(constant(**{name: value}), np.array(value, dtype), strict=True)


def test_string_constants_have_their_shapes():
    text = """() => (a, b) { s = Constant<value_string="x">() a = Shape(s)
                             t = Constant<value_strings=["", "y"]>() b = Shape(t) }"""
    oracle.compare(parse(18, text))


def sparse(indices, shape=(2, 3)):
    values = numpy_helper.from_array(np.array([5, 7], np.float32), "w")
    return helper.make_sparse_tensor(values, numpy_helper.from_array(np.array(indices)), shape)


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse_tensors(indices):
    want = [[0, 5, 0], [0, 0, 7]]
    assert constant(sparse_value=sparse(indices)).tolist() == want
    model = parse(18, "() => (y) { y = Relu(w) }")
    model.graph.sparse_initializer.append(sparse(indices))
    assert oracle.load(model).run({})["y"].tolist() == want


@pytest.mark.parametrize(
    ("attribute", "message"),
    [
        ({"sparse_value": sparse([1, 6])}, r"index 6 is outside \[0, 6\)"),
        ({"sparse_value": sparse([1, 5], [2**20, 2**20])}, "expand past the limit"),
        ({"sparse_value": sparse([1, 5], [2**14, 2**13])}, "expand past the limit"),
        ({"value": TensorProto(data_type=1, dims=[2**40], raw_data=b"1234")}, "has 4 bytes"),
        ({"value": TensorProto(data_type=1, dims=[3], float_data=[1])}, "1 elements; expected 3"),
        ({"value": TensorProto(data_type=1, dims=[2**40, 2**40])}, "too large"),
        ({"value": TensorProto(data_type=1, dims=[-1])}, "negative size"),
        ({"value": TensorProto(data_type=1, dims=[1] * 9)}, "rank 9 is above the limit of 8"),
        ({"value": TensorProto(data_type=99)}, "99 is not an element type"),
    ],
)
def test_bad_tensors(attribute, message):
    with pytest.raises(kiln.KilnError, match=message):
        constant(**attribute)


def save_external(folder, **options):
    folder.mkdir(exist_ok=True)
    path = folder / "model.onnx"
    options = {"location": "weights", **options}
    onnx.save(product(), path, save_as_external_data=True, size_threshold=0, **options)
    return path


@pytest.mark.parametrize("one_file", [True, False])
def test_external_data(tmp_path, monkeypatch, one_file):
    check_product(save_external(tmp_path, all_tensors_to_one_file=one_file))
    monkeypatch.chdir(tmp_path)
    check_product("model.onnx")


def test_external_data_is_found_beside_a_link(tmp_path):
    blobs = save_external(tmp_path / "blobs").parent
    for name, blob in [("model.onnx", "1a"), ("weights", "2b")]:
        (tmp_path / name).symlink_to((blobs / name).rename(blobs / blob))
    check_product(tmp_path / "model.onnx")


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("location", "../model/weights", "expected a relative name"),
        ("location", "sub\\..\\weights", "expected a relative name"),
        ("location", "{folder}/weights", "expected a relative name"),
        ("location", "absent", "initializer 'w'.*absent.*No such file"),
        ("offset", "1000", "it has only 16640"),
        ("offset", "-1", "expected a number of bytes"),
        ("length", "16", "length 16; expected 16384"),
    ],
)
def test_bad_external_data(tmp_path, key, value, message):
    path = save_external(tmp_path / "model")
    model = onnx.load(path, load_external_data=False)
    entry = next(entry for entry in model.graph.initializer[0].external_data if entry.key == key)
    entry.value = value.format(folder=path.parent)
    path.write_bytes(model.SerializeToString())
    with pytest.raises(kiln.KilnError, match=message):
        oracle.load(path)


def sum_of_external(folder, places):
    """Each place is a name for the one file, and the offset of 1,000 floats in it."""
    (folder / "weights").write_bytes(np.arange(2000, dtype=np.float32).tobytes())
    names = [f"w{i}" for i in range(len(places))]
    model = parse(18, f"() => (y) {{ y = Sum({','.join(names)}) }}")
    for name, (location, offset) in zip(names, places, strict=True):
        tensor = model.graph.initializer.add(name=name, data_type=1, dims=[1000], data_location=1)
        tensor.external_data.add(key="location", value=location)
        tensor.external_data.add(key="offset", value=str(offset))
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return oracle.load(folder / "model.onnx").run({})["y"]


def test_external_data_is_not_read_again_and_again(tmp_path):
    tied = sum_of_external(tmp_path, [("weights", 0)] * 20)
    np.testing.assert_array_equal(tied, 20 * np.arange(1000))
    with pytest.raises(kiln.KilnError, match="the constants overlap"):
        sum_of_external(tmp_path, [("./" * i + "weights", 4 * i) for i in range(20)])


def test_external_data_needs_a_path(tmp_path):
    with pytest.raises(kiln.KilnError, match="must be loaded from a path"):
        oracle.load(save_external(tmp_path).read_bytes())


def test_newer_ir_version_and_unknown_fields():
    model = product()
    model.ir_version = 99
    check_product(model.SerializeToString() + b"\xa2\x06\x03new")


def test_unsorted_nodes():
    model = product()
    model.graph.node.reverse()
    check_product(model)


def test_weights_listed_as_inputs_are_constants():
    model = product()
    model.graph.input.append(helper.make_tensor_value_info("w", TensorProto.FLOAT, [64, 64]))
    assert [info.name for info in oracle.load(model).signature.inputs] == ["x"]
    check_product(model)


@pytest.mark.parametrize("size", ["?", "", -1, None])
def test_anonymous_sizes_are_independent(size):
    model = parse(18, "(float[1] x) => (y) { y = Transpose(x) }")
    model.graph.input[0].CopyFrom(helper.make_tensor_value_info("x", 1, [size, size]))
    loaded = oracle.load(model)
    assert loaded.signature.inputs[0].shape == (None, None)
    assert loaded.run({"x": np.zeros((2, 3), np.float32)})["y"].shape == (3, 2)


@pytest.mark.parametrize("output", ["y", "float[] y", "float[1,7] y", "int64[a,b,c] y"])
def test_outputs_are_described_as_inferred(output):
    model = parse(18, f"(float[n,4] x) => ({output}) {{ y = Relu(x) }}")
    loaded = oracle.load(model)
    assert loaded.signature.outputs == (kiln.TensorInfo("y", "float32", ("n", 4), False),)
    assert loaded.run(random_inputs(model))["y"].shape == (3, 4)


def test_outputs_that_are_inputs_constants_or_each_other():
    text = "(float[n] x) => (float[n] x, a, b, c) { a = Relu(x) b = Identity(a) c = Identity(w) }"
    model = parse(18, text, w=WEIGHTS)
    oracle.compare(model, random_inputs(model))


def test_input_of_any_rank():
    model = parse(11, "(float[] x) => (y) { c = Clip(x) y = Softmax(c) }")
    oracle.compare(model, *({"x": WEIGHTS.reshape(shape)} for shape in [(8, 512), (4, 32, 32)]))


def test_an_initializer_may_be_the_default_of_an_input():
    text = "(float[2] x, float[2] scale, float[2] bias) => (y)"
    text += "{ m = Mul(x, scale) y = Add(m, bias) }"
    x = np.array([1, 2], np.float32)
    model = parse(21, text, scale=3 * x, bias=10 * x)
    ours = kiln.Model(model.SerializeToString(), optional_inputs=["bias", "x", "other"])
    assert [(i.name, i.optional) for i in ours.signature.inputs] == [("x", False), ("bias", True)]
    for feed in ({"x": x}, {"x": x, "bias": -x}, {"x": 2 * x}):
        np.testing.assert_array_equal(ours.run(feed)["y"], oracle.reference(model)(feed)["y"])

    misfit = parse(21, text, scale=x, bias=x[:1]).SerializeToString()
    with pytest.raises(kiln.KilnError, match=r"input 'bias': its initializer is float32 \[1\]"):
        kiln.Model(misfit, optional_inputs=["bias"])


def test_a_default_need_not_have_the_sizes_of_other_inputs():
    text = "(float[n, 2] x, float[n, 2] bias) => (y) { y = Add(x, bias) }"
    model = parse(21, text, bias=np.float32([[10, 20]]))
    ours = kiln.Model(model.SerializeToString(), optional_inputs=["bias"])
    x = np.float32([[1, 2], [3, 4], [5, 6]])
    for feed in ({"x": x}, {"x": x, "bias": -x}, {"x": x[:1]}):
        np.testing.assert_array_equal(ours.run(feed)["y"], oracle.reference(model)(feed)["y"])
