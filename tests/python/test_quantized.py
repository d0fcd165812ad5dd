"""The standard quantized operators against ONNX's reference, and ONNX Runtime's quantized files."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from onnx.reference import ReferenceEvaluator
from onnxruntime.quantization import QuantType

import kiln
import oracle
from node_by_node import check_each_node
from one_node import Fixed, build, integers, normal, seeded  # noqa: F401
from sketch import Sketch
from zoo.rewritten import quantize

INTEGERS = [np.uint8, np.int8, np.uint16, np.int16, ml_dtypes.int4, ml_dtypes.uint4, ml_dtypes.int2]
FLOATS = [ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2fnuz, ml_dtypes.float4_e2m1fn]


def check(op, *inputs, **options):
    """Bit for bit."""
    model, feed = build(op, *inputs, domain="", standard=25, **options)
    got = oracle.load(model).run(feed).values()
    for ours, theirs in zip(got, ReferenceEvaluator(model).run(None, feed), strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        np.testing.assert_array_equal(ours.astype(np.float64), theirs.astype(np.float64))


def scales(*shape):
    return np.asarray(np.abs(normal(*shape)) / 20 + np.float32(0.003))


@pytest.mark.parametrize("real", [np.float32, np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("dtype", INTEGERS + FLOATS)
@pytest.mark.parametrize(
    ("shape", "attributes"),
    [
        ((), {}),
        ((10,), {}),
        ((40,), {"axis": -1}),
        ((3, 2, 40), {"block_size": 5}),
        ((3, 10, 3), {"axis": 2, "block_size": 16}),
    ],
)
def test_conversions(shape, attributes, dtype, real):
    scale = scales(*shape).astype(real)
    zero = integers(dtype, *shape) if dtype in INTEGERS else np.zeros(shape, dtype)
    x = (3 * normal(3, 10, 40)).astype(real)
    check("QuantizeLinear", x, scale, zero, **attributes)
    check("QuantizeLinear", x, Fixed(scale), Fixed(zero), **attributes)
    steps = integers(dtype, *x.shape) if dtype in INTEGERS else x.astype(dtype)
    check("DequantizeLinear", steps, Fixed(scale), Fixed(zero), **attributes)


def test_a_quotient_is_not_a_product_by_the_reciprocal():
    scale = np.float32(0.037)
    halves = (np.arange(-128, 128, dtype=np.float32) + np.float32(0.5)) * scale
    x = np.stack([halves, np.nextafter(halves, np.inf), np.nextafter(halves, -np.inf)])
    assert (np.rint(x / scale) != np.rint(x * (1 / scale))).any()
    check("QuantizeLinear", x, Fixed(scale), Fixed(np.int8(1)))
    check(
        "QuantizeLinear",
        x,
        Fixed(scale),
        output_dtype=TensorProto.INT8,
        precision=TensorProto.FLOAT16,
    )


def test_passes_keep_the_rounding_of_a_quantized_graph():
    g = Sketch()
    halves = (np.arange(256, dtype=np.float32) + np.float32(0.5)).reshape(1, 4, 8, 8)
    x = g.input(1, 4, 8, 8, make=lambda shape: halves)
    scaled = x / 3.7 * 3.7
    shifted = (x * 1.3 + 0.7 - 0.7) / 1.3
    twice = g.DequantizeLinear(g.QuantizeLinear(x, 3.0, np.uint8(5)), 3.0, np.uint8(5))
    g.layers(*(g.QuantizeLinear(y, 1.0, np.uint8(0)) for y in (scaled, shifted, twice)))


def test_dynamic_quantization():
    for x in normal(7, 300), np.abs(normal(300)), -np.abs(normal(300)), np.zeros(3, np.float32):
        check("DynamicQuantizeLinear", x, outputs=3)


def test_dynamic_quantization_ties_the_rows_of_a_batch():
    model, _ = build("DynamicQuantizeLinear", normal(3, 8), domain="", outputs=3, free=True)
    del model.graph.output[1:]
    assert "may mix" in oracle.load(model).signature.batch_dependence


@pytest.mark.parametrize("a", [np.uint8, np.int8])
@pytest.mark.parametrize("b", [np.uint8, np.int8])
def test_products(a, b):
    y = Fixed(np.float32(0.83)), Fixed(integers(a))
    left = integers(a, 2, 19, 301), Fixed(scales()), Fixed(integers(a))
    right = Fixed(integers(b, 301, 45)), Fixed(scales(45)), Fixed(integers(b, 45))
    check("MatMulInteger", left[0], right[0], left[2], right[2])
    check("QLinearMatMul", *left, *right, *y)
    check(
        "QLinearMatMul",
        left[0],
        np.float16(0.0131),
        left[2],
        right[0],
        np.float16(0.0173),
        right[2],
        np.float16(0.7),
        y[1],
    )

    image = integers(a, 2, 6, 9, 8), *left[1:]
    for group in 1, 2, 6:
        w = Fixed(integers(b, 6, 6 // group, 3, 2)), Fixed(scales(6)), Fixed(integers(b, 6))
        window = {"group": group, "pads": [1, 0, 2, 1], "strides": [2, 1]}
        check("ConvInteger", image[0], w[0], image[2], w[2], **window)
        check(
            "QLinearConv",
            *image,
            *w,
            *y,
            Fixed(integers(np.int32, 6, low=-9999, high=9999)),
            **window,
        )


@pytest.mark.parametrize(
    ("inputs", "attributes", "message"),
    [
        ((normal(2, 3), scales(4)), {}, "do not broadcast"),
        ((normal(2, 1), scales(4)), {}, "elements"),
        ((normal(2, 3), scales(3)), {"axis": 2}, "axis"),
        ((normal(2, 8), scales(2, 3)), {"block_size": 4}, "the scale has 3 blocks"),
        ((normal(2), scales(), np.uint8(0)), {"output_dtype": TensorProto.INT8}, "output_dtype"),
    ],
)
def test_refusals(inputs, attributes, message):
    with pytest.raises(kiln.KilnError, match=message):
        oracle.load(build("QuantizeLinear", *inputs, domain="", **attributes)[0])


@pytest.mark.parametrize("form", ["QDQ", "QOperator", "dynamic"])
def test_files_from_the_quantizer(form, tmp_path):
    g = Sketch()
    x = g.input("batch", 3, 12, 12)
    a = g.Relu(g.Conv(x, g.weights(8, 3, 3, 3), g.weights(8), pads=[1] * 4))
    b = g.Conv(a, g.weights(8, 1, 3, 3), group=8, pads=[1] * 4)
    both = g.Concat(a + b, g.LeakyRelu(a * g.Sigmoid(b)), axis=1)
    pooled = g.GlobalAveragePool(g.MaxPool(both, kernel_shape=[2, 2], strides=[2, 2]))
    y = g.Gemm(g.Flatten(pooled) @ g.weights(16, 20), g.weights(9, 20), g.weights(9), transB=1)
    model = g.model(g.Softmax(y))
    model.graph.output[0].CopyFrom(
        helper.make_tensor_value_info(model.graph.output[0].name, TensorProto.FLOAT, ["batch", 9])
    )
    feed, source, path = g.feed({"batch": 4}), tmp_path / "float.onnx", tmp_path / "quantized.onnx"
    onnx.save(model, source)
    activations = {} if form == "dynamic" else {"activation_type": QuantType.QUInt8}
    quantize(source, path, form, [feed], weight_type=QuantType.QUInt8, **activations)

    check_each_node(onnx.load(path), feed)
    layers = oracle.compare(path, feed, tolerance=0.02)  # a few steps of 1/255
    assert ("ConvInteger" in {layer.op for layer in layers}) == (form != "QDQ")
    assert (oracle.load(path).signature.batch_dependence is None) == (form != "dynamic")
