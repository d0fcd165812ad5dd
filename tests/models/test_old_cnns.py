"""The opset 9 CNNs that the onnx package ships, with seeded random weights for its uniform ones."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import oracle

FOLDER = Path(onnx.__file__).parent / "backend/test/data/light"
NAMES = [
    "bvlc_alexnet",
    "densenet121",
    "inception_v1",
    "inception_v2",
    "resnet50",
    "shufflenet",
    "squeezenet",
    "vgg19",
    "zfnet512",
]


def random_weights(rng, shape, reader, position, gain):
    """Scaled so that activations neither vanish nor saturate the final softmax."""
    if reader.op_type in ("Conv", "Gemm", "Reshape") and np.prod(shape[1:]) > 1:
        fan_in = shape[-1] if reader.op_type == "Reshape" else np.prod(shape[1:])
        return (rng.random(shape, np.float32) - np.float32(0.5)) * np.float32(
            (12 * gain / fan_in) ** 0.5
        )
    is_scale = reader.op_type == "Mul" or (
        reader.op_type == "BatchNormalization" and position in (1, 4)
    )
    return rng.uniform(*((0.8, 1.2) if is_scale else (-0.05, 0.05)), shape).astype(np.float32)


def randomize(model, rng):
    graph = model.graph
    gain = 1 if any(node.op_type == "Sum" for node in graph.node) else 2
    constants = {tensor.name: tensor for tensor in graph.initializer}
    readers = {name: (node, i) for node in graph.node for i, name in enumerate(node.input)}
    for node in [node for node in graph.node if node.op_type == "ConstantOfShape"]:
        name = node.output[0]
        reader, position = readers[name]
        if reader.op_type == "Unsqueeze":
            reader, position = readers[reader.output[0]]
        shape = tuple(numpy_helper.to_array(constants[node.input[0]]))
        weights = random_weights(rng, shape, reader, position, gain)
        graph.initializer.append(numpy_helper.from_array(weights, name))
        graph.input.append(onnx.helper.make_tensor_value_info(name, 1, weights.shape))
        graph.node.remove(node)
    # Probabilities that are nearly uniform would hide an error, so the logits are compared too.
    if graph.node[-1].op_type == "Softmax":
        graph.output.append(onnx.helper.make_tensor_value_info(graph.node[-1].input[0], 1, None))


@pytest.mark.parametrize("name", NAMES)
def test_agrees_with_onnx_runtime(name, tmp_path):
    rng = np.random.default_rng(0)
    model, path = onnx.load(FOLDER / f"light_{name}.onnx"), tmp_path / "model.onnx"
    randomize(model, rng)
    onnx.save(model, path)
    del model
    ours, theirs = oracle.load(path), oracle.reference(path)
    path.unlink()
    (image,) = ours.signature.inputs
    logits = []
    for mean in (0, 1):
        inputs = {image.name: rng.normal(mean, 1, image.shape).astype(np.float32)}
        outputs = ours.run(inputs)
        oracle.check_outputs(outputs, theirs(inputs), 1e-4)
        logits.append(outputs[ours.signature.outputs[-1].name])
    assert np.linalg.norm(logits[0] - logits[1]) > 1e-2 * np.linalg.norm(logits[0])
