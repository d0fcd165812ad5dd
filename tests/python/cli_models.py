"""Small models for the tests of the command line and the binding."""

import numpy as np
import onnx
from onnx import helper, numpy_helper


def tensor(name, dtype, shape):
    return helper.make_tensor_value_info(
        name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape
    )


def model(nodes, inputs, outputs, **constants):
    initializers = [numpy_helper.from_array(array, name) for name, array in constants.items()]
    graph = helper.make_graph(nodes, "test", inputs, outputs, initializers)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)


def save(proto, path):
    onnx.save(proto, path)
    return path


def identity(dtype, shape, source="x", copies=("y",)):
    nodes = [helper.make_node("Identity", [source], [name]) for name in copies]
    outputs = [tensor(name, dtype, shape) for name in copies]
    return model(nodes, [tensor(source, dtype, shape)], outputs)


def embedder():
    """Like RoBERTa, it has a single token type. Its output is 0 wherever the mask is."""
    nodes = [
        helper.make_node("Gather", ["words", "input_ids"], ["word"]),
        helper.make_node("Gather", ["types", "token_type_ids"], ["type"]),
        helper.make_node("Add", ["word", "type"], ["sum"]),
        helper.make_node("Cast", ["attention_mask"], ["mask"], to=onnx.TensorProto.FLOAT),
        helper.make_node("Mul", ["sum", "mask"], ["scores"]),
    ]
    names = ["input_ids", "token_type_ids", "attention_mask"]
    shape = ["batch", "sequence"]
    return model(
        nodes,
        [tensor(name, np.int64, shape) for name in names],
        [tensor("scores", np.float32, shape)],
        words=np.array([10, 20, 30], np.float32),
        types=np.array([0.5], np.float32),
    )
