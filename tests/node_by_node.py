"""Compares a quantized model with ONNX Runtime one node at a time.

One value that rounds the other way changes all that follows, so whole models agree only roughly.
Here each node reads what ONNX Runtime computed for it.
"""

import numpy as np
from onnx import helper

import oracle
from zoo.agreement import check_outputs

EXACT = {
    "QuantizeLinear",
    "DequantizeLinear",
    "DynamicQuantizeLinear",
    "MatMulInteger",
    "ConvInteger",
}


def check_steps(got, wanted, name=""):
    """ONNX Runtime requantizes in float32, so a few results may land on a neighbour."""
    assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape), name
    steps = np.abs(got.astype(np.int64) - wanted)
    assert steps.max() <= 1, name
    assert steps.sum() <= 1 + steps.size / 200, name


def check_each_node(model, inputs):
    """Cuts every edge that leaves a node, and runs all the nodes side by side."""
    graph = model.graph
    nodes = [node for node in graph.node if node.op_type != "Constant"]
    makers = {name: node.op_type for node in nodes for name in node.output if name}
    del graph.output[:], graph.value_info[:]
    graph.output.extend(map(helper.make_empty_tensor_value_info, makers))
    wanted = oracle.reference(model)(inputs)

    feed = dict(inputs)
    for node in nodes:
        for index, name in enumerate(node.input):
            if name not in makers:
                continue
            node.input[index] = cut = f"{name}.given"
            if cut not in feed:
                feed[cut] = value = wanted[name]
                code = helper.np_dtype_to_tensor_dtype(value.dtype)
                graph.input.append(helper.make_tensor_value_info(cut, code, value.shape))
    for name, got in oracle.load(model).run(feed).items():
        if makers[name] in EXACT:
            check_outputs({name: got}, {name: wanted[name]}, tolerance=0)
        elif got.dtype.itemsize == 1:
            check_steps(got, wanted[name], name)
        else:
            check_outputs({name: got}, {name: wanted[name]})
