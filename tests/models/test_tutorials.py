"""Triton's Quick_Deploy tutorials: their repositories, command line and calls, on real models."""

import numpy as np
import onnx
import onnxruntime
import pytest
import tritonclient.http as triton
from onnx import helper

import zoo
from serving import serve_repository
from zoo.agreement import TOLERANCE, relative_error

CATS = range(281, 286)  # ImageNet's classes from tabby to Egyptian cat

OPENVINO_CONFIG = """\
name: "densenet_onnx"
backend: "openvino"
default_model_filename: "model.onnx"
"""

# With the space that the tutorial has after the name.
PYTORCH_CONFIG = """\
name: "resnet50 "
backend: "openvino"
default_model_filename: "model.onnx"
max_batch_size : 0
input [
  {
    name: "input__0"
    data_type: TYPE_FP32
    dims: [ 3, 224, 224 ]
    reshape { shape: [ 1, 3, 224, 224 ] }
  }
]
output [
  {
    name: "output__0"
    data_type: TYPE_FP32
    dims: [ 1, 1000 ,1, 1]
    reshape { shape: [ 1, 1000 ] }
  }
]
"""


def with_interface(name, source, target, target_shape):
    """A model of the zoo, with the tensor names and fixed shapes of a tutorial's file."""
    model = onnx.load(zoo.model_file(name))
    graph, real = model.graph, onnx.TensorProto.FLOAT
    graph.node.insert(0, helper.make_node("Identity", [source], ["pixel_values"]))
    graph.node.append(helper.make_node("Reshape", ["logits", "target_shape"], [target]))
    graph.initializer.append(onnx.numpy_helper.from_array(np.array(target_shape), "target_shape"))
    graph.input[0].CopyFrom(helper.make_tensor_value_info(source, real, [1, 3, 224, 224]))
    graph.output[0].CopyFrom(helper.make_tensor_value_info(target, real, target_shape))
    return model


def classify(server, model, source, photo, target):
    """The one call that each tutorial's client makes. Returns the scores and their classes."""
    wanted = triton.InferRequestedOutput(target, binary_data=True, class_count=1000)
    reply = server.infer(model, {source: photo}, outputs=[wanted]).as_numpy(target)
    assert reply.shape == (1000,)
    scores, classes = np.array([entry.split(b":") for entry in reply]).T
    return scores.astype(np.float32), classes.astype(int)


def check_ranking(scores, classes, name, photo):
    session = onnxruntime.InferenceSession(zoo.model_file(name))
    logits = session.run(None, {"pixel_values": photo})[0].ravel()
    assert sorted(classes) == list(range(1000))
    assert list(scores) == sorted(scores, reverse=True)
    assert relative_error(scores, logits[classes]) < TOLERANCE


@pytest.mark.parametrize("config", [None, OPENVINO_CONFIG], ids=["no config", "openvino"])
def test_onnx_tutorial(build_dir, tmp_path, config):
    model = with_interface("densenet121", "data_0", "fc6_1", [1, 1000, 1, 1])
    files = {"densenet_onnx/1/model.onnx": model}
    files |= {"densenet_onnx/config.pbtxt": config} if config else {}
    photo = zoo.samples("densenet121")[0]["pixel_values"]
    with serve_repository(build_dir / "tritonserver", tmp_path, files) as server:
        scores, classes = classify(server, "densenet_onnx", "data_0", photo, "fc6_1")
    check_ranking(scores, classes, "densenet121", photo)


def test_pytorch_tutorials_config(build_dir, tmp_path):
    model = with_interface("resnet50", "input__0", "output__0", [1, 1000])
    files = {"resnet50/1/model.onnx": model, "resnet50/config.pbtxt": PYTORCH_CONFIG}
    cat = zoo.samples("resnet50")[0]["pixel_values"]
    with serve_repository(build_dir / "tritonserver", tmp_path, files) as server:
        scores, classes = classify(server, "resnet50", "input__0", cat[0], "output__0")
    check_ranking(scores, classes, "resnet50", cat)
    assert classes[0] in CATS
