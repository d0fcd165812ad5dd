"""The oneDNN plugin: ONNX Runtime's answers, and oneDNN's own log."""

import os
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import kiln
import oracle
import zoo
from onnx_text import parse, random_inputs
from zoo.agreement import check_outputs


@pytest.fixture(autouse=True)
def installed(build_dir, monkeypatch):
    assert (build_dir / "plugins/onednn.so").exists(), "run `make plugin-onednn`"
    monkeypatch.setenv("KILN_PLUGIN_PATH", str(build_dir / "plugins"))


def compare(model, *input_sets, threads=3):
    """Returns the layers of the last run."""
    source = model if isinstance(model, Path) else model.SerializeToString()
    ours = kiln.Model(source, oracle.context(threads), engine="onednn")
    theirs = oracle.reference(model)
    for inputs in input_sets or [random_inputs(model)]:
        outputs, layers = ours.profile(inputs)
        check_outputs(outputs, theirs(inputs))
    return layers


def taken(layers):
    return [layer.op for layer in layers if layer.provider == "onednn"]


def weights(**shapes):
    rng = np.random.default_rng(1)
    return {name: rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}


def test_all_of_resnet_is_in_onednns_log(cli, tmp_path):
    path, inputs = zoo.model_file("resnet50"), zoo.samples("resnet50")[0]
    np.save(tmp_path / "x.npy", *inputs.values())
    arguments = "run", path, "--input=x.npy", "--output-dir=.", "--engine=mkldnn", "--threads=2"
    # The environment may allow narrower arithmetic; the plugin must not.
    variables = os.environ | {"ONEDNN_VERBOSE": "1", "ONEDNN_DEFAULT_FPMATH_MODE": "bf16"}
    log = cli(*arguments, cwd=tmp_path, env=variables).stdout
    calls = re.findall(r",exec,cpu,(\w+),", log)
    assert (calls.count("convolution"), calls.count("matmul")) == (53, 1)
    assert not re.search(r",(convolution|matmul),.*fpmath", log)
    check_outputs({"logits": np.load(tmp_path / "logits.npy")}, oracle.reference(path)(inputs))


def test_a_transformer():
    layers = compare(zoo.model_file("minilm", "published"), *zoo.samples("minilm"))
    assert taken(layers) == [layer.op for layer in layers if layer.op == "MatMul"] != []
    attention = next(layer for layer in layers if layer.op == "Attention")
    assert attention.reason == "onednn: it takes only convolutions and matrix products"


@pytest.mark.parametrize(
    ("x", "w", "attributes"),
    [
        ("n, 3, 11, 9", (8, 3, 3, 3), "pads = [0, 1, 2, 1], strides = [2, 1]"),
        ("n, 8, 10, 10", (8, 8, 3, 3), 'auto_pad = "SAME_LOWER", strides = [2, 2]'),
        ("n, 8, 12, 12", (16, 4, 3, 2), "group = 2, dilations = [2, 3]"),
        ("n, 24, 7, 7", (24, 1, 3, 3), "group = 24, pads = [1, 1, 1, 1]"),
        ("n, 5, 20", (7, 5, 4), "pads = [3, 0]"),
        ("n, 4, 5, 6, 7", (6, 4, 2, 3, 1), 'auto_pad = "SAME_UPPER"'),
    ],
)
def test_convolutions(x, w, attributes):
    text = f"(float[{x}] x) => (float[] y) {{ y = Conv <{attributes}> (x, w, b) }}"
    assert taken(compare(parse(18, text, **weights(w=w, b=w[0])))) == ["Conv"]


@pytest.mark.parametrize(
    ("w", "channels", "attributes"),
    [
        ((8, 6, 3, 4), 6, "strides = [2, 2], pads = [1, 0, 0, 1], output_padding = [1, 1]"),
        ((8, 3, 3, 3), 6, 'group = 2, strides = [2, 2], auto_pad = "SAME_UPPER"'),
    ],
)
def test_transposed_convolutions(w, channels, attributes):
    text = f"(float[n, 8, 5, 7] x) => (float[] y) {{ y = ConvTranspose <{attributes}> (x, w, b) }}"
    assert taken(compare(parse(18, text, **weights(w=w, b=channels)))) == ["ConvTranspose"]


def test_a_normalization_before_a_convolution():
    text = """(float[n, 16, 6, 6] x) => (float[] y) {
        p = MaxPool <kernel_shape = [2, 2]> (x)
        a = BatchNormalization(p, scale, shift, mean, variance)
        r = Relu(a)
        y = Conv(r, w) }"""
    constants = weights(w=(8, 16, 1, 1), scale=16, shift=16, mean=16)
    layers = compare(parse(18, text, variance=np.ones(16, np.float32), **constants))
    assert [len(layer.sources) for layer in layers if layer.provider == "onednn"] == [3]


@pytest.mark.parametrize(
    "activation",
    [
        "Relu(s)",
        "Clip(s, low, high)",
        "Clip(s, , high)",
        "LeakyRelu <alpha = 0.3> (s)",
        "Sigmoid(s)",
        "Tanh(s)",
        "Mul(s, gate)",
        "HardSigmoid <alpha = 0.3, beta = 0.4> (s)",
        "HardSwish(s)",
        "Gelu(s)",
        'Gelu <approximate = "tanh"> (s)',
    ],
)
def test_fused_groups(activation):
    text = f"""(float[n, 5, 16] x) => (float[] y) {{
        p = MatMul(x, w)  a = Add(p, b)  s = Add(a, x)  gate = Sigmoid(s)  y = {activation} }}"""
    bounds = {"low": np.float32(-1), "high": np.float32(2)}
    layers = compare(parse(20, text, **weights(w=(16, 16), b=16), **bounds))
    assert [layer.provider for layer in layers] == ["onednn"]


@pytest.mark.parametrize(
    ("a", "b"),
    [("2, 1, 4, 6", "3, 6, 5"), ("4, 6", "2, 6, 5"), ("6", "6, 5"), ("2, 4, 6", "6"), ("6", "6")],
)
def test_products_of_two_inputs(a, b):
    model = parse(18, f"(float[{a}] a, float[{b}] b) => (float[] y) {{ y = MatMul(a, b) }}")
    assert taken(compare(model)) == ["MatMul"]


def test_one_constant_in_both_orders():
    text = "(float[n, 32] x) => (float[] y) { a = Gemm <transB = 1> (x, w)  y = Gemm(a, w) }"
    assert taken(compare(parse(18, text, **weights(w=(32, 32))))) == ["MatMul"] * 2


def test_other_types_stay_with_kiln():
    (layer,) = compare(parse(18, "(double[3, 3] x) => (double[] y) { y = MatMul(x, x) }"))
    assert layer.provider == "kiln"
    assert layer.reason.startswith("onednn: it takes only float32; ")


def test_runs_that_overlap_repeat_to_the_bit():
    text = "(float[1, 32, 40, 40] x) => (float[] y) { a = Conv(x, w)  y = Conv(a, w) }"
    source = parse(18, text, **weights(w=(32, 32, 3, 3)))
    model = kiln.Model(source.SerializeToString(), oracle.context(3), engine="onednn")
    requests = [random_inputs(source, seed=seed) for seed in range(4)]
    alone = [model.run(inputs) for inputs in requests]
    with ThreadPoolExecutor(4) as callers:
        for i, outputs in enumerate(callers.map(model.run, requests * 8)):
            check_outputs(outputs, alone[i % 4], tolerance=0)
