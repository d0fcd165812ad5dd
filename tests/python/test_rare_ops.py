"""Less common operators and the oldest opsets, at sizes that the spec's cases do not reach."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

import oracle
from onnx_text import parse, random_inputs
from zoo.agreement import check_outputs

RNG = np.random.default_rng(0)
ROIS = np.float32([[i % 2, *RNG.uniform(-4, 8, 2), *RNG.uniform(4, 25, 2)] for i in range(30)])
CONSTANTS = {
    "sizes": np.array([7, 9]),
    "block": np.array([2, 3]),
    "frame": np.array([2, 3, 5, 1]),
    "lengths": np.array([0, 4, 2]),
    "rois": ROIS,
    "choices": RNG.integers(0, 3, (130, 2)),
    "experts": np.float32(RNG.normal(size=(4, 19, 70))),
}


def model_of(opset, inputs, body):
    outputs = body.split(";")[-1].split("=")[0]
    used = {name: array for name, array in CONSTANTS.items() if name in body.split("(")[-1]}
    return parse(opset, f"({inputs}) => ({outputs}) {{ {body.replace(';', ' ')} }}", **used)


@pytest.mark.parametrize(
    ("inputs", "body"),
    [
        ("float[n,6,6] x", "y = Det(x)"),
        ("float[n,3,4,5] x", "y = GlobalLpPool<p=3>(x)"),
        ("float[n,4,12] x", "y = CenterCropPad<axes=[1,-1]>(x, sizes)"),
        ("float[2,2,3] x", "y = AffineGrid(x, frame)"),
        ("float[5,3,2] x", "y = ReverseSequence(x, lengths)"),
        ("float[2,19,9,11] x", "y = MaxRoiPool<pooled_shape=[3,2], spatial_scale=0.5>(x, rois)"),
        (
            "float[n,12,32] x",
            "y = Col2Im<strides=[2,1], dilations=[1,2], pads=[1,2,0,1]>(x, sizes, block)",
        ),
        (
            "float[n,2,6,8] x",
            "m, i = MaxPool<kernel_shape=[2,2], strides=[2,2]>(x);"
            "y = MaxUnpool<kernel_shape=[2,2], strides=[2,2]>(m, i)",
        ),
        (
            "float[n,6,7,8] x, float[4,3,3,2] w, float[n,36,4,7] o, float[4] b, float[n,18,4,7] m",
            "y = DeformConv<group=2, offset_group=3, strides=[2,1], dilations=[1,2], "
            "pads=[1,0,1,1]>(x, w, o, b, m)",
        ),
        ("float[900] x", "r = Round(x); y, first, places, counts = Unique<sorted=0>(r)"),
        ("bool[2,90,2] x", "r = Cast<to=7>(x); y, first, places, counts = Unique<axis=1>(r)"),
    ],
)
def test_agrees_with_onnx_runtime(inputs, body):
    model = model_of(21, inputs, body)
    oracle.compare(model, random_inputs(model))


@pytest.mark.parametrize(
    ("inputs", "body", "kernel"),
    [
        ("float[130,19] x", "y = GroupedMatMul(x, experts, choices)", "grouped_gemm"),
        (
            "float[2,9,40] q, float[2,9,20] k, float[2,9,74] v, float[2,9,20] d, float[2,9,2] b",
            "y, s = LinearAttention<q_num_heads=4, kv_num_heads=2>(q, k, v, , d, b)",
            "linear_attention",
        ),
    ],
)
def test_agrees_with_the_reference_evaluator(inputs, body, kernel):
    model = model_of(29, inputs, body)
    feed = random_inputs(model)
    got, layers = oracle.load(model).profile(feed)
    check_outputs(got, dict(zip(got, ReferenceEvaluator(model).run(None, feed), strict=True)))
    assert kernel in {layer.kernel for layer in layers}


@pytest.mark.parametrize(("name", "exact"), [("Log1p", np.log1p), ("Expm1", np.expm1)])
def test_functions_keep_their_digits_near_zero(name, exact):
    magnitudes = np.logspace(-30, 1.9, 3000)
    x = np.float32([*magnitudes, *-magnitudes, 0, -1, np.inf, -np.inf, np.nan])
    got = oracle.load(parse(29, f"(float[n] x) => (y) {{ y = {name}(x) }}")).run({"x": x})["y"]
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(got, exact(x.astype(float)), rtol=1e-6)


@pytest.mark.parametrize(
    ("opset", "body", "meaning"),
    [
        (6, "y = Add<broadcast=1, axis=1>(x, c)", lambda x, c: x + c[:, None, None]),
        (1, "y = Mul<consumed_inputs=[0,0]>(x, x)", lambda x, _: x * x),
        (6, "y = PRelu(x, c)", lambda x, c: np.where(x < 0, x * c[:, None, None], x)),
        (1, 'y = Cast<to="DOUBLE">(x)', lambda x, _: x.astype(float)),
        (1, "y = Concat(x, x)", lambda x, _: np.concatenate([x, x], 1)),
        (1, "y = Reshape<shape=[0,-1]>(x)", lambda x, _: x.reshape(2, -1)),
        (1, "y = Pad<paddings=[1,1,1,1,1,1,1,1]>(x)", lambda x, _: np.pad(x, 1)),
        (1, "y = GlobalLpPool<p=1.0>(x)", lambda x, _: abs(x).sum((2, 3), keepdims=True)),
        (1, "y = Upsample<height_scale=2.0, width_scale=1.0>(x)", lambda x, _: x.repeat(2, 2)),
        (6, "y = Dropout<is_test=1>(x)", lambda x, _: x),
        (
            1,
            "two = Constant<value = float {2}>() y = Tile(x, two, two)",
            lambda x, _: np.tile(x, (2, 1)),
        ),
    ],
)
def test_oldest_opsets(opset, body, meaning):
    """ONNX Runtime has none of these."""
    model = parse(opset, f"(float[2,3,4,3] x, float[3] c) => (y) {{ {body} }}")
    feed = random_inputs(model)
    check_outputs(oracle.load(model).run(feed), {"y": meaning(*feed.values())})
