"""The operators of com.microsoft, one at a time, against ONNX Runtime."""

import ml_dtypes
import numpy as np
import pytest

import kiln
import oracle
from node_by_node import check_steps
from one_node import FREE_SIZE, Fixed, build, integers, normal, seeded, weights  # noqa: F401
from zoo.agreement import check_outputs

B, S, P, HEADS, SIZE = FREE_SIZE, 5, 4, 2, 16
WIDTH = HEADS * SIZE


def check(*arguments, **options):
    return [layer.op for layer in oracle.compare(*build(*arguments, **options))]


def run(*arguments, **options):
    model, feed = build(*arguments, **options)
    return oracle.load(model).run(feed)


# ---- Fused products, activations and normalizations ----


def test_activations():
    x = 4 * normal(B, S, WIDTH)
    assert check("Gelu", x) == ["Gelu"]
    check("BiasGelu", x, weights(WIDTH))
    check("FastGelu", x)
    check("FastGelu", x, weights(WIDTH))
    check("QuickGelu", x)
    check("QuickGelu", x, alpha=1.0)


def test_former_homes_of_standard_operators():
    check("Trilu", normal(4, 5), np.int64(1), upper=0)
    check("GatherND", normal(4, 5), np.int64([[3], [0]]))


@pytest.mark.parametrize("flags", range(16))
def test_fused_matmul(flags):
    names = ["transA", "transB", "transBatchA", "transBatchB"]
    attributes = {name: flags >> i & 1 for i, name in enumerate(names)}
    check("FusedMatMul", normal(4, 4, 4, 4), normal(4, 4, 4, 4), alpha=0.3, **attributes)


@pytest.mark.parametrize(
    ("activation", "given"),
    [
        ("Relu", {}),
        ("LeakyRelu", {"alpha": 0.2}),
        ("HardSigmoid", {"alpha": 0.3, "beta": 0.4}),
        ("Tanh", {}),
    ],
)
def test_fused_gemm_and_conv(activation, given):
    named = {f"activation_{name}": value for name, value in given.items()}
    check(
        "FusedGemm",
        normal(B, 7),
        weights(9, 7),
        weights(9),
        transB=1,
        beta=0.5,
        activation=activation,
        **named,
    )
    listed = {"activation_params": list(given.values())} if given else {}
    operands = normal(1, 4, 6, 6), weights(8, 2, 3, 3), weights(8), normal(1, 8, 6, 6)
    check("FusedConv", *operands, group=2, pads=[1] * 4, activation=activation, **listed)


def test_fused_conv_clips():
    check(
        "FusedConv",
        normal(1, 4, 6, 6),
        weights(8, 4, 1, 1),
        activation="Clip",
        activation_params=[-0.1, 0.6],
    )


def test_normalizations():
    x, gamma = normal(B, S, WIDTH), weights(WIDTH)
    check("SkipLayerNormalization", x, normal(B, S, WIDTH), gamma)
    check(
        "SkipLayerNormalization",
        x,
        normal(S, WIDTH),
        gamma,
        weights(WIDTH),
        weights(WIDTH),
        outputs=[0, 3],
        epsilon=0.1,
    )
    check(
        "SkipSimplifiedLayerNormalization",
        x,
        normal(1, S, WIDTH),
        gamma,
        weights(WIDTH),
        outputs=[0, 3],
    )
    check("SimplifiedLayerNormalization", x, gamma, domain="", epsilon=0.1)


PADDED = (np.arange(S) < np.int32([[S], [2], [1]])).astype(np.int32)


@pytest.mark.parametrize("rows", [0, 1, B])
def test_embeddings(rows):
    ids, segments = (
        integers(np.int32, B, S, low=0, high=10),
        integers(np.int32, B, S, low=0, high=1),
    )
    positions = integers(np.int32, rows, S, low=0, high=8) if rows else None
    tables, norm = (weights(11, WIDTH), weights(9, WIDTH)), (weights(WIDTH), weights(WIDTH))
    check(
        "EmbedLayerNormalization",
        ids,
        segments,
        *tables,
        weights(2, WIDTH),
        *norm,
        PADDED,
        positions,
        outputs=3,
    )
    check("EmbedLayerNormalization", ids, None, *tables, None, *norm, None, positions, outputs=2)


def test_quantized_embeddings():
    ids, segments = (
        integers(np.int32, B, S, low=0, high=10),
        integers(np.int32, B, S, low=0, high=1),
    )
    tables = [Fixed(integers(np.uint8, *rows, WIDTH)) for rows in [[11], [9], [2], [], []]]
    scales = [Fixed(np.float32(0.01 * i)) for i in range(1, 6)]
    zeros = [Fixed(integers(np.uint8)) for _ in range(5)]
    check("QEmbedLayerNormalization", ids, segments, *tables, PADDED, *scales, *zeros, outputs=2)


# ---- Attention ----


def masks(keys):
    lengths = np.int32([keys, 3, 2])
    return {
        "none": None,
        "lengths": lengths,
        "ends and starts": np.concatenate([lengths, np.int32([0, 0, 1])]),
        "offsets": np.concatenate([lengths, np.zeros(2 * B + 2, np.int32)]),
        "keys": (np.arange(keys) < lengths[:, None]).astype(np.int32),
        "pairs": integers(np.int32, B, S, keys, low=0, high=1) | np.int32(np.arange(keys) == 0),
    }


def projection(width=3 * WIDTH):
    return normal(B, S, WIDTH), Fixed(normal(WIDTH, width) / 2), weights(width)


@pytest.mark.parametrize("causal", [0, 1])
@pytest.mark.parametrize("past", [0, P])
@pytest.mark.parametrize("mask", masks(S))
def test_attention(mask, past, causal):
    mask = masks(past + S)[mask]
    if causal and mask is not None and mask.shape == (2 * B,):
        mask[B:] = 0  # a query that sees only masked keys magnifies the rounding of the fill
    cache = normal(2, B, HEADS, past, SIZE) if past else None
    ops = check(
        "Attention",
        *projection(),
        mask,
        cache,
        outputs=1 + bool(past),
        free=True,
        num_heads=HEADS,
        unidirectional=causal,
    )
    assert "Attention" in ops


def test_attention_options():
    sizes = [WIDTH, WIDTH, 8]
    check(
        "Attention",
        *projection(sum(sizes)),
        PADDED,
        None,
        normal(1, HEADS, S, S),
        num_heads=HEADS,
        qkv_hidden_sizes=sizes,
        scale=0.4,
        mask_filter_value=-2.0,
    )


def test_a_mask_for_the_longest_sequence_is_cut():
    """ONNX Runtime has this form only on GPUs."""
    operands, past = projection(), normal(2, B, HEADS, P, SIZE)
    whole = integers(np.int32, B, 1, 12, 12, low=0, high=1) | np.int32(np.arange(12) == 0)
    model, feed = build(
        "Attention", *operands, whole[:, 0, P : P + S, : P + S], past, outputs=2, num_heads=HEADS
    )
    check_outputs(
        run("Attention", *operands, whole, past, outputs=2, num_heads=HEADS),
        oracle.reference(model)(feed),
    )


@pytest.mark.parametrize("per_column", [[], [3 * WIDTH]])
def test_quantized_attention(per_column):
    x, w = integers(np.uint8, B, S, WIDTH), Fixed(integers(np.uint8, WIDTH, 3 * WIDTH))
    scales = np.float32(0.004), Fixed(np.abs(normal(*per_column)) / 100)
    zeros = np.uint8(120), Fixed(integers(np.uint8, *per_column, low=120, high=135))
    mask, past = masks(P + S)["keys"], normal(2, B, HEADS, P, SIZE)
    check(
        "QAttention",
        x,
        w,
        weights(3 * WIDTH),
        *scales,
        mask,
        *zeros,
        past,
        outputs=2,
        num_heads=HEADS,
        unidirectional=1,
    )


@pytest.mark.parametrize("causal", [0, 1])
@pytest.mark.parametrize("past", [0, P])
@pytest.mark.parametrize("mask", ["none", "lengths", "keys", "pairs"])
def test_multi_head_attention(mask, past, causal):
    x = [normal(B, S, WIDTH) for _ in range(3)]
    cache = [normal(B, HEADS, past, SIZE) if past else None for _ in range(2)]
    bias = normal(B, 1, S, past + S)
    ops = check(
        "MultiHeadAttention",
        *x,
        weights(3 * WIDTH),
        masks(past + S)[mask],
        bias,
        *cache,
        outputs=3,
        free=True,
        num_heads=HEADS,
        unidirectional=causal,
    )
    assert "Attention" in ops


@pytest.mark.parametrize("causal", [0, 1])
@pytest.mark.parametrize("queries", [1, S])
def test_cross_attention(queries, causal):
    q, options = normal(B, queries, WIDTH), {"num_heads": HEADS, "unidirectional": causal}
    check(
        "MultiHeadAttention",
        q,
        normal(B, 7, WIDTH),
        normal(B, 7, 8),
        weights(2 * WIDTH + 8),
        **options,
    )
    cached = normal(B, HEADS, 7, SIZE), normal(B, HEADS, 7, SIZE)
    check("MultiHeadAttention", q, *cached, weights(3 * WIDTH), **options)


def test_packed_inputs_of_attention():
    """ONNX Runtime has these forms only on GPUs."""
    packed = normal(B, S, HEADS, 3, SIZE)
    parts = [packed[..., i, :].reshape(B, S, WIDTH) for i in range(3)]
    model, feed = build("MultiHeadAttention", *parts, num_heads=HEADS)
    for inputs in [packed], [parts[0], packed[..., 1:, :]]:
        check_outputs(
            run("MultiHeadAttention", *inputs, num_heads=HEADS), oracle.reference(model)(feed)
        )


def tables(width):
    angles = np.arange(32)[:, None] * 0.7 ** np.arange(width // 2)
    return Fixed(np.cos(angles).astype(np.float32)), Fixed(np.sin(angles).astype(np.float32))


@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize("shape", [(B, S, WIDTH), (B, HEADS, S, SIZE)])
def test_rotary_embedding(shape, interleaved):
    x, ids = normal(*shape), integers(np.int64, B, S, low=0, high=31)
    check("RotaryEmbedding", x, np.int64([7]), *tables(SIZE), interleaved=interleaved)
    check(
        "RotaryEmbedding",
        x,
        ids,
        *tables(8),
        interleaved=interleaved,
        num_heads=HEADS,
        rotary_embedding_dim=8,
    )


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"do_rotary": 1},
        {"do_rotary": 1, "rotary_interleaved": 1, "softcap": 0.5, "scale": 0.7},
        {"local_window_size": 2},
    ],
)
@pytest.mark.parametrize(
    ("tokens", "held", "lengths"),
    [
        (S, 0, [S, S]),
        (S, 9, [S, S]),
        (S, 0, [S, 3]),
        (1, P, [P + 1, P + 1]),
        (1, 9, [6, 2]),
        (3, P, [P + 3]),
    ],
)
def test_group_query_attention(tokens, held, lengths, options, packed):
    batch = len(lengths)
    x = [normal(batch, tokens, heads * SIZE) for heads in (4, 2, 2)]
    if packed:
        x = [np.concatenate(x, axis=-1), None, None]
    past = [normal(batch, 2, held, SIZE) for _ in range(2)]
    rotary = tables(SIZE) if "do_rotary" in options else ()
    model, feed = build(
        "GroupQueryAttention",
        *x,
        *past,
        np.int32(lengths) - 1,
        np.int32(max(lengths)),
        *rotary,
        outputs=3,
        num_heads=4,
        kv_num_heads=2,
        **options,
    )
    got, wanted = oracle.load(model).run(feed), oracle.reference(model)(feed)
    for row, length in enumerate(lengths):  # what padding gives is not defined
        got["y0"][row, length:] = wanted["y0"][row, length:] = 0
    check_outputs(got, wanted)


@pytest.mark.parametrize(("tokens", "held"), [(S, 0), (1, 9)])
def test_group_query_attention_with_positions_and_bias(tokens, held):
    x = [normal(1, tokens, heads * SIZE) for heads in (4, 1, 1)]
    past = [normal(1, 1, held, SIZE) for _ in range(2)]
    positions, bias = np.int64([np.arange(tokens) + 11]), normal(1, 4, tokens, S)
    check(
        "GroupQueryAttention",
        *x,
        *past,
        np.int32([S - 1]),
        np.int32(S),
        *tables(SIZE),
        positions,
        bias,
        outputs=3,
        num_heads=4,
        kv_num_heads=1,
        do_rotary=1,
    )


@pytest.mark.parametrize(
    ("op", "options", "message"),
    [
        ("Attention", {"num_heads": 2, "do_rotary": 1}, "'do_rotary' is 1"),
        ("Attention", {}, "'num_heads' is 0"),
        ("Attention", {"num_heads": 2, "qkv_hidden_sizes": [1]}, "expected 3"),
        (
            "GroupQueryAttention",
            {"num_heads": 2, "kv_num_heads": 2, "smooth_softmax": 1},
            "smooth_softmax",
        ),
        ("FusedGemm", {"activation": "Softmax"}, "activation 'Softmax'"),
        ("Conv", {"domain": "com.microsoft.nchwc"}, "ORT_ENABLE_EXTENDED"),
    ],
)
def test_refusals(op, options, message):
    with pytest.raises(kiln.KilnError, match=message):
        run(op, *projection(), **options)


# ---- Quantized operators ----


def quantized(dtype, *shape, scale=0.02):
    return (
        integers(dtype, *shape),
        Fixed(np.float32(scale)),
        Fixed(integers(dtype, low=3, high=120)),
    )


def check_to_a_step(*arguments, **options):
    model, feed = build(*arguments, **options)
    got = oracle.load(model).run(feed)["y0"]
    check_steps(got, oracle.reference(model)(feed)["y0"])
    assert len(np.unique(got)) > 4


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_linear_operators(dtype):
    x, other = quantized(dtype, 2, 9, 7, 6), quantized(dtype, 2, 9, 7, 6, scale=0.0313)
    y = quantized(dtype, scale=0.0437)[1:]
    check_to_a_step("QLinearAdd", *x, *quantized(dtype, 9, 1, 1, scale=0.0131), *y)
    check_to_a_step("QLinearAdd", *x, *other, y[0])
    check_to_a_step("QLinearMul", *x, *other, *y)
    check_to_a_step("QLinearLeakyRelu", *x, *y, alpha=0.2)
    check_to_a_step("QLinearConcat", *y, *x, *other, axis=1)
    check_to_a_step("QLinearWhere", normal(7, 6) > 0, *x, *other, *y)
    fine = Fixed(np.float32(1 / 256)), Fixed(dtype(np.iinfo(dtype).min))
    check_to_a_step("QLinearSigmoid", *x, *fine)
    for version in 11, 13:
        check_to_a_step("QLinearSoftmax", *x, *fine, axis=2, opset=version)
    for last in 0, 1:
        check_to_a_step("QLinearGlobalAveragePool", *x, *y, channels_last=last)
        check_to_a_step(
            "QLinearAveragePool", *x, *y, kernel_shape=[3, 3], pads=[1] * 4, channels_last=last
        )
    check("DequantizeLinear", *x)
    check("QuantizeLinear", normal(9, 7), *y)


def small(dtype, *shape):
    """ONNX Runtime's products of uint8 and int8 saturate on AVX2, unless these take seven bits."""
    return Fixed(integers(dtype, *shape, low=-64 if dtype == np.int8 else 0, high=63))


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize("per_column", [[], [20]])
def test_quantized_products(dtype, per_column):
    a, a_scale, a_zero = quantized(np.uint8, B, 37)
    b, b_scale, b_zero = (
        small(dtype, 37, 20),
        Fixed(np.abs(normal(*per_column)) / 50 + np.float32(0.005)),
        small(dtype, *per_column),
    )
    check("MatMulIntegerToFloat", a, b, a_scale, b_scale, a_zero, b_zero, weights(20))
    check("DynamicQuantizeMatMul", normal(B, S, 37), b, b_scale, b_zero, weights(20))
    bias = Fixed(integers(np.int32, 20, low=-999, high=999))
    check("QGemm", a.T, a_scale, a_zero, b, b_scale, b_zero, bias, transA=1, alpha=0.7)
    y = Fixed(np.float32(0.31)), Fixed(np.uint8(127))
    check_to_a_step(
        "QGemm", a, a_scale, a_zero, Fixed(b.array.T), b_scale, b_zero, bias, *y, transB=1
    )
    x, w = quantized(np.uint8, 2, 6, 7, 4), small(dtype, 20, 4, 3, 3)
    check_to_a_step("QLinearConv", *x, w, b_scale, small(dtype), *y, bias, channels_last=1)


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("depth", [64, 72])
@pytest.mark.parametrize("zeros", ["none", "packed"])
def test_matmul_of_a_few_bits(bits, depth, zeros):
    blocks = -(-depth // 32)
    b, scales = Fixed(integers(np.uint8, 10, blocks, 4 * bits)), weights(10 * blocks)
    zeros = Fixed(integers(np.uint8, 10, -(-blocks * bits // 8))) if zeros == "packed" else None
    ops = check(
        "MatMulNBits",
        normal(B, S, depth),
        b,
        scales,
        zeros,
        None,
        weights(10),
        K=depth,
        N=10,
        bits=bits,
        block_size=32,
    )
    assert ops == ["MatMul"]


def test_matmul_with_fractional_zero_points_or_groups():
    a, b, scales = normal(S, 64), Fixed(integers(np.uint8, 10, 2, 16)), weights(10, 2)
    sizes = {"K": 64, "N": 10, "block_size": 32}
    check("MatMulNBits", a, b, scales, weights(10, 2), **sizes)
    groups = Fixed(integers(np.int32, 64, low=0, high=1))
    check("MatMulNBits", a, b, scales, None, groups, **sizes)


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4, np.uint8])
@pytest.mark.parametrize("symmetric", [False, True])
def test_gather_of_blocks(dtype, symmetric):
    per_byte = 2 if dtype == np.uint8 else 1
    zeros = None if symmetric else Fixed(integers(dtype, 11, 4 // per_byte))
    ids = integers(np.int64, B, S, low=-11, high=10)
    check(
        "GatherBlockQuantized",
        Fixed(integers(dtype, 11, 64 // per_byte)),
        ids,
        weights(11, 4),
        zeros,
        block_size=16,
    )
