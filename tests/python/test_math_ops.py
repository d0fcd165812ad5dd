"""Elementwise, reducing and normalizing operators against ONNX Runtime, on seeded random cases."""

import zlib

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import oracle

F32, F64, F16 = np.float32, np.float64, np.float16
I32, I64, U8 = np.int32, np.int64, np.uint8


@pytest.fixture
def rng(request):
    return np.random.default_rng(zlib.crc32(request.node.name.encode()))


def random_shape(rng, least_rank=0):
    shape = rng.choice([1, 2, 3, 5], rng.integers(least_rank, 5))
    if shape.size:
        shape[rng.integers(shape.size)] = rng.choice([1, 16, 37, 130])
    return tuple(map(int, shape))


def broadcast_part(rng, shape):
    return tuple(n if rng.random() < 0.7 else 1 for n in shape[rng.integers(len(shape) + 1) :])


def values(rng, shape, dtype=F32, low=-4, high=4):
    if dtype is bool:
        return np.asarray(rng.random(shape) < 0.5)
    return np.asarray(rng.uniform(low, high, shape)).astype(dtype)


def model_of(nodes, inputs, outputs, constants, opset=23):
    graph = helper.make_graph(
        nodes,
        "test",
        inputs,
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)
    return onnx.shape_inference.infer_shapes(model)


def check(op, variables, constants=(), outputs=1, opset=23, **attributes):
    """Compares every element of every output, which is stricter than the whole-model measure."""
    inputs = {f"x{i}": x for i, x in enumerate(variables)}
    fixed = {f"c{i}": x for i, x in enumerate(constants)}
    names = [f"y{i}" for i in range(outputs)]
    declared = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in inputs.items()
    ]
    node = helper.make_node(op, [*inputs, *fixed], names, **attributes)
    model = model_of([node], declared, names, fixed, opset)
    got, want = oracle.load(model).run(inputs), oracle.reference(model)(inputs)
    for name in names:
        tolerance = {F16: 2e-3, F32: 1e-5, F64: 1e-12}.get(want[name].dtype.type)
        context = onnx.printer.to_text(model.graph)
        if tolerance is None:
            np.testing.assert_array_equal(got[name], want[name], context, strict=True)
        else:
            np.testing.assert_allclose(
                got[name], want[name], tolerance, tolerance, err_msg=context, strict=True
            )


UNARY = [
    *("Abs", "Neg", "Sign", "Ceil", "Floor", "Round", "Reciprocal", "Sqrt", "Exp", "Log", "Erf"),
    *("Sin", "Cos", "Tan", "Asin", "Acos", "Atan", "Sinh", "Cosh", "Asinh", "Acosh", "Atanh"),
    *("Relu", "LeakyRelu", "Elu", "Selu", "Celu", "Sigmoid", "Tanh", "HardSigmoid", "HardSwish"),
    *("Softplus", "Softsign", "Mish", "Gelu", "ThresholdedRelu", "Shrink"),
]
ATTRIBUTES = {
    "LeakyRelu": {"alpha": 0.3},
    "Elu": {"alpha": 0.7},
    "Selu": {"alpha": 2.0, "gamma": 0.5},
    "Celu": {"alpha": 1.5},
    "HardSigmoid": {"alpha": 0.3, "beta": 0.4},
    "Gelu": {"approximate": "tanh"},
    "ThresholdedRelu": {"alpha": -0.5},
    "Shrink": {"bias": 0.25, "lambd": 1.5},
}


@pytest.mark.parametrize("op", UNARY)
def test_unary(op, rng):
    for attributes in ({}, ATTRIBUTES.get(op, {})):
        check(op, [values(rng, (*random_shape(rng), 19))], **attributes)


@pytest.mark.parametrize("dtype", [F32, F64, F16])
def test_special_values_are_detected(dtype):
    x = np.array([0, 1, np.nan, np.inf, -np.inf], dtype)
    check("IsNaN", [x])
    for attributes in ({}, {"detect_negative": 0}, {"detect_positive": 0}):
        check("IsInf", [x], **attributes)


BINARY = [
    *[(op, t, {}) for op in ("Add", "Sub", "Mul", "Div") for t in (F32, F64, F16, I32, I64)],
    *[
        (op, t, {})
        for op in ("Min", "Max", "Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual")
        for t in (F32, I32, I64)
    ],
    *[(op, bool, {}) for op in ("And", "Or", "Xor", "Equal")],
    *[(op, I32, {}) for op in ("BitwiseAnd", "BitwiseOr", "BitwiseXor", "Mod")],
    *[("Mod", t, {"fmod": 1}) for t in (F32, I64)],
    *[("BitShift", U8, {"direction": side}) for side in ("LEFT", "RIGHT")],
]


@pytest.mark.parametrize(("op", "dtype", "attributes"), BINARY, ids=str)
def test_binary(op, dtype, attributes, rng):
    for _ in range(3):
        shape = random_shape(rng)
        low = 0 if dtype is U8 else -7
        a, b = (values(rng, broadcast_part(rng, shape), dtype, low, 7) for _ in range(2))
        if op in ("Div", "Mod"):
            b = np.where(b == 0, dtype(3), b)
        check(op, [a, b], **attributes)


def test_other_elementwise_operators(rng):
    for exponent in (2, 3, 0.5, -0.5, -1, 1.7):
        shape = random_shape(rng, 1)
        x, part = values(rng, shape), broadcast_part(rng, shape)
        check("Pow", [x], [F32(exponent)])
        check("Pow", [values(rng, shape, I64), values(rng, part, I64, 0, 9)])
        check("PRelu", [x, values(rng, part)])
        check("Max", [x, values(rng, part), values(rng, ())])
        check("Clip", [x, values(rng, ()), values(rng, ())])
        check("Where", [values(rng, part, bool), x, values(rng, broadcast_part(rng, shape))])
        check("Not", [values(rng, shape, bool)])
        check("BitwiseNot", [values(rng, shape, I32)])


@pytest.mark.parametrize("source", [F32, F64, F16, I64, I32, U8, np.int8, bool])
def test_cast(source, rng):
    for target in (F32, F64, F16, I64, I32, U8, np.int16, bool):
        low = 0 if U8 in (source, target) else -100
        x = values(rng, (70,), source, low, 100)
        x[0] = 0
        check("Cast", [x], to=helper.np_dtype_to_tensor_dtype(np.dtype(target)))


@pytest.mark.parametrize(
    "kind", ["Sum", "Mean", "Min", "Max", "Prod", "L1", "L2", "SumSquare", "LogSum", "LogSumExp"]
)
def test_reduce(kind, rng):
    for dtype in (F32, F32, F32, F32, F64, I64):
        if dtype is I64 and kind not in ("Sum", "Min", "Max", "L1", "SumSquare"):
            continue
        shape = random_shape(rng, 1)
        axes = rng.permutation(len(shape))[: rng.integers(len(shape) + 1)] - len(shape)
        x = values(rng, shape, dtype, *((-9, 9) if dtype is I64 else (0.9, 1.1)))
        check(f"Reduce{kind}", [x], [axes], keepdims=int(rng.integers(2)))


def test_operators_along_an_axis(rng):
    for _ in range(8):
        shape = random_shape(rng, 1)
        x, axis = values(rng, shape), int(rng.integers(-len(shape), len(shape)))
        first, second = map(int, rng.integers(2, size=2))
        for op in ("Softmax", "LogSoftmax", "Hardmax"):
            check(op, [x], axis=axis)
        for op in ("ArgMax", "ArgMin"):
            check(op, [np.round(x)], axis=axis, keepdims=first, select_last_index=second)
        for dtype in (F32, I64):
            check("CumSum", [abs(x).astype(dtype)], [I64(axis)], exclusive=first, reverse=second)
        check("LpNormalization", [x], axis=axis, p=1 + first)


def test_layer_normalization(rng):
    for _ in range(8):
        shape = (*random_shape(rng), 24)
        x, axis = values(rng, shape), int(rng.integers(-len(shape), len(shape)))
        weights = [values(rng, shape[axis:], F32, -1, 1) for _ in range(rng.integers(1, 3))]
        check("LayerNormalization", [x], weights, int(rng.choice([1, 3])), axis=axis, epsilon=1e-3)
        check("RMSNormalization", [x], weights[:1], axis=axis)


@pytest.mark.parametrize("op", ["Add", "Sub", "Mul", "Div", "Mod", "Min", "Max"])
@pytest.mark.parametrize("operand", [3, -2])
def test_arithmetic_on_free_sizes(op, operand):
    """The rules turn these into expressions at load, which must hold on both sides of zero."""
    nodes = [
        helper.make_node("Shape", ["x"], ["shape"]),
        helper.make_node("Sub", ["shape", "five"], ["signed"]),
        helper.make_node(op, ["signed", "operand"], ["y"]),
        helper.make_node("Abs", ["y"], ["sizes"]),
        helper.make_node("ConstantOfShape", ["sizes"], ["zeros"]),
    ]
    x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["n"])
    model = model_of(nodes, [x], ["y", "zeros"], {"five": I64(5), "operand": I64(operand)})
    oracle.compare(model, *({"x": np.zeros(n, F32)} for n in range(12)))
