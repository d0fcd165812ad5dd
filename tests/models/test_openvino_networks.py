"""Real architectures as IR, from each of OpenVINO's converters, against OpenVINO."""

from collections import Counter

import pytest

import oracle
import zoo
from openvino_oracle import compare
from zoo import from_tensorflow, to_openvino

long = pytest.mark.long

KERAS = """convnext_tiny densenet121 efficientnet_b0 efficientnet_v2_b0 inception_v3 mobilenet
    mobilenet_v2 mobilenet_v3_small nasnet_mobile resnet50_v2 xception"""
TORCHVISION = """convnext_tiny efficientnet_b1 mnasnet0_5 mobilenet_v3_large regnet_x_400mf resnet18
    resnext50_32x4d shufflenet_v2_x1_0 squeezenet1_0 swin_t"""
ONNX = """albert clip_text clip_vision convnext_v2 deberta_v2 deeplab_v3 deit dinov2 electra
    ghostnet googlenet gru lraspp lstm maxvit mobilenet_v2 mobilevit modernbert mpnet poolformer
    resnest roberta segformer super_resolution swin_v2 t5_encoder tf_efficientnet_lite"""


def check(path, samples):
    layers = compare(path, *samples[:2])
    slow = [layer.name for layer in layers if layer.kernel == "reference" and layer.bytes > 2**16]
    assert not slow, "large layers ran on the reference"


def products(layers):
    return Counter((layer.kernel, layer.multiply_adds) for layer in layers if layer.multiply_adds)


@pytest.mark.parametrize(
    ("name", "origin"),
    [
        ("distilbert", "openvino"),
        pytest.param("distilbert", "openvino-f32", marks=long),
        pytest.param("resnet50", "openvino", marks=long),
        pytest.param("resnet50", "openvino-f32", marks=long),
    ],
)
def test_from_pytorch_runs_as_its_onnx_file_does(name, origin):
    path, samples = zoo.model_file(name, origin), zoo.samples(name)
    check(path, samples)
    model = oracle.load(path)
    assert model.signature.batch_dependence is None
    ours = model.profile(samples[0])[1]
    theirs = oracle.load(zoo.model_file(name)).profile(samples[0])[1]
    assert products(ours) == products(theirs)
    # The mask is not known to be as large as the ids, and rows from a float16 table need a cast.
    assert len(ours) <= len(theirs) + 2 + sum(layer.precision == "f16" for layer in ours)


@long
@pytest.mark.parametrize("name", TORCHVISION.split())
def test_from_torchvision(name):
    check(to_openvino.of_torchvision(name), zoo.samples("squeezenet"))


@long
@pytest.mark.parametrize("name", ["resnet50", "bert", "bert_session", "squeezenet", *KERAS.split()])
def test_from_tensorflow(name):
    check(to_openvino.of_tensorflow(name), [fed for fed, _ in from_tensorflow.samples(name)])


@long
@pytest.mark.parametrize("name", ONNX.split())
def test_from_onnx(name):
    check(to_openvino.of_onnx(name), zoo.samples(name))
