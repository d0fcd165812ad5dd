"""Small models, and their configs for AMD Inference Server. No framework is needed."""

import json

import numpy as np
import onnx.parser

CALLS = ("ModelList", "ModelLoad", "ModelUnload", "WorkerLoad", "WorkerUnload", "HasHardware")
IMAGE = np.arange(12, dtype=np.float32).reshape(2, 2, 3) - 4
MEANS = IMAGE.mean((0, 1))


def graph(text):
    return onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 17]> model {text}')


def field(number, value):
    """One field of a protobuf message: a number, or text or bytes."""

    def varint(n):
        n %= 1 << 64
        return bytes([n]) if n < 128 else bytes([n & 127 | 128]) + varint(n >> 7)

    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    value = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(value)) + value


def frozen_means(source="input", result="predict", keep_dims=False):
    """A GraphDef from [-1,2,2,3] to the mean of each channel."""

    def node(name, op, *inputs, **attributes):
        parts = [field(1, name), field(2, op), *(field(3, x) for x in inputs)]
        parts += [field(5, field(1, key) + field(2, value)) for key, value in attributes.items()]
        return field(1, b"".join(parts))

    def shape(*sizes):
        return b"".join(field(2, field(1, size)) for size in sizes)

    float32, int32 = field(6, 1), field(6, 3)
    axes = field(1, 3) + field(2, shape(2)) + field(4, np.int32([1, 2]).tobytes())
    return (
        node(source, "Placeholder", dtype=float32, shape=field(7, shape(-1, 2, 2, 3)))
        + node("axes", "Const", dtype=int32, value=field(8, axes))
        + node(result, "Mean", source, "axes", T=float32, keep_dims=field(5, int(keep_dims)))
    )


def tensor(name, shape, datatype="FP32", **more):
    return {"name": name, "datatype": datatype, "shape": shape, **more}


def toml(name, platform, inputs, outputs, prefix="", **more):
    def keys(table):
        return "".join(f"{key} = {json.dumps(value)}\n" for key, value in table.items())

    text = keys({"name": name, "platform": platform, **more})
    for side, tensors in ("inputs", inputs), ("outputs", outputs):
        text += "".join(f"\n[[{prefix}{side}]]\n{keys(table)}" for table in tensors)
    return text


def stage(name, platform, file, inputs, outputs):
    return "\n[[models]]\n" + toml(name, platform, inputs, outputs, "models.", id=file)


def scaling(factor, batch="n"):
    return graph(
        f"(float[{batch},3] x) => (float[{batch},3] y) <float k = {{{factor}}}> {{ y = Mul(x, k) }}"
    )


def scaling_toml(name):
    return toml(name, "onnx_onnxv1", [tensor("x", [3])], [tensor("y", [3])])


def chain_toml(name, second="scale"):
    image, means = tensor("input", [2, 2, 3], id=""), tensor("predict", [3], id="means")
    x, y = tensor("x", [3], id="means"), tensor("y", [3], id="")
    return stage(name, "tensorflow_graphdef", "means.pb", [image], [means]) + stage(
        second, "onnx_onnxv1", "scale.onnx", [x], [y]
    )


REPOSITORY = {
    "means/1/any name.pb": frozen_means("images_in", "flatten/Reshape"),
    "means/config.toml": toml(
        "means",
        "tensorflow_graphdef",
        [tensor("images_in", [2, 2, 3])],
        [tensor("flatten/Reshape", [3])],
    ),
    "scale/1/double.onnx": scaling(2),
    "scale/2/triple.onnx": scaling(3),
    "scale/config.toml": scaling_toml("scale"),
    "chain/1/means.pb": frozen_means(),
    "chain/1/scale.onnx": scaling(10, batch=1),
    "chain/config.toml": chain_toml("chain"),
}
