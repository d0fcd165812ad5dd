"""Operators that exporters spell out are recognised, and products take in what follows them."""

import math

import numpy as np
import pytest

from sketch import Sketch

ROOT_2, ROOT_2_OVER_PI = math.sqrt(2), math.sqrt(2 / math.pi)

ACTIVATIONS = [
    ("Gelu", lambda g, x: x * (g.Erf(x / ROOT_2) + 1) * 0.5),
    ("Gelu", lambda g, x: 0.5 * x * (1 + g.Erf(x * (1 / ROOT_2)))),
    ("Gelu", lambda g, x: (0.5 + 0.5 * g.Erf(x / ROOT_2)) * x),
    ("Gelu", lambda g, x: 0.5 * x * (1 + g.Tanh(ROOT_2_OVER_PI * (x + 0.044715 * x**3)))),
    ("Gelu", lambda g, x: x * (0.5 * (1 + g.Tanh(x * 0.7978845608 * (1 + 0.044715 * x * x))))),
    ("Gelu", lambda g, x: 0.5 * x * (1 - g.Erf(x * (-1 / ROOT_2)))),
    ("Swish", lambda g, x: x * g.Sigmoid(x)),
    ("Swish", lambda g, x: g.Sigmoid(1.702 * x) * x),
    ("HardSwish", lambda g, x: x * g.HardSigmoid(x, alpha=1 / 6)),
    ("HardSwish", lambda g, x: x * g.Clip(x + 3, 0, 6) / 6),
    ("HardSwish", lambda g, x: x * (g.Clip(x + 3, 0, 6) / 6)),
    ("HardSigmoid", lambda g, x: g.Clip(x + 3, 0, 6) / 6),
    ("HardSigmoid", lambda g, x: g.Clip(0.2 * x + 0.5, 0, 1)),
    ("Mish", lambda g, x: x * g.Tanh(g.Softplus(x))),
    ("Clip", lambda g, x: g.Min(g.Max(x, -1), 2)),
    ("Clip", lambda g, x: g.Max(g.Min(x, 2), -1)),
]


@pytest.mark.parametrize(("op", "spelling"), ACTIVATIONS)
def test_activations_are_recognised(op, spelling):
    g = Sketch()
    x = g.input("batch", "sequence", 8, make=lambda shape: 3 * g.normal(shape))
    assert g.ops(spelling(g, x)) == [op]


@pytest.mark.parametrize(
    ("op", "spelling"),
    [
        ("Erf", lambda g, x: x * (g.Erf(x / 1.4) + 1) * 0.5),
        ("Erf", lambda g, x: x * (g.Erf(x / ROOT_2) + 2) * 0.5),
        ("Erf", lambda g, x: g.input(8) * (g.Erf(x / ROOT_2) + 1) * 0.5),
        ("Tanh", lambda g, x: 0.5 * x * (1 + g.Tanh(ROOT_2_OVER_PI * (x + 0.05 * x**3)))),
        ("Max", lambda g, x: g.Max(g.Min(x, -1), 2)),
        ("Erf", lambda g, x: 0.5 * x * (1 - g.Erf(x / ROOT_2))),
        ("Mul", lambda g, x: x * g.Sigmoid(x + 1)),
        ("Mul", lambda g, x: x * g.HardSigmoid(x)),
        ("Mul", lambda g, x: x * g.Clip(x + 2, 0, 6) / 6),
    ],
)
def test_other_constants_are_no_known_activation(op, spelling):
    g = Sketch()
    layers = g.layers(spelling(g, g.input("batch", 8)))
    assert not {"Gelu", "Swish", "HardSwish"} & {layer.op for layer in layers}
    assert any(source.startswith(op) for layer in layers for source in layer.sources)


def test_a_gate_that_is_an_output_stays():
    g = Sketch()
    x = g.input("batch", 8)
    gate = g.Sigmoid(x)
    assert g.ops(x * gate, gate) == ["Sigmoid", "Mul"]


def standardize(g, x, axis=-1):
    return (x - x.mean(axis)) / g.Sqrt(((x - x.mean(axis)) ** 2).mean(axis) + 1e-2)


NORMS = [
    ("LayerNormalization", standardize),
    ("LayerNormalization", lambda g, x: standardize(g, x) * g.weights(8) + g.weights(8)),
    ("LayerNormalization", lambda g, x: g.weights(1, 1, 8) * (standardize(g, x, 2) + 2) - 1),
    ("RMSNormalization", lambda g, x: g.weights(8) * (x * (1 / g.Sqrt((x**2).mean() + 1e-2)))),
    ("RMSNormalization", lambda g, x: ((x * x).mean() + 1e-2) ** -0.5 * x),
    ("LpNormalization", lambda g, x: x / g.Clip(g.ReduceL2(x, [-1]), 2.5)),
    ("LpNormalization", lambda g, x: x / g.Expand(g.Max(g.ReduceL2(x, [2]), 2.5), g.Shape(x))),
]


@pytest.mark.parametrize(("op", "spelling"), NORMS)
def test_norms_are_recognised(op, spelling):
    g = Sketch()
    assert g.ops(spelling(g, g.input("batch", "sequence", 8))) == [op]


def test_a_channels_first_norm_becomes_a_layer_norm():
    g = Sketch()
    x = g.input("batch", 5, 6, 8).permute(0, 3, 1, 2)
    y = g.weights(8, 1, 1) * standardize(g, x, 1) + g.weights(8, 1, 1)
    assert g.ops(y.permute(0, 2, 3, 1)) == ["LayerNormalization"]


def test_norms_keep_what_is_not_theirs():
    g = Sketch()
    x = g.input("batch", 8, 8)
    assert len(g.ops(standardize(g, x) * g.weights(8, 1))) == 2
    centred = x - x.mean(1)
    assert "LayerNormalization" not in g.ops(centred / g.Sqrt((centred**2).mean(2) + 1e-2))
    assert g.ops(standardize(g, x), x.mean()) == ["ReduceMean", "LayerNormalization"]


def test_a_projection_takes_bias_scale_residual_and_activation():
    g = Sketch()
    x = g.input("batch", "sequence", 8)
    hidden = ACTIVATIONS[0][1](g, g.linear(x, 24, 8))
    layers = g.layers(g.Relu(x + g.linear(hidden, 8, 24) * g.weights(8) * 3))
    assert [layer.op for layer in layers] == ["MatMul", "MatMul"]
    named = [source for layer in layers for source in layer.sources]
    assert sorted(named) == sorted(node.name for node in g.nodes)


def test_gemm_between_reshapes_fuses_like_matmul():
    g = Sketch()
    x = g.input("batch", "sequence", 8)
    rows = g.Gemm(x.reshape(-1, 8), g.weights(8, 8), g.weights(8), transB=1)
    assert g.ops(g.Tanh(rows.reshape(x.size(0), x.size(1), 8) * g.weights(8) + x)) == ["MatMul"]


def test_the_later_of_two_products_takes_the_sum():
    g = Sketch()
    x = g.input("batch", 8, 6, 6)
    early, late = g.Conv(x, g.weights(8, 8, 1, 1)), g.Conv(x, g.weights(8, 8, 3, 3), pads=[1] * 4)
    first, second = [layer for layer in g.layers(g.Relu(late + early)) if layer.op != "Transpose"]
    assert [len(first.sources), len(second.sources)] == [1, 3]
    assert second.sources[0] == f"Conv_{late.name}"


def test_what_a_product_cannot_take_stays():
    g = Sketch()
    x = g.input("batch", 4, 8)
    product = x @ g.weights(8, 8)
    assert g.ops(g.Relu(product), product) == ["MatMul", "Relu"]
    assert g.ops(product + product) == ["MatMul", "Add"]
    assert g.ops(g.Relu(product) + x) == ["MatMul", "Add"]
    assert g.ops(g.Tanh(g.Relu(product))) == ["MatMul", "Tanh"]
    for operand in [g.weights(2, 1, 1, 8), g.weights(4, 1), g.input(1, 4, 8)]:
        assert len(g.ops(product + operand)) == 2
        assert len(g.ops(product * operand)) == 2
    assert len(g.ops((product + x) * g.weights(8))) == 2


def test_an_activation_passes_movement():
    g = Sketch()
    y = (g.input("batch", 4, 8) @ g.weights(8, 6)).permute(0, 2, 1).reshape(0, -1)
    assert g.ops(g.Relu(y)) == ["MatMul", "Transpose"]


def test_shared_weights_are_not_scaled():
    g = Sketch()
    weights = g.weights(8, 8)
    assert len(g.ops((g.input("batch", 8) @ weights * 3) @ weights)) == 3


def test_arithmetic_takes_an_activation():
    g = Sketch()
    a, b = g.input("batch", 8), g.input(8)
    assert g.ops(g.Sigmoid(g.Relu(a - b) * a)) == ["Sub", "Mul"]
    assert g.ops(g.Clip(a + b, g.input(), np.float32(9))) == ["Add", "Clip"]
