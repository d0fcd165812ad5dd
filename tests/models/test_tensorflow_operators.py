"""TensorFlow's dense operators, against TensorFlow."""

import itertools

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.core.protobuf import config_pb2, meta_graph_pb2
from tensorflow.python.grappler import tf_optimizer

import kiln
from tensorflow_cases import RANDOM, check, floats, ints, load, traced, work
from zoo.agreement import check_outputs

raw = tf.raw_ops
v1 = tf.compat.v1


def each(names, *tensors):
    arguments = dict(zip("xy", tensors, strict=False))
    return [getattr(raw, name)(**arguments) for name in names.split()]


def test_unary():
    names = """Abs Asinh Atan Ceil Cos Cosh Erf Erfc Exp Expm1 Floor Inv Neg Reciprocal Rint Round
        Sigmoid Sign Sin Sinh Square Tan Tanh"""
    check(lambda x: each(names, x), floats(3, 7) * 2)
    check(lambda x: each("Acos Asin Atanh Log Log1p Rsqrt Sqrt", x), RANDOM.random((9,), "f"))
    check(lambda x: each("IsNan IsInf IsFinite", x), np.float32([0, np.nan, np.inf, -np.inf]))
    check(lambda x: each("Round Rint", x), np.float32([-2.5, -0.5, 0.5, 1.5, 2.5]))
    check(lambda x: each("Abs Neg Sign Square Round Invert", x), ints([-3, 0, 4]))


def test_erfc_keeps_the_digits_of_small_results():
    for x in (3, 6, 8):
        check(tf.math.erfc, np.float32([x]))
    assert work(check(tf.nn.gelu, floats(3, 20))) == ["Gelu"]


def test_a_slice_must_fit():
    concrete = traced(lambda x: tf.slice(x, [0, 1], [-1, 3]) + 1, [floats(2, 5)], free=2)
    model = load(concrete.graph.as_graph_def())
    assert model.signature.batch_dependence is None
    x = floats(2, 4)
    check_outputs(model.run({"x0": x}), {"Identity": x[:, 1:] + 1})
    with pytest.raises(kiln.KilnError, match="reaches past the end"):
        model.run({"x0": floats(2, 3)})


def test_activations():
    nn = tf.nn
    kinds = [nn.relu, nn.relu6, nn.elu, nn.selu, nn.softplus, nn.softsign, nn.leaky_relu, nn.silu]
    kinds += [nn.softmax, nn.log_softmax, nn.gelu, nn.l2_loss, nn.l2_normalize]
    check(lambda x: [kind(x) for kind in kinds], floats(3, 20) * 4)


def test_binary():
    names = """AddV2 Sub Mul RealDiv Maximum Minimum SquaredDifference FloorDiv FloorMod Mod Less
        LessEqual Greater GreaterEqual Equal NotEqual TruncateDiv"""
    check(lambda x, y: each(names, x, y), floats(4, 5) * 5, floats(5))
    pairs = ints(list(itertools.product([-7, -6, 0, 6, 7], [-3, -1, 2, 3]))).T
    check(lambda x, y: each(names.replace("RealDiv", "Div TruncateMod"), x, y), *pairs)
    check(lambda x, y: each("BitwiseAnd BitwiseOr BitwiseXor", x, y), *pairs)
    check(lambda x, y: each("LeftShift RightShift", x, y), ints([1, -8, 77]), ints([3, 2, 0]))
    check(lambda x, y: each("LogicalAnd LogicalOr", x, y), floats(9) > 0, floats(9) > 0)
    some_zeros = np.float32([0, 0, 1, 2.5]), np.float32([0, 3, 0, 0.5])
    check(lambda x, y: each("DivNoNan MulNoNan Xdivy Xlogy Xlog1py Pow", x, y), *some_zeros)
    check(lambda x, y: [tf.atan2(x, y), tf.add_n([x, y, x]), raw.ClipByValue(
        t=x, clip_value_min=-0.5, clip_value_max=0.25)], floats(9), floats(9))  # fmt: skip


def test_casts():
    kinds = [tf.int32, tf.int64, tf.int8, tf.bool, tf.float16, tf.float64]
    check(lambda x: [tf.cast(x, kind) for kind in kinds] + [tf.bitcast(x, tf.int32)], floats(9) * 9)


def test_fake_quantization():
    q = tf.quantization
    low, high = np.float32([-1, 0.1, -2]), np.float32([0.7, 2, -0.5])
    check(
        lambda x: [
            q.fake_quant_with_min_max_args(x),
            q.fake_quant_with_min_max_vars(x, -0.9, 1.3, 4, narrow_range=True),
            q.fake_quant_with_min_max_vars(x, 0.0, 0.0),
            q.fake_quant_with_min_max_vars_per_channel(x, low, high, 5),
        ],
        floats(30, 3),
    )


def test_selects():
    x, y = floats(3, 3), floats(3, 3)
    check(lambda c, x, y: [v1.where(c, x, y), tf.where(c, x, y)], [True, False, False], x, y)
    check(lambda x: tf.where(x > 0), x)


def test_reductions():
    kinds = [tf.reduce_sum, tf.reduce_mean, tf.reduce_max, tf.reduce_min, tf.reduce_prod]
    options = list(itertools.product([None, [], 1, [-1, 0]], [False, True]))
    check(lambda x: [kind(x, *option) for kind in kinds for option in options], floats(2, 3, 4))
    check(lambda x: [kind(x, 1) for kind in kinds], ints([[-1, -2, 8], [-1, -2, -4]]))
    check(lambda x: [tf.reduce_all(x, 1), tf.reduce_any(x, 0)], floats(5, 3) > -0.5)
    check(lambda x: [kind(x, 0) for kind in kinds[:1] + kinds[2:]], floats(0, 3))
    check(
        lambda x: [
            tf.argmax(x, 1),
            tf.argmin(x, -1, tf.int32),
            tf.cumsum(x, 1, exclusive=True, reverse=True),
            tf.math.cumprod(x, 0),
            tf.math.top_k(x, 3),
            tf.math.reduce_euclidean_norm(x, 1),
        ],
        np.round(floats(4, 9) * 2),
    )


def test_products():
    flags = list(itertools.product([False, True], repeat=2))
    check(lambda a, b: [tf.matmul(a, b, *f) for f in flags], floats(5, 5), floats(5, 5))
    check(lambda a, b: [tf.matmul(a, b, *f) for f in flags], floats(2, 1, 4, 4), floats(3, 4, 4))
    check(
        lambda a, b: [tf.einsum("bij,bkj->bki", a, b), tf.tensordot(a, b, [[2], [2]])],
        floats(2, 3, 4),
        floats(2, 5, 4),
    )


@pytest.mark.parametrize("free", [0, 3])
def test_strided_slices(free):
    s = np.s_
    keys = [
        s[1],
        s[-1],
        s[:, 1:],
        s[::-1],
        s[..., ::2],
        s[1:, None, ..., -2],
        s[None, 0, ::-2, 1:3],
    ]
    keys += [s[..., None], s[5:], s[:, -1:0:-1], s[:, -99:99], s[0, 1, 2], s[:, 3:1], s[:, 99::-3]]
    keys += [s[:, -99::-1]] if not free else []
    check(lambda x: [x[key] for key in keys], floats(3, 4, 5), free=free)
    check(
        lambda x, i: [x[i], x[:, i:], x[..., ::i], x[:, :-i]], floats(3, 4, 5), ints(2), free=free
    )


@pytest.mark.parametrize("free", [0, 3])
def test_rearranging(free):
    def all_of(x):
        pairs = [[1, 0], [2, 1], [0, 3]]
        return [
            tf.reshape(x, [-1, tf.shape(x)[2]]),
            tf.transpose(x, [2, 0, 1]),
            tf.squeeze(tf.expand_dims(x, -2), [2]),
            tf.concat([x, x + 1], -1),
            tf.stack([x, x + 1], -1),
            tf.unstack(x, 4, 1),
            tf.split(x, 2, 1),
            tf.split(x, [1, -1, 2], -1),
            tf.slice(x, [1, 0, 2], [-1, 2, tf.shape(x)[2] - 3]),
            tf.tile(x, [1, 2, 1]),
            tf.broadcast_to(x[:1], [2, 3, 4, 5]),
            [tf.pad(x, pairs, mode) for mode in ["CONSTANT", "REFLECT", "SYMMETRIC"]],
            tf.pad(x, pairs, constant_values=7),
            tf.reverse(x, [0, -1]),
            tf.reverse_sequence(x, [1, 5, 3], 2, 0),
            tf.roll(x, [1, -7], [0, 2]),
            [tf.linalg.band_part(x, *band) for band in [(-1, 0), (1, 2)]],
            [tf.size(x), tf.rank(x), tf.shape_n([x, x[0]], tf.int64)],
            [
                tf.zeros_like(x),
                tf.ones_like(x),
                tf.fill(tf.shape(x), 3),
                tf.range(2, tf.size(x), 7),
            ],
            [tf.linalg.diag(x), tf.eye(tf.shape(x)[1])],
            tf.broadcast_dynamic_shape(tf.shape(x), [2, 1, 1, 1]),
        ]

    check(all_of, floats(3, 4, 5), free=free)


def test_gathers():
    def all_of(x, i):
        return [
            [tf.gather(x, i, axis=axis) for axis in (0, 1, -1)],
            [tf.gather(x, i, axis=axis, batch_dims=1) for axis in (1, 2)],
            tf.gather_nd(x, i),
            tf.scatter_nd(i, x[:, 0], tf.shape(x)),
            tf.tensor_scatter_nd_update(x, i[:2], x[:2, 0]),
            tf.tensor_scatter_nd_sub(x, i, x[:, 0]),
            tf.tensor_scatter_nd_max(x, i, x[:, 0]),
            tf.one_hot(i - 1, 3),
            tf.one_hot(i * 2, 3, 5, -5, axis=0),
            tf.math.invert_permutation(tf.argsort(x[0, 0])),
            raw.ListDiff(x=tf.range(5), y=i[0]),
        ]

    check(all_of, floats(3, 4, 5), ints([[2, 0], [1, 1], [2, 0]]))


@pytest.mark.parametrize(
    "pick", [tf.gather, tf.gather_nd, lambda x, i: tf.tensor_scatter_nd_add(x, i, [1.0])]
)
def test_negative_indices_are_refused(pick):
    inputs = {"x0": floats(3), "x1": ints([[-1]])}
    model = load(traced(pick, inputs.values(), 0).graph.as_graph_def())
    with pytest.raises(
        kiln.KilnError, match="index -1 is out of range for axis 0; expected 0 to 2"
    ):
        model.run(inputs)


@pytest.mark.parametrize("free", [1, 3])
@pytest.mark.parametrize("padding", ["SAME", "VALID"])
def test_windows(padding, free):
    w, deep, grouped = floats(3, 2, 4, 6), floats(3, 3, 4, 2), floats(3, 3, 2, 6)

    def all_of(x):
        nn = tf.nn
        return [
            [nn.conv2d(x, w, stride, padding) for stride in (1, 2, [3, 1])],
            nn.conv2d(x, w, 1, padding, dilations=[2, 3]),
            nn.conv2d(x, w, 2, [[0, 0], [1, 2], [0, 3], [0, 0]]),
            nn.conv2d(x, grouped, 1, padding),
            nn.atrous_conv2d(x, w, 2, padding),
            [nn.depthwise_conv2d(x, deep, [1, s, s, 1], padding) for s in (1, 2)],
            nn.depthwise_conv2d(x, deep, [1] * 4, padding, dilations=[2, 2]),
            [nn.conv1d(x[:, 0], w[0], s, padding) for s in (1, 2)],
            nn.convolution(x[:, 0], w[0], padding=padding, dilations=3),
            nn.conv3d(x[..., None], floats(2, 3, 2, 1, 3), [1, 2, 1, 2, 1], padding),
            [pool(x, [3, 2], s, padding) for pool in (nn.max_pool, nn.avg_pool) for s in (1, 2, 4)],
            [pool(x[..., None], 2, 2, padding) for pool in (nn.max_pool3d, nn.avg_pool3d)],
            tf.image.extract_patches(x, [1, 3, 2, 1], [1, 2, 3, 1], [1, 1, 2, 1], padding),
            tf.image.extract_patches(x[:, 1:], [1, 2, 2, 1], [1, 2, 2, 1], [1] * 4, padding),
            raw.MaxPoolV2(input=x, ksize=[1, 2, 2, 1], strides=[1, 3, 3, 1], padding=padding),
        ]

    check(all_of, floats(2, 9, 10, 4), free=free)


@pytest.mark.parametrize("free", [1, 3])
@pytest.mark.parametrize("padding", ["SAME", "VALID"])
def test_transposed_convolutions(padding, free):
    def one(x, kernel, stride, extra):
        first = kernel if padding == "VALID" else 1
        sizes = [(tf.shape(x)[axis] - 1) * stride + first + extra for axis in (1, 2)]
        shape = [tf.shape(x)[0], *sizes, 2]
        return tf.nn.conv2d_transpose(x, floats(kernel, kernel, 2, 3), shape, stride, padding)

    cases = [(3, 1, 0), (3, 2, 0), (3, 2, 1), (2, 2, 1), (4, 2, 1), (1, 3, 2), (2, 3, 1)]
    check(lambda x: [one(x, *case) for case in cases], floats(2, 4, 5, 3), free=free)


@pytest.mark.parametrize("free", [1, 3])
def test_resizes(free):
    kinds = [raw.ResizeNearestNeighbor, raw.ResizeBilinear, raw.ResizeBicubic]
    sizes = [(12, 28), (6, 14), (4, 9), (1, 1), (15, 49), (10, 3)]
    modes = [{}, {"align_corners": True}, {"half_pixel_centers": True}]
    x = floats(2, 6, 14, 3)
    cases = list(itertools.product(kinds, sizes, modes))
    check(lambda x: [kind(images=x, size=s, **mode) for kind, s, mode in cases], x, free=free)
    check(lambda x: tf.image.resize(x, (9, 9)), (x * 50 + 128).clip(0, 255).astype(np.uint8))
    smooth = list(itertools.product([(4, 5), (9, 20)], ["bilinear", "bicubic"]))
    check(lambda x: [tf.image.resize(x, *case, antialias=True) for case in smooth], x, free=free)


def test_images():
    scale, offset, mean, variance = floats(4), floats(4), floats(4), RANDOM.random(4, "f")
    blocks, pairs = [2, 3], [[1, 1], [0, 1]]
    check(
        lambda x: [
            v1.nn.fused_batch_norm(x, scale, offset, mean, variance, is_training=False)[0],
            v1.nn.fused_batch_norm(x, scale, offset, is_training=True)[0],
            tf.nn.batch_normalization(x, mean, variance, offset, scale, 1e-3),
            tf.nn.local_response_normalization(x, 1, 2.0, 0.3, 0.75),
            tf.nn.bias_add(x[:, :4], offset, "NCHW"),
            tf.nn.depth_to_space(x, 2),
            tf.nn.space_to_depth(x, 2),
            spread := tf.space_to_batch(x, blocks, pairs),
            tf.batch_to_space(spread, blocks, [[0, 1], [2, 0]]),
        ],
        floats(2, 6, 8, 4),
    )


def test_suppression():
    corners = RANDOM.random((40, 2), "f")
    check(
        lambda boxes, scores: [
            tf.image.non_max_suppression(boxes, scores, 30, 0.3, 0.2),
            raw.NonMaxSuppressionV4(
                boxes=boxes,
                scores=scores,
                max_output_size=30,
                iou_threshold=0.1,
                score_threshold=0.5,
                pad_to_max_output_size=True,
            ),
        ],
        np.concatenate([corners, corners + 0.3], 1),
        RANDOM.random(40, "f"),
    )


def test_nodes_that_grappler_fuses():
    statistics = floats(6), floats(6), floats(6), RANDOM.random(6, "f")

    def all_of(x):
        def conv():
            return tf.nn.conv2d(x, floats(3, 3, 4, 6), 1, "SAME")

        def dense():
            return tf.nn.bias_add(tf.matmul(x[:, 0, 0], floats(4, 6)), floats(6))

        kinds = [tf.nn.relu, tf.nn.relu6, tf.nn.elu, tf.nn.leaky_relu, tf.tanh]
        depthwise = tf.nn.depthwise_conv2d(x, floats(3, 3, 4, 1), [1] * 4, "SAME")
        return [
            [kind(tf.nn.bias_add(conv(), floats(6))) for kind in kinds],
            [kind(dense()) for kind in kinds],
            tf.nn.relu(v1.nn.fused_batch_norm(conv(), *statistics, is_training=False)[0]),
            tf.nn.relu(tf.nn.bias_add(depthwise, floats(4))),
        ]

    x = floats(2, 5, 5, 4)
    function = traced(all_of, [x], 1)
    names = [tensor.name for tensor in function.outputs]
    meta = meta_graph_pb2.MetaGraphDef(graph_def=function.graph.as_graph_def())
    meta.collection_def["train_op"].node_list.value.extend(names)
    for node in meta.graph_def.node:
        node.device = "/device:CPU:0"
    config = config_pb2.ConfigProto()
    config.graph_options.rewrite_options.optimizers.append("remap")
    graph = tf_optimizer.OptimizeGraph(config, meta)
    assert {"_FusedConv2D", "_FusedMatMul"} <= {node.op for node in graph.node}
    want = dict(zip(names, map(np.asarray, function(tf.constant(x))), strict=True))
    check_outputs(load(graph, outputs=names).run({"x0": x}), want)


# ---- Fusions ----


def test_channels_last_costs_nothing():
    def block(x):
        nn = tf.nn
        y = nn.conv2d(tf.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]]), floats(3, 3, 8, 8), 1, "VALID")
        y = nn.relu(nn.batch_normalization(y, floats(8), RANDOM.random(8, "f"), 0.5, 2, 1e-3))
        y = nn.max_pool(tf.pad(y, [[0, 0], [1, 1], [1, 1], [0, 0]]), 3, 1, "VALID")
        y = nn.relu6(nn.bias_add(nn.atrous_conv2d(y, floats(3, 3, 8, 8), 2, "SAME"), floats(8)) + y)
        return tf.reduce_mean(y, [1, 2])

    assert work(check(block, floats(2, 9, 9, 8))) == [
        "Conv",
        "MaxPool",
        "Conv",
        "GlobalAveragePool",
    ]


def test_one_dimensional_convolutions_fuse():
    def block(x):
        for _ in range(2):
            x = tf.nn.relu(tf.nn.conv1d(x, floats(3, 8, 8), 1, "SAME") + floats(8))
        return x

    assert work(check(block, floats(2, 9, 8), free=2)) == ["Conv", "Conv"]


def _slim_norm(x, scale, offset):
    return tf.nn.batch_normalization(x, *tf.nn.moments(x, [2], keepdims=True), offset, scale, 1e-3)


def _negated_norm(x, scale, offset):
    mean, variance = tf.nn.moments(x, [2], keepdims=True)
    factor = tf.math.rsqrt(variance + 1e-3) * scale
    return x * factor + (-mean * factor + offset)


def _norm_as_batch(x, scale, offset):
    count = tf.shape(x)[0] * tf.shape(x)[1]
    rows = tf.reshape(x, [1, count, x.shape[2], 1])
    y = v1.nn.fused_batch_norm(rows, tf.ones([count]), tf.zeros([count]), data_format="NCHW")[0]
    return tf.reshape(y, tf.shape(x)) * scale + offset


@pytest.mark.parametrize("norm", [_slim_norm, _negated_norm, _norm_as_batch])
def test_layer_norms_fuse(norm):
    layers = check(lambda x: norm(x, floats(16), floats(16)), floats(2, 3, 16) + 3, free=2)
    assert work(layers) == ["LayerNormalization"]
