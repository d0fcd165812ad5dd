"""Small models for the server's tests."""

import numpy as np
from onnx import helper

from cli_models import model, tensor


def affine(shape, offset=2):
    """y = x / 2 + offset"""
    nodes = [
        helper.make_node("Div", ["x", "two"], ["half"]),
        helper.make_node("Add", ["half", "offset"], ["y"]),
    ]
    ends = [tensor("x", np.float32, shape)], [tensor("y", np.float32, shape)]
    return model(nodes, *ends, two=np.float32(2), offset=np.float32(offset))


def pair(first=np.float32, second=np.float32, shapes=(("n", 2), ("n", 2))):
    """Passes `a` on as `c`, and `b` as `d`."""
    nodes = [helper.make_node("Identity", [i], [o]) for i, o in ("ac", "bd")]
    inputs, outputs = (
        [tensor(*spec) for spec in zip(names, (first, second), shapes, strict=True)]
        for names in ("ab", "cd")
    )
    return model(nodes, inputs, outputs)


def busy(layers=100):
    """Two numbers in, one out, and matrix products of the size that `size` asks for between."""
    nodes = [helper.make_node("Expand", ["zero", "size"], ["m0"])]
    nodes += [helper.make_node("MatMul", [f"m{i}"] * 2, [f"m{i + 1}"]) for i in range(layers)]
    nodes += [helper.make_node("ReduceMax", [f"m{layers}"], ["y"], keepdims=0)]
    ends = [tensor("size", np.int64, [2])], [tensor("y", np.float32, [])]
    return model(nodes, *ends, zero=np.zeros((1, 1), np.float32))
