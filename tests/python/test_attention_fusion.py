"""Attention becomes one layer with no copy around it, however a framework has written it."""

import numpy as np
import pytest
from onnx import TensorProto

import oracle
from sketch import LOWEST, Sketch

HEADS, DEPTH = 3, 8
WIDTH = HEADS * DEPTH
SCALE = DEPTH**-0.5
PACKING = {"LiveTokens", "PackTokens"}  # test_padding.py covers these


def tokens(g):
    return g.input("batch", "sequence", WIDTH, make=lambda shape: 2 * g.normal(shape))


def project(g, x, columns=WIDTH):
    return g.linear(x, columns, WIDTH)


def split_heads(x):
    return x.reshape(x.size(0), x.size(1), -1, DEPTH).permute(0, 2, 1, 3)


def join_heads(x):
    return x.permute(0, 2, 1, 3).reshape(x.size(0), -1, WIDTH)


def separate(g, x):
    return [split_heads(project(g, x)) for _ in range(3)]


def attend(g, q, k, v, mask=lambda scores: scores):
    return g.Softmax(mask(q @ k.permute(0, 1, 3, 2) / DEPTH**0.5)) @ v


def sdpa(g, q, k, v, mask):
    """What scaled_dot_product_attention exports as."""
    root = g.Sqrt(1 / g.Sqrt(q.size(3).float()))
    flat = k.reshape(-1, k.size(2), k.size(3)).permute(0, 2, 1)
    transposed = flat.reshape(k.size(0), k.size(1), k.size(3), k.size(2))
    weights = g.Softmax((q * root) @ (transposed * root) + mask)
    return g.Where(g.IsNaN(weights), 0, weights) @ v


def keys_mask(g):
    return g.Unsqueeze(g.padding(), [1, 2])


def expect_fused(g, y, masking=(), products=4):
    """Only `masking` may run beside the products and the attention."""
    layers = [layer for layer in g.layers(project(g, y)) if layer.op not in PACKING]
    assert sorted(layer.op for layer in layers) == sorted(
        ["Attention", *["MatMul"] * products, *masking]
    )
    return layers


def test_eager_with_an_additive_mask():
    g = Sketch()
    mask = (1 - keys_mask(g).float()) * LOWEST
    y = attend(g, *separate(g, tokens(g)), lambda scores: scores + mask)
    layers = expect_fused(g, join_heads(y), ["Cast", "Sub", "Mul"])
    (fused,) = [layer for layer in layers if layer.op == "Attention"]
    assert {"MatMul", "Softmax", "Add"} <= {source.split("_")[0] for source in fused.sources}


@pytest.mark.parametrize("fill", [-np.inf, LOWEST])
def test_sdpa_keeps_the_mask_small_and_the_meaning_of_masked_rows(fill):
    g = Sketch()
    x = tokens(g)
    allowed = keys_mask(g).expand(x.size(0), 1, x.size(1), x.size(1)).bool()
    y = sdpa(g, *separate(g, x), g.Where(allowed, 0, fill))
    layers = expect_fused(g, join_heads(y), ["Cast", "Where"])
    assert [layer.shape for layer in layers if layer.op == "Where"] == [(2, 1, 1, 19)]


@pytest.mark.parametrize("lookup", ["Gather", "GatherND"])
def test_a_mask_built_by_indexing_comes_to_a_reshape(lookup):
    g = Sketch()
    x, padding = tokens(g), g.padding().bool()
    items, positions = (g.Range(np.int64(0), g.Shape(x).take(i, 0), np.int64(1)) for i in (0, 1))
    items, keys = items.reshape(-1, 1, 1, 1), positions.reshape(1, 1, 1, -1)
    if lookup == "Gather":
        allowed = g.Gather(padding.reshape(-1), keys + items * x.size(1))
    else:
        both = g.Shape(g.Max(items, keys))
        parts = [g.Unsqueeze(g.Expand(index, both), [-1]) for index in (items, keys)]
        allowed = g.GatherND(padding, g.Concat(*parts, axis=-1))
    allowed = g.And(g.GreaterOrEqual(positions.reshape(1, 1, -1, 1), np.int64(0)), allowed)
    y = sdpa(g, *separate(g, x), g.Where(allowed, 0, LOWEST))
    expect_fused(g, join_heads(y), ["Cast", "Where"])


@pytest.mark.parametrize("fill", [-np.inf, LOWEST, -1e9])
@pytest.mark.parametrize("negated", [False, True])
def test_masked_fill(fill, negated):
    g = Sketch()
    allowed = keys_mask(g).bool()

    def mask(scores):
        if negated:
            return g.Where(g.Expand(g.Not(allowed), g.Shape(scores)), fill, scores)
        return g.Where(allowed, scores, fill)

    expect_fused(g, join_heads(attend(g, *separate(g, tokens(g)), mask)), ["Cast", "Where"])


@pytest.mark.parametrize("hidden", [np.nan, np.inf])
def test_masked_fill_hides_a_key_that_is_not_finite(hidden):
    g = Sketch()
    q, k, v = separate(g, tokens(g))
    allowed = g.padding().bool()
    k = g.Where(g.Unsqueeze(allowed, [1, 3]), k, hidden)
    y = attend(g, q, k, v, lambda scores: g.Where(g.Unsqueeze(allowed, [1, 2]), scores, LOWEST))
    assert "Attention" in g.ops(join_heads(y))


def test_bias_and_masks_are_joined_once_for_all_layers():
    g = Sketch()
    x, allowed = tokens(g), keys_mask(g).bool()
    bias = g.input(HEADS, "sequence", "sequence")
    for _ in range(2):
        x = attend(g, *separate(g, x), lambda s: g.Where(allowed, (s + bias) * 1.5, LOWEST))
        x = join_heads(x)
    ops = g.ops(x)
    assert sorted(set(ops) - PACKING) == ["Attention", "Cast", "MatMul", "Mul", "Where"]
    assert [ops.count(op) for op in ("Attention", "Mul", "Where")] == [2, 1, 1]


@pytest.mark.parametrize("unpack", ["Gather", "Split", "Slice"])
def test_packed_projections_are_cut_by_columns(unpack):
    g = Sketch()
    x = tokens(g)
    packed = project(g, x, 3 * WIDTH).reshape(0, 0, 3, HEADS, DEPTH).permute(2, 0, 3, 1, 4)
    if unpack == "Gather":
        q, k, v = (packed.take(i, 0) for i in (0, 1, -1))
    elif unpack == "Split":
        q, k, v = (g.Squeeze(part, [0]) for part in g.Split(packed, [1, 1, 1], outputs=3))
    else:
        q, k, v = (g.Squeeze(g.Slice(packed, [i], [i + 1], [0]), [0]) for i in range(3))
    expect_fused(g, join_heads(g.Softmax((q * SCALE) @ k.permute(0, 1, 3, 2)) @ v), products=2)


def test_projections_packed_within_each_head_are_right():
    g = Sketch()
    packed = project(g, tokens(g), 3 * WIDTH).reshape(0, 0, HEADS, 3, DEPTH).permute(3, 0, 2, 1, 4)
    assert "Attention" in g.ops(attend(g, *(packed.take(i, 0) for i in range(3))))


def multihead_attention(g, x):
    """PyTorch's module, whose input and output have the sequence first."""
    length, batch = x.size(0), x.size(1)
    packed = project(g, x, 3 * WIDTH).reshape(0, 0, 3, WIDTH)
    packed = g.Squeeze(g.Unsqueeze(packed, [0]).permute(3, 1, 2, 0, 4), [3])
    q, k, v = (packed.take(i, 0).reshape(length, -1, DEPTH).permute(1, 0, 2) for i in range(3))
    y = g.Softmax((q * SCALE) @ k.permute(0, 2, 1)) @ v
    y = y.reshape(batch, HEADS, length, DEPTH).permute(2, 0, 1, 3)
    y = g.Gemm(y.reshape(-1, WIDTH), g.weights(WIDTH, WIDTH), transB=1)
    return y.reshape(length, batch, WIDTH)


def test_multihead_attention_with_the_batch_first():
    g = Sketch()
    x = tokens(g)
    expect_fused(g, multihead_attention(g, x.permute(1, 0, 2)).permute(1, 0, 2) + x, products=3)


def test_layers_that_keep_the_sequence_first():
    g = Sketch()
    x = tokens(g).permute(1, 0, 2)
    for _ in range(2):
        x = x + multihead_attention(g, g.LayerNormalization(x, g.weights(WIDTH)))
        x = x + project(g, g.Gelu(project(g, x)))
    assert set(g.ops(x.permute(1, 0, 2))) == {"LayerNormalization", "MatMul", "Attention"}


def test_heads_folded_into_the_batch():
    g = Sketch()
    x, mask = tokens(g), g.input("batch", 1, 1, "sequence")
    length = x.size(1)
    q, k, v = (
        split_heads(project(g, x) * scale).reshape(-1, length, DEPTH) for scale in (SCALE, 1, 1)
    )
    scores = (q @ k.permute(0, 2, 1)).reshape(-1, HEADS, length, length) + mask
    y = g.Softmax(scores.reshape(-1, length, length)) @ v
    expect_fused(g, join_heads(y.reshape(-1, HEADS, length, DEPTH)))


def test_shifted_windows():
    g = Sketch()
    windows = g.input("batch", 4, 9, WIDTH).reshape(-1, 9, WIDTH)

    def mask(scores):
        grouped = (scores + g.weights(1, HEADS, 9, 9)).reshape(-1, 4, HEADS, 9, 9)
        shifts = g.rng.choice(np.float32([0, -100]), (1, 4, 1, 9, 9))
        return (grouped + shifts).reshape(-1, HEADS, 9, 9)

    expect_fused(g, join_heads(attend(g, *separate(g, windows), mask)))


@pytest.mark.parametrize(
    "shapes",
    [
        [("batch", 1, 1, 1, 5)],
        [(4, 1, 5, 5)],
        [(4, 1, 5, 5), ("batch", 1, HEADS, 1, 5)],
        [(HEADS, 1, 1), (5,)],
    ],
)
def test_masks_over_several_leading_axes(shapes):
    g = Sketch()
    q, k, v = (g.input("batch", 4, HEADS, 5, DEPTH) for _ in range(3))
    scores = q @ k.permute(0, 1, 2, 4, 3)
    for shape in shapes:
        scores = g.input(*shape) + scores
    assert "Attention" in g.ops(g.Softmax(scores) @ v)


def test_a_scale_that_others_read_stays():
    g = Sketch()
    x = tokens(g)
    q, (k, v, _) = split_heads(g.Tanh(x) * 3) * 0.3, separate(g, x)
    assert "Attention" in g.ops(attend(g, q, k, v), q)


def test_rotary_embeddings_need_no_transposes():
    g = Sketch()
    q, k, v = separate(g, tokens(g))
    cos, sin = g.input(1, 1, "sequence", DEPTH), g.input("sequence", DEPTH)

    def rotate(x):
        low, high = g.Slice(x, [0], [4], [3]), g.Slice(x, [4], [DEPTH], [-1])
        return x * cos + g.Concat(g.Neg(high), low, axis=-1) * sin

    ops = g.ops(join_heads(attend(g, rotate(q), rotate(k), v)))
    assert "Attention" in ops
    assert "Transpose" not in ops


def test_cosine_attention_with_a_scale_for_each_head():
    g = Sketch()
    q, k, v = separate(g, tokens(g))
    q, k = (x / g.Clip(g.ReduceL2(x, [-1]), 1e-12) for x in (q, k))
    y = g.Softmax(q @ k.permute(0, 1, 3, 2) * (g.weights(HEADS, 1, 1) * 10)) @ v
    expect_fused(g, join_heads(y), ["LpNormalization", "LpNormalization", "Mul"])


def test_cross_attention_with_shared_keys_and_wider_values():
    g = Sketch()
    q = g.input("batch", HEADS, "sequence", DEPTH)
    k, v = g.input("batch", 1, 5, DEPTH), g.input(1, HEADS, 5, 11)
    assert "Attention" in g.ops(attend(g, q, k, v))


@pytest.mark.parametrize("repeats", [1, 2])
def test_a_cache_is_read_where_it_lies(repeats):
    g = Sketch()
    q = split_heads(g.input("batch", "sequence", repeats * WIDTH))
    new = (g.input("batch", HEADS, "sequence", DEPTH) for _ in range(2))
    caches = [g.Concat(g.input("batch", HEADS, "past", DEPTH), x, axis=2) for x in new]
    batch, total = q.size(0), caches[0].size(2)
    k, v = (
        g.Unsqueeze(x, [2]).expand(1, 1, repeats, 1, 1).reshape(batch, -1, total, DEPTH)
        for x in caches
    )
    y = attend(g, q, k, v).permute(0, 2, 1, 3)
    cases = [(1, 1, 0), (3, 1, 40), (2, 19, 5)]
    sizes = [dict(zip(["batch", "sequence", "past"], case, strict=True)) for case in cases]
    assert g.ops(y, *caches, sizes=sizes) == ["Concat", "Concat", "Attention"]


def test_plain_matrices():
    g = Sketch()
    q, k, v = (g.input("sequence", DEPTH) for _ in range(3))
    assert g.ops(g.Softmax(q @ k.permute(1, 0)) @ v) == ["Attention"]


def test_a_mask_may_widen_the_batch():
    g = Sketch()
    x, mask = tokens(g), g.input("masks", 1, 1, "sequence")
    y = attend(g, *separate(g, x), lambda scores: scores + mask)
    sizes = [{"batch": b, "masks": m, "sequence": 5} for b, m in [(1, 3), (3, 1), (2, 2)]]
    assert "Attention" in g.ops(y, sizes=sizes)


def test_an_empty_batch():
    g = Sketch()
    y = join_heads(sdpa(g, *separate(g, tokens(g)), keys_mask(g).float()))
    (result,) = oracle.load(g.model(y)).run(g.feed({"batch": 0, "sequence": 4})).values()
    assert result.shape == (0, 4, WIDTH)


def test_what_is_not_attention_stays():
    g = Sketch()
    q, k, v = separate(g, tokens(g))
    allowed = keys_mask(g).bool()
    scores = q @ k.permute(0, 1, 3, 2)
    weights = g.Softmax(scores)
    for outputs in [
        (weights @ v, weights),
        (weights @ v, scores),
        (g.Softmax(scores, axis=2) @ v,),
        (g.Softmax(g.Where(allowed, scores, -3)) @ v,),
        (g.Where(g.IsNaN(weights), 1, weights) @ v,),
    ]:
        assert "Attention" not in g.ops(*outputs)


def encoder_layer(g, x, mask):
    y = join_heads(attend(g, *separate(g, x), lambda scores: scores + mask))
    x = g.LayerNormalization(project(g, y) + x, g.weights(WIDTH), g.weights(WIDTH))
    x = g.linear(g.Gelu(project(g, x, 40)), WIDTH, 40) + x
    return g.LayerNormalization(x, g.weights(WIDTH))


@pytest.mark.parametrize("token", [0, -1])
@pytest.mark.parametrize("mask_rows", [1, "sequence"])
def test_only_the_token_that_is_read_is_computed(token, mask_rows):
    g = Sketch()
    hidden = encoder_layer(g, tokens(g), g.input("batch", 1, mask_rows, "sequence"))
    layers = g.layers(hidden.take(token, 1))
    full = [layer.op for layer in layers if np.prod(layer.shape[:-1]) >= 2 * 19]
    assert [op for op in full if op not in PACKING] == ["MatMul", "MatMul"]


def test_all_tokens_are_computed_if_they_are_an_output():
    g = Sketch()
    hidden = encoder_layer(g, tokens(g), g.input("batch", 1, 1, "sequence"))
    assert g.ops(hidden.take(0, 1), hidden).count("Gather") == 1


def test_a_row_is_not_taken_ahead_of_what_mixes_rows():
    g = Sketch()
    x = g.input("batch", 6, 8)
    assert g.ops(g.LayerNormalization(x, g.weights(6, 8), axis=1).take(2, 1))[-1] == "Gather"
    assert g.ops(g.Softmax(x, axis=1).take(2, 1))[-1] == "Gather"
    mixed = g.Cast(x + g.weights(6, 8), to=TensorProto.DOUBLE)
    assert g.ops(mixed.take(2, 1))[0] == "Gather"
