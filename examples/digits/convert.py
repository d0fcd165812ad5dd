"""Writes digits.onnx again as a frozen TensorFlow graph and as TorchScript, beside this file.

`kiln check --engine NAME` runs whichever of the three that engine reads.
"""

import io
import zipfile
from pathlib import Path
from typing import Any

import onnx
import tensorflow as tf
import torch
from torch import nn
from torch.jit._serialization import save
from torch.jit._trace import trace

HERE = Path(__file__).parent


def read_layers() -> list[list[Any]]:
    """The weights and bias of both convolutions and of the dense layer."""
    graph = onnx.load(HERE / "digits.onnx").graph
    arrays = {each.name: onnx.numpy_helper.to_array(each).copy() for each in graph.initializer}
    weighted = [node for node in graph.node if node.op_type in ("Conv", "Gemm")]
    return [[arrays[name] for name in node.input[1:]] for node in weighted]


def write_graph(layers: list[list[Any]]) -> None:
    with tf.Graph().as_default() as graph:
        x = tf.transpose(
            tf.compat.v1.placeholder("float32", [None, 1, 8, 8], "image"), [0, 2, 3, 1]
        )
        for weights, bias in layers[:2]:
            x = tf.nn.conv2d(x, weights.transpose(2, 3, 1, 0), 1, "SAME")
            x = tf.nn.relu(tf.nn.bias_add(x, bias))
        x = tf.transpose(tf.nn.max_pool2d(x, 2, 2, "VALID"), [0, 3, 1, 2])
        weights, bias = layers[2]
        x = tf.matmul(tf.reshape(x, [-1, 512]), weights.T)
        tf.nn.softmax(tf.nn.bias_add(x, bias), name="probabilities")
    (HERE / "digits.pb").write_bytes(graph.as_graph_def().SerializeToString())


def write_script(layers: list[list[Any]]) -> None:
    first, second = nn.Conv2d(1, 16, 3, padding=1), nn.Conv2d(16, 32, 3, padding=1)
    dense = nn.Linear(512, 10)
    for layer, (weights, bias) in zip((first, second, dense), layers, strict=True):
        layer.load_state_dict({"weight": torch.tensor(weights), "bias": torch.tensor(bias)})
    net = nn.Sequential(
        first, nn.ReLU(), second, nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), dense, nn.Softmax(1)
    )
    saved = io.BytesIO()
    save(trace(net.eval(), torch.zeros(1, 1, 8, 8)), saved)  # type: ignore[no-untyped-call]
    with zipfile.ZipFile(saved) as whole, zipfile.ZipFile(HERE / "digits.pt", "w") as kept:
        for entry in whole.infolist():
            if not entry.filename.endswith(".debug_pkl"):  # those record this machine's paths
                kept.writestr(zipfile.ZipInfo(entry.filename), whole.read(entry))


if __name__ == "__main__":
    write_graph(read_layers())
    write_script(read_layers())
