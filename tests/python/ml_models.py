"""Models of one node, in any of ONNX's domains."""

import numpy as np
from onnx import helper

ML, MICROSOFT = "ai.onnx.ml", "com.microsoft"


def strings(*values):
    return np.array(values, object)


def chain(nodes, inputs, outputs=("y",), ml_opset=3):
    """Inputs are declared like the arrays in `inputs`, but with a free first axis."""
    ports = [
        helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(x.dtype), [f"n_{name}", *x.shape[1:]][: x.ndim]
        )
        for name, x in inputs.items()
    ]
    results = [helper.make_empty_tensor_value_info(name) for name in outputs]
    opsets = [helper.make_opsetid(*pair) for pair in [("", 21), (ML, ml_opset), (MICROSOFT, 1)]]
    graph = helper.make_graph(nodes, "g", ports, results)
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def single(op, *arrays, domain="", outputs=1, ml_opset=3, **attributes):
    """Returns the model and its inputs."""
    inputs = {f"x{i}": array for i, array in enumerate(arrays)}
    names = ["y", "z"][:outputs]
    node = helper.make_node(op, list(inputs), names, domain=domain, **attributes)
    return chain([node], inputs, names, ml_opset), inputs
