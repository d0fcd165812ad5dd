"""The small types against ml_dtypes, and every type through files and operators that move data."""

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import kiln
import oracle

SMALL = [TensorProto.FLOAT16, *range(TensorProto.BFLOAT16, TensorProto.FLOAT6E3M2 + 1)]
COMPLEX = [TensorProto.COMPLEX64, TensorProto.COMPLEX128]
dtype_of = helper.tensor_dtype_to_np_dtype


def model_of(nodes, feed, constants=()):
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in feed.items()
    ]
    outputs = [helper.make_empty_tensor_value_info("y")]
    graph = helper.make_graph(nodes, "types", inputs, outputs, constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 28)])


def check(nodes, feed, constants=()):
    """Against ONNX's reference, bit for bit but for which NaN it is."""
    model = model_of(nodes, feed, constants)
    got = oracle.load(model).run(feed)["y"]
    with np.errstate(all="ignore"):
        (wanted,) = ReferenceEvaluator(model).run(None, feed)
        numbers = wanted == wanted
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
        assert (got == got).tolist() == numbers.tolist()
    np.testing.assert_array_equal(got[numbers].view(np.uint8), wanted[numbers].view(np.uint8))


def every_value(code):
    dtype = dtype_of(code)
    bits = (ml_dtypes.iinfo if "int" in dtype.name else ml_dtypes.finfo)(dtype).bits
    return np.arange(1 << bits).astype(f"u{dtype.itemsize}").view(dtype)


def cast(to, **attributes):
    return [helper.make_node("Cast", ["x"], ["y"], to=to, **attributes)]


@pytest.mark.parametrize("code", SMALL)
def test_every_value_widens(code):
    check(cast(TensorProto.DOUBLE), {"x": every_value(code)})


@pytest.mark.parametrize("saturate", [0, 1])
@pytest.mark.parametrize("code", SMALL)
def test_values_ties_and_their_neighbours_narrow(code, saturate):
    with np.errstate(all="ignore"):
        values = np.unique(every_value(code).astype(np.float32))
        x = np.concatenate([values, values[1:] / 2 + values[:-1] / 2, values * 1.07, values * 3])
        x = np.concatenate([x, np.nextafter(x, np.inf), np.nextafter(x, -np.inf)])
    if "int" not in dtype_of(code).name:
        x = np.concatenate([x, np.float32([np.nan, np.inf, -np.inf, -0.0, 1e30, -1e-30])])
    x = x[(x == 0) | ~(np.abs(x) < np.finfo(np.float32).tiny)]  # Kiln reads subnormals as zero
    for mode in ["up", "down", "nearest"] if code == TensorProto.FLOAT8E8M0 else ["up"]:
        check(cast(code, saturate=saturate, round_mode=mode), {"x": x})


def sample(code, *shape):
    rng = np.random.default_rng(code)
    if code in COMPLEX:
        return (rng.standard_normal(shape) + 1j * rng.standard_normal(shape)).astype(dtype_of(code))
    values = every_value(code)
    return rng.choice(values[np.isfinite(values.astype(np.float32))], shape)


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize("code", SMALL + COMPLEX)
def test_constants_are_read_and_moved(code, raw):
    table = sample(code, 3, 7)
    if raw:
        tensor = numpy_helper.from_array(table, "table")
    else:
        tensor = helper.make_tensor("table", code, table.shape, table.ravel())
    nodes = [
        helper.make_node("Concat", ["x", "table"], ["joined"], axis=0),
        helper.make_node("Transpose", ["joined"], ["turned"]),
        helper.make_node("Gather", ["turned", "rows"], ["picked"]),
        helper.make_node("Tile", ["picked", "repeats"], ["y"]),
    ]
    feed = {"x": sample(code, 2, 7), "rows": np.int64([6, 0, 3]), "repeats": np.int64([1, 2])}
    check(nodes, feed, [tensor])


def test_packed_bytes_are_counted():
    tensor = TensorProto(name="c", data_type=TensorProto.INT4, dims=[5], raw_data=b"ab")
    model = model_of([helper.make_node("Identity", ["c"], ["y"])], {}, [tensor])
    with pytest.raises(kiln.KilnError, match="has 2 bytes; expected 3 for int4"):
        oracle.load(model)


def test_bit_cast_keeps_the_width():
    x = {"x": sample(TensorProto.COMPLEX64, 5)}
    check([helper.make_node("BitCast", ["x"], ["y"], to=TensorProto.INT64)], x)
    nodes = [helper.make_node("BitCast", ["x"], ["y"], to=TensorProto.INT8)]
    with pytest.raises(kiln.KilnError, match="int8 has 8 bits; expected 4, like int4"):
        oracle.load(model_of(nodes, {"x": sample(TensorProto.INT4, 5)}))


@pytest.mark.parametrize("source", [TensorProto.FLOAT16, TensorProto.BFLOAT16])
def test_bit_cast_reads_sixteen_bits_unwidened(source):
    check(
        [helper.make_node("BitCast", ["x"], ["y"], to=TensorProto.INT16)], {"x": sample(source, 5)}
    )


@pytest.mark.parametrize("op", ["Add", "Equal", "MatMul", "CastLike", "Max"])
def test_complex_numbers_have_no_arithmetic(op):
    feed = {"x": sample(TensorProto.COMPLEX64, 2, 2), "z": np.zeros((2, 2), np.float32)}
    node = helper.make_node(op, ["x", "z" if op == "CastLike" else "x"], ["y"])
    with pytest.raises(kiln.KilnError, match="complex"):
        oracle.load(model_of([node], feed))
