"""Graphs on which a rewrite or a kernel that is usually right would go wrong."""

import numpy as np
import pytest

import kiln
import oracle
from sketch import Sketch


def counting(shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


@pytest.mark.parametrize("rounding", ["Floor", "Ceil", "Cast"])
def test_arithmetic_that_is_rounded_keeps_its_last_bit(rounding):
    g = Sketch()
    x = g.input(1, 3, 32, 32, make=counting)
    attributes = {"to": 7} if rounding == "Cast" else {}
    scaled = [x / 49 * 49, x / np.float32([3, 41, 47]).reshape(3, 1, 1)]
    model = g.model(*(g.node(rounding, y, **attributes) for y in scaled))
    oracle.compare(model, g.feed({}), tolerance=0)


def test_adding_and_removing_a_large_number_still_rounds():
    g = Sketch()
    x = g.input(1, 3, 8, 8, make=counting) * np.float32([0.3, 0.7, 1.1]).reshape(3, 1, 1)
    oracle.compare(g.model(x + 12582912.0 - 12582912.0), g.feed({}), tolerance=0)


def test_prelu_of_a_uniform_constant():
    g = Sketch()
    g.layers(g.PRelu(np.full((2, 8), -1, np.float32), g.input(8)))


@pytest.mark.parametrize(("op", "channels"), [("Conv", (2, 0)), ("ConvTranspose", (0, 2))])
def test_empty_weights_with_a_vast_kernel_give_the_bias(op, channels):
    g = Sketch()
    weights, bias = np.zeros((*channels, 2**24, 2**24), np.float32), np.float32([1, 2])
    model = g.model(g.node(op, g.input(1, 0, 3, 3), weights, bias, auto_pad="SAME_UPPER"))
    (got,) = oracle.load(model).run(g.feed({})).values()
    np.testing.assert_array_equal(got, np.broadcast_to(bias[:, None, None], (1, 2, 3, 3)))


def test_a_declared_number_of_channels_costs_no_memory():
    g = Sketch()
    scaled = g.Conv(g.input("batch", 0, 1, 1), np.zeros((2**24, 0, 1, 1), np.float32)) * 2
    x = g.input("batch", 2**24, 1)
    grouped = g.InstanceNormalization(x.reshape(0, 2, -1), g.weights(2), g.weights(2))
    model = oracle.load(g.model(scaled, g.Reshape(grouped, g.Shape(x))))
    assert model.memory()["weight_bytes"] < 1000


def test_a_small_input_is_described_whatever_its_layout():
    g = Sketch()
    model = oracle.load(g.model(g.Conv(g.input(1, 4, 9, "w"), g.weights(4, 4, 5, 5), pads=[1] * 4)))
    with pytest.raises(kiln.KilnError, match="spatial axis 1 has size 2, expected at least 3"):
        model.run(g.feed({"w": 2}))
