"""What folds into a convolution, and what must not."""

import numpy as np
import pytest

from images import ImageSketch


@pytest.fixture
def g():
    return ImageSketch()


def per_channel(g):
    return 1 + g.rng.random((8, 1, 1), np.float32)


@pytest.mark.parametrize("options", [{}, {"bias": False}, {"group": 2}, {"group": 8}])
def test_a_chain_folds_into_the_weights(g, options):
    y = g.batch_norm(g.conv(g.image(), **options)) * per_channel(g) + per_channel(g)
    assert g.work(g.Relu((y - per_channel(g)) / per_channel(g) * 0.17)) == "Conv"


@pytest.mark.parametrize("group", [1, 2])
def test_batch_norm_folds_into_a_transposed_convolution(g, group):
    y = g.ConvTranspose(g.image(6), g.weights(6, 8 // group, 2, 2), strides=[2, 2], group=group)
    assert g.work(g.batch_norm(y)) == "ConvTranspose"


def test_batch_norm_folds_into_a_projection(g):
    assert g.work(g.Relu(g.batch_norm(g.linear(g.input("batch", 5), 8, 5)))) == "MatMul"


def test_batch_norm_across_rows_stays_out_of_a_projection(g):
    assert g.work(g.batch_norm(g.linear(g.input("batch", 8, 5), 8, 5))) == "MatMul Affine"


def test_shared_weights_are_left_as_they_were(g):
    x, weights = g.image(), g.weights(8, 8, 3, 3)
    assert g.work(g.Conv(g.batch_norm(g.Conv(x, weights)), weights)) == "Conv Conv"


def test_nothing_folds_past_a_reader_an_activation_or_a_residual(g):
    x = g.image()
    y = g.conv(x)
    outputs = y, g.batch_norm(y), g.batch_norm(g.Relu(g.conv(x))), g.batch_norm(g.conv(x) + x)
    assert g.work(*outputs).count("Affine") == 3


@pytest.mark.parametrize("shape", [(8,), (8, 1), (8, 1, 1, 1), (1, 8, 1, 1, 1)])
def test_constants_on_other_axes_do_not_fold(g, shape):
    assert g.work(g.conv(g.input(1, 8, 8, 8)) * g.weights(*shape)) == "Conv Mul"


def test_infinite_constants_do_not_fold(g):
    scale = per_channel(g)
    scale[3] = np.inf
    assert g.work(g.conv(g.image()) * scale) == "Conv Mul"


def test_preprocessing_is_one_step_and_stays_out_of_the_padding(g):
    assert g.work(g.conv((g.image() / 255 - per_channel(g)) / per_channel(g))) == "Affine Conv"


@pytest.mark.parametrize("activation", ["Identity", "Relu"])
def test_pointwise_convolutions_take_a_prologue(g, activation):
    x = g.node(activation, g.batch_norm(g.image()))
    assert g.work(g.conv(x, 1), g.conv(x, 1, strides=[2, 2])) == "Conv Conv"


@pytest.mark.parametrize(
    "readers",
    [
        lambda g, x: [g.conv(g.Relu(x), 3)],
        lambda g, x: [g.conv(g.Relu(x), 1, group=2)],
        lambda g, x: [g.conv(g.Clip(x, 0, 1), 1)],
        lambda g, x: [g.conv(x, 1), x],
        lambda g, x: [g.conv(x, 1) + x],
    ],
)
def test_other_readers_take_no_prologue(g, readers):
    assert g.work(*readers(g, g.batch_norm(g.image()))) == "Affine Conv"


BORDER = [0, 0, 1, 0, 0, 0, 2, 1]
POOL = {"kernel_shape": [3, 3], "strides": [2, 2]}


@pytest.mark.parametrize(
    ("expected", "build"),
    [
        ("Conv", lambda g, x: g.conv(g.Pad(x, BORDER))),
        ("Conv", lambda g, x: g.conv(g.Pad(x, [1, 2], 0, [-1]), auto_pad="VALID")),
        ("AveragePool", lambda g, x: g.AveragePool(g.Pad(x, BORDER), **POOL)),
        ("MaxPool", lambda g, x: g.MaxPool(g.Pad(x, BORDER, -np.inf), **POOL)),
        ("Conv MaxPool", lambda g, x: g.MaxPool(g.Pad(g.Relu(g.conv(x)), BORDER), **POOL)),
        ("Pad MaxPool", lambda g, x: g.MaxPool(g.Pad(x, BORDER), **POOL)),
        ("Pad Conv", lambda g, x: g.conv(g.Pad(x, BORDER, 1))),
        ("Pad Conv", lambda g, x: g.conv(g.Pad(x, BORDER, mode="reflect"))),
        ("Pad Conv", lambda g, x: g.conv(g.Pad(x, BORDER), auto_pad="SAME_UPPER")),
        ("Pad Conv", lambda g, x: g.conv(g.Pad(x, [0, 0, -1, 0, 0, 0, 0, 1]))),
        ("Pad Conv", lambda g, x: g.conv(g.Pad(x, [0, 1, 0, 0, 0, 0, 0, 0]), channels=(9, 8))),
        ("Pad AveragePool", lambda g, x: g.AveragePool(g.Pad(x, BORDER), pads=[1] * 4, **POOL)),
        ("Pad AveragePool", lambda g, x: g.AveragePool(g.Pad(x, BORDER), ceil_mode=1, **POOL)),
    ],
)
def test_pad(g, expected, build):
    assert g.work(build(g, g.image())) == expected


@pytest.mark.parametrize(
    ("expected", "build"),
    [
        ("AveragePool Conv", lambda g, x: g.conv(x, 1)),
        ("Affine AveragePool Conv", lambda g, x: g.conv(g.Relu(g.batch_norm(x)), 1)),
        ("Conv AveragePool", lambda g, x: g.Relu(g.conv(x, 1))),
        ("Conv AveragePool", lambda g, x: g.conv(x, 1) + x),
        ("Conv AveragePool", lambda g, x: g.conv(x, 1, strides=[2, 2])),
        ("Conv AveragePool", lambda g, x: g.conv(x, 3)),
    ],
)
def test_a_pool_goes_ahead_of_a_linear_pointwise_convolution(g, expected, build):
    assert g.work(g.AveragePool(build(g, g.image()), ceil_mode=1, **POOL)) == expected


def test_a_pool_that_counts_its_padding_stays_behind_the_bias(g):
    y = g.AveragePool(g.conv(g.image(), 1), pads=[1] * 4, count_include_pad=1, **POOL)
    assert g.work(y) == "Conv AveragePool"


def multiply_adds(g, *outputs):
    sizes = ({"batch": 2, "height": 7, "width": 10}, {"batch": 1, "height": 8, "width": 12})
    return sum(layer.multiply_adds for layer in g.layers(*outputs, sizes=sizes))


@pytest.mark.parametrize("padding", [{}, {"auto_pad": "SAME_UPPER"}, {"auto_pad": "SAME_LOWER"}])
def test_pixels_that_a_stride_skips_are_not_computed(g, padding):
    x, kernel = g.image(), 4 if padding else 3
    y = g.Relu(g.conv(g.Relu(g.conv(x, kernel, **padding)), 1) + x)
    outputs = [g.conv(y, 1, strides=[2, 2]) for _ in range(2)]
    assert multiply_adds(g, *outputs) == 4 * 6 * 8 * 8 * (kernel**2 + 3)


@pytest.mark.parametrize("other", [lambda g, y: y, lambda g, y: g.conv(y, 1, strides=[2, 1])])
def test_a_stride_stays_where_another_reader_needs_more(g, other):
    y = g.Relu(g.conv(g.image()))
    assert multiply_adds(g, g.conv(y, 1, strides=[2, 2]), other(g, y)) > 8 * 12 * 8 * 8 * 9


@pytest.mark.parametrize("keepdims", [0, 1])
def test_reducing_an_image_is_a_global_pool(g, keepdims):
    x = g.image()
    mean, most = g.ReduceMean(x, [-1, 2], keepdims=keepdims), g.ReduceMax(x, [2, 3])
    assert g.steps(mean, most) == ["GlobalAveragePool", "GlobalMaxPool"]


@pytest.mark.parametrize("groups", [1, 2, 8])
def test_group_norm_is_recognised(g, groups):
    x = g.conv(g.image())
    y = g.InstanceNormalization(g.Reshape(x, [0, groups, -1]), g.weights(groups), g.weights(groups))
    y = g.Reshape(y, g.Shape(x)) * per_channel(g) + per_channel(g)
    assert g.steps(g.conv(y * g.Sigmoid(y)))[1:-1] == ["Conv", "GroupNormalization", "Conv"]


def test_a_dense_block_copies_nothing(g):
    features = [g.conv(g.image())]
    for count in range(1, 5):
        x = g.Relu(g.batch_norm(g.Concat(*features, axis=1), 8 * count))
        features.append(g.conv(g.Relu(g.batch_norm(g.conv(x, 1, (8 * count, 8))))))
    assert g.work(g.conv(g.Concat(*features, axis=1), 1, (40, 8))).split() == ["Conv"] * 10


def test_concats_on_different_axes_do_not_nest(g):
    a, b, c = g.image(), g.image(), g.image()
    g.layers(g.Concat(a, b, axis=1), g.Concat(a, b, c, axis=2), g.Concat(a, b, c, axis=-3))
