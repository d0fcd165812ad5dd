"""Files that cannot be loaded get a message that names the cause."""

import numpy as np
import pytest

import kiln
import oracle
from damaged_models import flipped, small_model
from onnx_text import function, parse


def refusal(source):
    with pytest.raises(kiln.KilnError) as caught:
        oracle.load(source)
    return str(caught.value)


def test_all_missing_operators_are_named_at_once():
    text = """(float[2] x, bool c) => (y) {
        a = Blur(x) b = Blur(a) d = com.example.Fancy(b) e = local.Used(d)
        y = Repeat(, c) <body = body (i, k) => (k, t) { t = Shuffle(e) }> }"""
    text += function("Used (x) => (y) { y = ImageDecoder(x) }")
    text += function("Unused (x) => (y) { y = Sharpen(x) }")
    assert refusal(parse(18, text)).endswith(
        "5 operators that Kiln does not support: Blur (ai.onnx, 2 nodes), "
        "ImageDecoder (ai.onnx, 1 node), Repeat (ai.onnx, 1 node), Shuffle (ai.onnx, 1 node), "
        "Fancy (com.example, 1 node); `make plugin-onnxruntime` installs an engine that may run it"
    )


@pytest.mark.parametrize(
    ("opset", "body", "message"),
    [
        (-1, "y = Relu(x)", "opset -1; expected 1 to"),
        (999, "y = Relu(x)", "opset 999; expected 1 to"),
        (18, "y = Relu(z)", "'z' is not an input, an initializer or the output of a node"),
        (18, "z = Relu(x)", "output 'y'"),
        (18, "y = Relu(x) y = Neg(x)", "'y' is defined twice"),
        (18, "y = Add(x, z) z = Relu(y)", "cycle through 'y'"),
        (18, "y = Relu<slope=1.0>(x)", "node 'y' (Relu): attribute 'slope' is not supported"),
        (18, "y = Softmax<axis=1.0>(x)", "'axis' is a float; expected an integer"),
        (18, "y = MatMul<transB=1>(x, x)", "attribute 'transB' is not supported"),
        (18, "y = MatMul(x, x, x)", "has 3 inputs; expected at most 2"),
        (18, "y = Gemm(x)", "has 1 inputs; expected at least 2"),
        (18, 'y = Einsum<equation="ijk->i">(x)', "equation 'ijk->i'"),
        (18, "s = SequenceConstruct(x) y = Relu(s)", "input 0 is a sequence"),
    ],
)
def test_bad_graph(opset, body, message):
    assert message in refusal(parse(opset, f"(float[n,2] x, bool c) => (y) {{ {body} }}"))


def test_recursive_function():
    text = "(float[2] x) => (y) { y = local.F(x) }" + function("F (x) => (y) { y = local.F(x) }")
    assert "a function calls itself" in refusal(parse(18, text))


def test_functions_that_expand_exponentially():
    text = "(float[2] x) => (y) { y = local.F40(x) }" + function(
        "F0 (x) => (y) { y = Identity(x) }"
    )
    for i in range(40):
        text += function(f"F{i + 1} (x) => (y) {{ t = local.F{i}(x) y = local.F{i}(t) }}")
    assert "too large a graph" in refusal(parse(18, text))


def field(number, payload):
    """A nested message whose length takes three bytes."""
    size = len(payload)
    return bytes([number << 3 | 2, size & 127 | 128, size >> 7 & 127 | 128, size >> 14]) + payload


def test_deeply_nested_messages():
    graph = b""
    for _ in range(5000):
        graph = field(1, field(5, field(6, graph)))
    assert "nest more than 100 deep" in refusal(b"\x08\x0a" + field(7, graph))


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"", "empty"),
        (b"<!DOCTYPE html><html>", "expected a model in one of these formats: "),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n", "Git LFS pointer"),
        (b"\x08\x01\x12\x02ab", "not a whole ONNX model: expected a graph"),
    ],
)
def test_other_files(tmp_path, contents, message):
    path = tmp_path / "model.onnx"
    path.write_bytes(contents)
    assert message in refusal(path)


def test_every_truncation_says_so():
    data = parse(18, "(float[2] x) => (y) { y = Add(x, w) }", w=np.ones(2, np.float32))
    del data.opset_import[1:]
    data = data.SerializeToString()
    for length in range(1, len(data)):
        message = refusal(data[:length])
        assert "truncated" in message and "expected" in message


@pytest.mark.parametrize("count", [2000, pytest.param(100_000, marks=pytest.mark.long)])
def test_changed_bytes_give_an_answer_or_an_error(count):
    inputs = {"x": np.ones((1, 2, 4, 4), np.float32)}
    answered = 0
    for data in flipped(small_model(), count):
        try:
            kiln.Model(data, oracle.context(), max_run_bytes=1 << 24).run(inputs)
            answered += 1
        except kiln.KilnError as error:
            assert "broken graph" not in str(error)
    assert count / 10 < answered < count * 0.9
