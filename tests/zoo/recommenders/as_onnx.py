"""deepctr's DeepFM as ONNX, in the form that suits the peers best.

They cannot hash, so the file takes rows' numbers. Its tables are stacked into one, which leaves two
inputs and two lookups in place of 39 and 52.
"""

from typing import Any

import numpy as np
import onnx
import tensorflow as tf
from onnx import numpy_helper, parser

from .. import Arrays
from .saving import BUCKETS, DENSE_FIELDS, SPARSE_FIELDS

GRAPH = """
<ir_version: 8, opset_import: ["": 17]>
deepfm (int64[batch, 26] rows, float[batch, 13] dense) => (float[batch, 1] prediction_layer)
<int64[1] axis = {1}, float half = {0.5}> {
    vectors = Gather(embeddings, rows)
    sum = ReduceSum<keepdims = 0>(vectors, axis)
    square_of_sum = Mul(sum, sum)
    squares = Mul(vectors, vectors)
    sum_of_squares = ReduceSum<keepdims = 0>(squares, axis)
    pairs = Sub(square_of_sum, sum_of_squares)
    twice = ReduceSum(pairs, axis)
    second_order = Mul(twice, half)

    picked = Gather(linear, rows)
    sparse_part = ReduceSum<keepdims = 0>(picked, axis)
    dense_part = Gemm(dense, linear_kernel, global_bias)
    first_order = Add(sparse_part, dense_part)

    flat = Flatten(vectors)
    x = Concat<axis = 1>(flat, dense)
    y0 = Gemm(x, kernel0, bias0)
    h0 = Relu(y0)
    y1 = Gemm(h0, kernel1, bias1)
    h1 = Relu(y1)
    y2 = Gemm(h1, kernel2, bias2)
    h2 = Relu(y2)
    deep = MatMul(h2, kernel)

    shallow = Add(first_order, second_order)
    logit = Add(shallow, deep)
    prediction_layer = Sigmoid(logit)
}
"""


def convert(model: Any) -> onnx.ModelProto:
    named = {each.name.removesuffix(":0"): each.numpy() for each in model.weights}
    weights = {name.split("/")[-1]: array for name, array in named.items()}
    for name, prefix in (("embeddings", ""), ("linear", "linear0")):
        tables = [named[f"{prefix}sparse_emb_{field}/embeddings"] for field in SPARSE_FIELDS]
        weights[name] = np.concatenate(tables)
    result = parser.parse_model(GRAPH)
    result.graph.initializer.extend(numpy_helper.from_array(v, k) for k, v in weights.items())
    return result


def inputs(clicks: Arrays) -> Arrays:
    ids = np.hstack([clicks[field] for field in SPARSE_FIELDS])
    rows = tf.strings.to_hash_bucket_fast(tf.as_string(ids), BUCKETS).numpy()
    return {
        "rows": rows + BUCKETS * np.arange(len(SPARSE_FIELDS)),
        "dense": np.hstack([clicks[field] for field in DENSE_FIELDS]),
    }
