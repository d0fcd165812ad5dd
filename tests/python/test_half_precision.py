"""Models in float16 and bfloat16 are computed in float32."""

import ml_dtypes
import numpy as np
import pytest
from onnx import helper

import oracle
from sketch import Sketch


def network(dtype, storage):
    """Its input and weights hold values of `dtype`, as `storage`."""
    g = Sketch()
    element = helper.np_dtype_to_tensor_dtype(np.dtype(storage))

    def values(shape):
        return g.normal(shape).astype(dtype).astype(storage)

    x = g.input("batch", 4, 6, 6, make=values, element=element)
    y = g.Flatten(g.Relu(g.Conv(x, values([8, 4, 1, 1])) + values([8, 1, 1])))
    y = y @ values([288, 5]) + g.Gather(values([9, 5]), [3])
    return g.model(y), g.feed({"batch": 3})


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_only_the_result_is_rounded(dtype):
    model, inputs = network(dtype, dtype)
    outputs, layers = oracle.load(model).profile(inputs)
    model, inputs = network(dtype, np.float32)
    (got,), (want,) = outputs.values(), oracle.reference(model)(inputs).values()
    np.testing.assert_array_equal(got, want.astype(dtype), strict=True)
    work = [layer.kernel for layer in layers if layer.op not in ("Cast", "Transpose", "Reshape")]
    assert work == ["conv_pointwise", "gemm"]


def test_the_models_own_cast_still_rounds():
    g = Sketch()
    x = g.input(64)
    model, inputs = g.model(g.Neg(g.Cast(x, to=10)).float()), g.feed({})
    (got,) = oracle.load(model).run(inputs).values()
    np.testing.assert_array_equal(got, -inputs[x.name].astype(np.float16))


def test_a_table_of_embeddings_keeps_its_size():
    g = Sketch()
    table = g.normal([4096, 16]).astype(np.float16)
    ids = g.input(3, make=lambda _: np.array([0, 7, 4095]), element=7)
    model = oracle.load(g.model(g.Relu(g.Gather(table, ids))))
    (got,) = model.run(g.feed({})).values()
    np.testing.assert_array_equal(got, np.maximum(table[[0, 7, 4095]], 0))
    assert model.memory()["weight_bytes"] < 1.1 * table.nbytes
