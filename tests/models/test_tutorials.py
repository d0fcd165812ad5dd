"""Triton's Quick_Deploy tutorials: their repositories, command line and calls, on real models."""

import re

import numpy as np
import onnx
import onnxruntime
import openvino
import pytest
import tritonclient.http as triton
from onnx import helper

import zoo
from serving import serve_repository
from zoo import from_tensorflow, to_openvino
from zoo.agreement import TOLERANCE

CATS = range(281, 286)  # ImageNet's classes from tabby to Egyptian cat

OPENVINO_CONFIG = """\
name: "densenet_onnx"
backend: "openvino"
default_model_filename: "model.onnx"
"""

PYTORCH_CONFIG = """\
name: "resnet50"
platform: "pytorch_libtorch"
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

TENSORFLOW_CONFIG = """\
name: "resnet50"
platform: "tensorflow_savedmodel"
max_batch_size : 0
input [ { name: "input_1" data_type: TYPE_FP32 dims: [-1, 224, 224, 3 ] } ]
output [ { name: "predictions" data_type: TYPE_FP32 dims: [-1, 1000] } ]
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


def check_ranking(scores, classes, expected):
    assert sorted(classes) == list(range(1000))
    assert list(scores) == sorted(scores, reverse=True)
    printing = 0.5e-6 * len(scores) ** 0.5  # Triton's format has six decimals
    error = np.linalg.norm(scores - expected.ravel()[classes])
    assert error < TOLERANCE * np.linalg.norm(expected) + printing


def logits_of(name, photo):
    return onnxruntime.InferenceSession(zoo.model_file(name)).run(None, {"pixel_values": photo})[0]


def openvinos_answer(path, photo):
    settings = {"INFERENCE_PRECISION_HINT": "f32"}
    return openvino.Core().compile_model(path, "CPU", settings)(photo)[0]


def for_openvino(config):
    return re.sub("platform: .*", 'backend: "openvino"', config)


def ask_resnet(build_dir, root, config, files, *call):
    """`files` maps names in the version folder to what they link to."""
    (root / "resnet50/1").mkdir(parents=True)
    for name, target in files.items():
        (root / "resnet50/1" / name).symlink_to(target)
    program = build_dir / "tritonserver"
    with serve_repository(program, root, {"resnet50/config.pbtxt": config}) as server:
        return classify(server, "resnet50", *call)


def ir_files(path):
    return {"model.xml": path, "model.bin": path.with_suffix(".bin")}


@pytest.mark.parametrize("config", [None, OPENVINO_CONFIG], ids=["no config", "openvino"])
def test_onnx_tutorial(build_dir, tmp_path, config):
    model = with_interface("densenet121", "data_0", "fc6_1", [1, 1000, 1, 1])
    files = {"densenet_onnx/1/model.onnx": model}
    files |= {"densenet_onnx/config.pbtxt": config} if config else {}
    photo = zoo.samples("densenet121")[0]["pixel_values"]
    with serve_repository(build_dir / "tritonserver", tmp_path, files) as server:
        scores, classes = classify(server, "densenet_onnx", "data_0", photo, "fc6_1")
    check_ranking(scores, classes, logits_of("densenet121", photo))


def test_pytorch_tutorial(build_dir, tmp_path):
    files = {"model.pt": zoo.model_file("resnet50", "traced")}
    cat = zoo.samples("resnet50")[0]["pixel_values"]
    call = "input__0", cat[0], "output__0"
    scores, classes = ask_resnet(build_dir, tmp_path, PYTORCH_CONFIG, files, *call)
    check_ranking(scores, classes, logits_of("resnet50", cat))
    assert classes[0] in CATS


def test_tensorflow_tutorial(build_dir, tmp_path):
    files = {"model.savedmodel": from_tensorflow.model_file("resnet50")}
    inputs, outputs = from_tensorflow.samples("resnet50")[0]
    call = "input_1", inputs["input_1"], "predictions"
    ranking = ask_resnet(build_dir, tmp_path, TENSORFLOW_CONFIG, files, *call)
    check_ranking(*ranking, outputs["predictions"])


@pytest.mark.long
def test_pytorch_tutorial_through_openvino(build_dir, tmp_path, monkeypatch):
    import torch
    import torchvision

    # With no example, the converter scripts the network, by names that PyTorch has withdrawn.
    monkeypatch.setattr(torch.jit, "script", torch.jit._script.script, raising=False)
    monkeypatch.setattr(torch.jit, "freeze", torch.jit._freeze.freeze, raising=False)
    torch.manual_seed(0)
    path = tmp_path / "model.xml"
    openvino.save_model(openvino.convert_model(torchvision.models.resnet50().eval()), path)
    # With the space that the tutorial has after the name.
    config = for_openvino(PYTORCH_CONFIG).replace('"resnet50"', '"resnet50 "')
    config = config.replace("input__0", "x").replace("output__0", "x.45")
    cat = zoo.samples("resnet50")[0]["pixel_values"]
    ranking = ask_resnet(
        build_dir, tmp_path / "models", config, ir_files(path), "x", cat[0], "x.45"
    )
    check_ranking(*ranking, openvinos_answer(path, cat))


@pytest.mark.long
def test_tensorflow_tutorial_through_openvino(build_dir, tmp_path):
    path = to_openvino.of_tensorflow("resnet50")
    photo = from_tensorflow.samples("resnet50")[0][0]["input_1"]
    config, call = for_openvino(TENSORFLOW_CONFIG), ("input_1", photo, "predictions")
    ranking = ask_resnet(build_dir, tmp_path, config, ir_files(path), *call)
    check_ranking(*ranking, openvinos_answer(path, photo))
