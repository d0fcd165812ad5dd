"""Models of one node, and random operands for them."""

import ml_dtypes
import numpy as np
import pytest
from onnx import helper, numpy_helper

FREE_SIZE = 3
rng = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def seeded():
    """Import it, and each test draws the same numbers whichever ran before it."""
    rng.bit_generator.state = np.random.default_rng(0).bit_generator.state


class Fixed:
    """An initializer, where a bare array is an input."""

    def __init__(self, array):
        self.array = np.asarray(array)


def normal(*shape):
    return np.asarray(rng.standard_normal(shape) / 2, np.float32)


def weights(*shape):
    return Fixed(normal(*shape))


def integers(dtype, *shape, low=None, high=None):
    info = ml_dtypes.iinfo(dtype)
    bounds = info.min if low is None else low, (info.max if high is None else high) + 1
    return np.asarray(rng.integers(*bounds, shape)).astype(dtype)


def build(op, *inputs, outputs=1, domain="com.microsoft", standard=21, free=False, **attributes):
    """`outputs` is a count, or the places of those that are wanted. With `free`, sizes of
    FREE_SIZE are declared as the batch.
    """
    names = ["" if x is None else f"x{i}" for i, x in enumerate(inputs)]
    given = {name: x for name, x in zip(names, inputs, strict=True) if name}
    feed = {name: np.asarray(x) for name, x in given.items() if not isinstance(x, Fixed)}
    constants = [numpy_helper.from_array(given[n].array, n) for n in given if n not in feed]
    wanted = range(outputs) if isinstance(outputs, int) else outputs
    results = [f"y{i}" if i in wanted else "" for i in range(max(wanted) + 1)]
    ports = [
        helper.make_tensor_value_info(
            name,
            helper.np_dtype_to_tensor_dtype(x.dtype),
            ["batch" if free and size == FREE_SIZE else size for size in x.shape],
        )
        for name, x in feed.items()
    ]
    node = helper.make_node(op, names, results, domain=domain, **attributes)
    ends = [helper.make_empty_tensor_value_info(name) for name in results if name]
    opsets = [helper.make_opsetid("", standard), helper.make_opsetid("com.microsoft", 1)]
    graph = helper.make_graph([node], op, ports, ends, constants)
    return helper.make_model(graph, opset_imports=opsets, ir_version=10), feed
