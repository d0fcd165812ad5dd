"""Small models written in ONNX's text syntax."""

import numpy as np
import onnx
import onnx.parser


def parse(opset, text, **weights):
    """`text` is a graph without its name, then any functions of the domain `local`."""
    header = f'<ir_version: 10, opset_import: ["" : {opset}, "local" : 1]> model '
    model = onnx.parser.parse_model(header + text)
    for name, array in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    return model


def function(text, opset=18):
    return f'\n<domain: "local", opset_import: ["" : {opset}, "local" : 1]> {text}'


def random_inputs(model, free_size=3, seed=0):
    rng = np.random.default_rng(seed)
    constants = {tensor.name for tensor in model.graph.initializer}
    inputs = {}
    for info in model.graph.input:
        tensor = info.type.tensor_type
        values = rng.standard_normal([dim.dim_value or free_size for dim in tensor.shape.dim])
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        if info.name not in constants:
            inputs[info.name] = np.asarray(values > -0.5 if dtype == np.bool_ else values, dtype)
    return inputs
