"""Channels stay last from the first convolution to the last."""

import numpy as np
import pytest
from onnx import TensorProto, helper

import oracle
from images import ImageSketch

EDGES = 2  # the conversions of a graph's input and output


@pytest.fixture
def g():
    return ImageSketch()


def squeeze_and_excite(g, x):
    return x * g.Sigmoid(g.conv(g.GlobalAveragePool(x), 1))


def excite_by_projection(g, x):
    scales = g.Sigmoid(g.linear(g.ReduceMean(x, [2, 3], keepdims=0), 8, 8))
    return x * g.Unsqueeze(scales, [2, 3])


def spatial_attention(g, x):
    summary = g.Concat(g.ReduceMean(x, [1]), g.ReduceMax(x, [1]), axis=1)
    return x * g.Sigmoid(g.conv(summary, 3, (2, 1)))


def split_and_join(g, x):
    a, b = g.Split(x, [3, 5], axis=1, outputs=2)
    return g.Concat(g.conv(b, 3, (5, 5)), a, axis=1)


def layer_norm(g, x):
    y = g.LayerNormalization(x.permute(0, 2, 3, 1), g.weights(8), g.weights(8))
    return y.permute(0, 3, 1, 2)


def through_tokens(g, x):
    tokens = g.linear(g.Reshape(x, [0, 8, -1]).permute(0, 2, 1), 8, 8)
    return tokens.permute(0, 2, 1).reshape(x.size(0), -1, x.size(2), x.size(3))


def split_attention(g, x):
    groups = g.conv(x, 3, (8, 16)).reshape(x.size(0), 2, 8, x.size(2), x.size(3))
    summary = g.GlobalAveragePool(g.ReduceSum(groups, [1], keepdims=0))
    shares = g.Softmax(g.conv(summary, 1, (8, 16)).reshape(x.size(0), 2, 8, 1, 1), axis=1)
    return g.ReduceSum(groups * shares, [1], keepdims=0)


def shuffle(g, x):
    y = x.reshape(x.size(0), 2, 4, x.size(2), x.size(3)).permute(0, 2, 1, 3, 4)
    return g.Reshape(y, g.Shape(x))


DOUBLE = np.float32([1, 1, 2, 2])
CARRIERS = [
    squeeze_and_excite,
    excite_by_projection,
    spatial_attention,
    split_and_join,
    split_attention,
    layer_norm,
    through_tokens,
    lambda g, x: g.Max(g.Sin(x), x),
    lambda g, x: g.PRelu(x, g.weights(8, 1, 1)),
    lambda g, x: x * g.input(8, 1, 1) + g.input("height", "width") * g.input("width"),
    lambda g, x: g.Concat(x, g.Neg(x), axis=2),
    lambda g, x: g.Slice(x, [1, -1], [99, 0], [2, -1], [2, -1]),
    lambda g, x: g.Slice(x, [0, 0, 1], [99, 99, 5]),
    lambda g, x: g.Gather(x, [7, 1, 2, 0, 3, 3, 5, 4], axis=1),
    lambda g, x: g.Pad(x, [0, 0, 1, 2, 0, 0, 2, 1], mode="reflect"),
    lambda g, x: g.Resize(x, None, DOUBLE),
    lambda g, x: g.Resize(x, None, None, g.Shape(x) * [1, 1, 2, 3], mode="linear"),
    lambda g, x: x * g.Softmax(x, axis=1),
    lambda g, x: x - g.ReduceMean(x, [3]),
    lambda g, x: g.LRN(x, size=3),
    lambda g, x: g.InstanceNormalization(x, g.weights(8), g.weights(8)),
    lambda g, x: g.GridSample(x, g.input("batch", 5, 6, 2)),
]


@pytest.mark.parametrize("carrier", CARRIERS)
def test_only_the_edges_convert(g, carrier):
    assert g.transposes(g.conv(carrier(g, g.conv(g.image())))) == EDGES


@pytest.mark.parametrize(
    ("channels", "move"),
    [
        (8, shuffle),
        (2, lambda g, x: g.DepthToSpace(x, blocksize=2)),
        (2, lambda g, x: g.DepthToSpace(x, blocksize=2, mode="CRD")),
        (32, lambda g, x: g.SpaceToDepth(x, blocksize=2)),
    ],
)
def test_a_shuffle_is_one_move(g, channels, move):
    steps = g.steps(g.conv(move(g, g.conv(g.image())), 3, (channels, 8)))
    assert len(steps) == EDGES + 3


def test_a_last_shuffle_is_also_the_conversion(g):
    y = g.DepthToSpace(g.conv(g.image()), blocksize=2, mode="CRD")
    assert g.steps(y) == ["Transpose", "Conv", "Transpose"]


def test_a_channels_last_model_converts_nothing(g):
    x = g.input("batch", "height", "width", 8)
    for _ in range(2):
        x = g.Relu(g.conv(x.permute(0, 3, 1, 2)).permute(0, 2, 3, 1) + x)
    assert g.steps(x) == ["Conv", "Conv"]


def test_a_convnext_block_fuses_across_its_transposes(g):
    x = g.conv(g.image())
    y = g.linear(g.conv(x, group=8).permute(0, 2, 3, 1), 8, 8).permute(0, 3, 1, 2)
    y = x + y * g.weights(8, 1, 1)
    assert g.steps(y) == ["Transpose", "Conv", "Conv", "MatMul", "Transpose"]


def test_an_activation_of_tokens_joins_their_convolution(g):
    tokens = g.Reshape(g.conv(g.image()), [0, 8, -1]).permute(0, 2, 1)
    assert g.steps(g.Gelu(tokens)) == ["Transpose", "Conv"]


def test_a_classifier_converts_only_its_input(g):
    y = g.linear(g.Flatten(g.GlobalAveragePool(g.conv(g.image()))), 4, 8)
    assert g.steps(y) == ["Transpose", "Conv", "GlobalAveragePool", "MatMul"]


def test_an_input_is_converted_once(g):
    x = g.image()
    assert g.transposes(g.conv(x) * g.conv(x) * x) == EDGES


def test_an_output_is_converted_once(g):
    x = g.conv(g.image())
    assert g.transposes(x, g.Sin(x), g.Cos(x)) == EDGES


def test_nothing_is_converted_without_need(g):
    x = g.batch_norm(g.image())
    assert g.transposes(g.Resize(x, None, DOUBLE), g.GlobalAveragePool(x)) == 0


def test_labels_need_no_conversion(g):
    y = g.ArgMax(g.Resize(g.conv(g.image()), None, DOUBLE, mode="linear"), axis=1, keepdims=0)
    assert [layer.op for layer in g.layers(y)] == ["Transpose", "Conv", "Resize", "ArgMax"]


@pytest.mark.parametrize("keepdims", [0, 1])
@pytest.mark.parametrize("axes", [[], [0], [1], [2], [-1], [0, 1], [0, 2], [1, 3], [0, 2, 3]])
def test_reductions(g, axes, keepdims):
    g.layers(g.ReduceSum(g.conv(g.image()), axes, keepdims=keepdims))


@pytest.mark.parametrize(
    "reader",
    [
        lambda g, x: g.Flatten(x),
        lambda g, x: g.Softmax(x),
        lambda g, x: x @ g.input("width", 3),
        lambda g, x: x + g.input(3, 1, 8, 1, 1),
        lambda g, x: g.Gather(x, np.int64(1), axis=1),
        lambda g, x: g.ArgMax(x, axis=2),
        lambda g, x: g.Reshape(x, [0, 2, 4, -1]).permute(0, 1, 3, 2),
        lambda g, x: g.conv(g.Reshape(x, [0, 16, 4, -1]), 3, (16, 8)),
        lambda g, x: g.conv(x.permute(0, 1, 3, 2)),
        lambda g, x: g.Conv(g.Reshape(x, [0, 8, -1]), g.weights(4, 8, 3)),
    ],
)
def test_other_readers_see_channels_first(g, reader):
    g.layers(reader(g, g.conv(g.image())))


def test_sizes_that_only_running_tells_keep_no_conversion_alive(g):
    x = g.conv(g.Resize(g.conv(g.image()), None, np.float32([1, 1, 0.7, 0.7])))
    y = g.Resize(g.MaxPool(x, kernel_shape=[2, 2]), None, None, g.Shape(x))
    ops = [layer.op for layer in g.layers(g.conv(x * y))]
    assert ops.count("Transpose") == EDGES


def test_an_input_of_undeclared_rank_is_still_convolved_channels_last(g):
    model = g.model(g.MaxPool(g.conv(g.conv(g.image())), kernel_shape=[2, 2]))
    name = model.graph.input[0].name
    model.graph.input[0].CopyFrom(helper.make_tensor_value_info(name, TensorProto.FLOAT, None))
    layers = oracle.compare(model, {name: g.normal((1, 8, 5, 5))})
    work = [layer.op for layer in layers if layer.kernel != "view"]
    assert work == ["Transpose", "Conv", "Conv", "MaxPool", "Transpose"]


def test_an_empty_batch_gives_empty_outputs(g):
    y = g.conv(shuffle(g, squeeze_and_excite(g, g.batch_norm(g.image()))))
    model = oracle.load(g.model(g.Resize(g.MaxPool(y, kernel_shape=[2, 2]), None, DOUBLE)))
    (output,) = model.run(g.feed({"batch": 0, "height": 4, "width": 5})).values()
    assert output.shape == (0, 8, 6, 8)
