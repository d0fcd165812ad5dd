"""Tokens that can reach no output are not computed, and no mask changes a result by that."""

import numpy as np
import pytest
from onnx import TensorProto

import oracle
from sketch import LOWEST, Sketch
from zoo.agreement import check_outputs

HEADS, DEPTH, LENGTH = 2, 8, 23
WIDTH = HEADS * DEPTH


def rows(*masks):
    """Each string is a row, which zeros fill up. `h` is a half."""
    digits = [[0.5 if c == "h" else int(c) for c in mask.ljust(LENGTH, "0")] for mask in masks]
    return np.array(digits, np.float32)


PADDED = rows("1" * LENGTH, "111", "1" * 9, "1")
REAL = int(PADDED.sum())
MASKS = [
    rows("1" * LENGTH),
    rows("11", "1" * 18, "1" * 22, "1" * 21, "1" * 14),  # enough rows to get filler
    rows("1111".rjust(LENGTH, "0"), "1".rjust(LENGTH, "0"), "000111"),
    rows("1001101", "0111", "1" + "0" * 21 + "1"),
    rows("", "111", ""),
    rows(""),
    rows("11h1h", "1211", "hh", "002"),
    PADDED,
]


class Encoder:
    """`masking` takes the scores, and returns them masked."""

    def __init__(self, masking, batch="batch", length="sequence", mask_batch=None, normalized=True):
        self.g = g = Sketch()
        self.input, self.mask = g.input(batch, length, WIDTH), g.input(mask_batch or batch, length)
        self.masking = masking(g, self.mask)
        self.hidden = self.norm(self.input) if normalized else self.input

    def norm(self, x):
        return self.g.LayerNormalization(x, self.g.weights(WIDTH) + 1, self.g.weights(WIDTH))

    def attend(self, x, source, rotate=lambda x: x):
        g = self.g
        q, k, v = (
            g.linear(y, WIDTH, WIDTH).reshape(0, 0, HEADS, DEPTH).permute(0, 2, 1, 3)
            for y in (x, source, source)
        )
        scores = self.masking(rotate(q) @ rotate(k).permute(0, 1, 3, 2) * DEPTH**-0.5)
        mixed = (g.Softmax(scores) @ v).permute(0, 2, 1, 3).reshape(0, 0, WIDTH)
        return g.linear(mixed, WIDTH, WIDTH)

    def encode(self, **options):
        g, x = self.g, self.hidden
        for _ in range(2):
            x = self.norm(self.attend(x, x, **options) + x)
            x = self.norm(g.linear(g.Gelu(g.linear(x, 40, WIDTH)), WIDTH, 40) + x)
        return x

    def feed(self, mask):
        feed = self.g.feed({"batch": len(mask), "masks": len(mask), "sequence": LENGTH})
        return feed | {self.mask.name: mask}

    def rows_multiplied(self, *outputs, masks=MASKS):
        """Checks each mask against ONNX Runtime. Returns each product's height for the last."""
        layers = oracle.compare(self.g.model(*outputs), *map(self.feed, masks))
        return [int(np.prod(layer.shape[:-1])) for layer in layers if layer.op == "MatMul"]


def additive(fill):
    return lambda g, mask: lambda scores: scores + (1 - g.Unsqueeze(mask, [1, 2])) * fill


def filled(fill):
    return lambda g, mask: lambda scores: g.Where(g.Unsqueeze(mask, [1, 2]).bool(), scores, fill)


def both_ways(g, mask):
    """DeBERTa's: a padded query sees no key, and so all of them."""
    allowed = (g.Unsqueeze(mask, [1, 2]) * g.Unsqueeze(mask, [1, 3])).bool()
    return lambda scores: g.Where(allowed, scores, LOWEST)


def with_bias(g, mask):
    bias = g.input(HEADS, "sequence", "sequence")
    return lambda scores: additive(LOWEST)(g, mask)(scores + bias)


def causal(g, mask):
    square = g.Expand(1.0, g.sizes(mask.size(1), mask.size(1)))
    allowed = (g.Trilu(square, upper=0) * g.Unsqueeze(mask, [1, 2])).bool()
    return lambda scores: scores + g.Where(allowed, 0, LOWEST)


MASKINGS = {
    "lowest": additive(LOWEST),
    "keras": additive(-1e9),
    "first_bert": additive(-1e4),
    "filled": filled(LOWEST),
    "infinite": filled(-np.inf),
    "both_ways": both_ways,
    "with_bias": with_bias,
    "causal": causal,
}


def mean(g, x, mask):
    """As sentence-transformers pools."""
    weights = g.Expand(g.Unsqueeze(mask, [-1]), g.Shape(x))
    total = g.Clip(g.ReduceSum(weights, [1], keepdims=0), 1e-9)
    return g.ReduceSum(x * weights, [1], keepdims=0) / total


POOLINGS = {
    "mean": mean,
    "product": lambda g, x, mask: g.Unsqueeze(mask, [1]) @ x,
    "max": lambda g, x, mask: g.ReduceMax(g.Where(g.Unsqueeze(mask, [2]).bool(), x, -9), [1]),
    "masked_fill": lambda g, x, mask: g.Where(g.Equal(g.Unsqueeze(mask, [2]), 0), 0, x),
}


@pytest.mark.parametrize("masking", MASKINGS)
def test_a_classifier_computes_only_real_tokens(masking):
    e = Encoder(MASKINGS[masking])
    heights = e.rows_multiplied(e.encode().take(0, 1))
    assert max(heights) == (len(PADDED) if masking == "causal" else REAL)


@pytest.mark.parametrize("masking", MASKINGS)
def test_so_does_mean_pooling(masking):
    e = Encoder(MASKINGS[masking])
    assert set(e.rows_multiplied(mean(e.g, e.encode(), e.mask))) == {REAL}


@pytest.mark.parametrize("pooling", POOLINGS)
def test_poolings(pooling):
    e = Encoder(additive(-1e9))
    assert max(e.rows_multiplied(POOLINGS[pooling](e.g, e.encode(), e.mask))) == REAL


def test_the_last_token_of_sequences_padded_on_the_left():
    e = Encoder(causal)
    assert max(e.rows_multiplied(e.encode().take(-1, 1), masks=[*MASKS, PADDED[:, ::-1]])) == REAL


@pytest.mark.parametrize("masking", MASKINGS)
def test_hidden_states_stay_whole_but_for_keys_and_values(masking):
    e = Encoder(MASKINGS[masking])
    heights = e.rows_multiplied(e.encode())
    assert heights.count(REAL) == (0 if masking == "both_ways" else 4)
    assert heights.count(PADDED.size) == 12 - heights.count(REAL)


@pytest.mark.parametrize("pool", [mean, lambda g, x, mask: x.take(0, 1)])
def test_hidden_states_beside_a_pooling_are_whole_when_they_are_asked_for(pool):
    e = Encoder(additive(LOWEST))
    hidden = e.encode()
    pooled = pool(e.g, hidden, e.mask)
    assert set(e.rows_multiplied(pooled, hidden)) == {PADDED.size}

    model, feed = e.g.model(pooled, hidden), e.feed(PADDED)
    got, layers = oracle.load(model).profile(feed, [pooled.name])
    check_outputs(got, {pooled.name: oracle.reference(model)(feed)[pooled.name]})
    assert {layer.shape[:2] for layer in layers if layer.op == "MatMul"} == {(1, REAL)}


def test_weights_may_widen_the_batch():
    e = Encoder(additive(LOWEST))
    weights = e.g.input("poolings", "sequence", 1, make=lambda _: PADDED[..., None])
    assert set(e.rows_multiplied(e.encode() * weights, masks=[rows("11")])) == {LENGTH}


@pytest.mark.parametrize(("start", "end", "live"), [(1, 5, 42), (-2, 2**62, 92), (20, 40, 92)])
def test_a_range_of_a_free_length(start, end, live):
    e = Encoder(additive(LOWEST))
    assert set(e.rows_multiplied(e.g.Slice(e.encode(), [start], [end], [1]))) == {live}


def test_tokens_that_are_flattened_as_in_the_first_bert():
    e = Encoder(additive(-1e4))
    g, sizes = e.g, (e.input.size(0), e.input.size(1), WIDTH)
    x = e.hidden.reshape(-1, WIDTH)
    for _ in range(2):
        tokens = x.reshape(*sizes)
        x = e.norm(e.attend(tokens, tokens).reshape(-1, WIDTH) + x)
        x = e.norm(g.linear(g.Gelu(g.linear(x, 40, WIDTH)), WIDTH, 40) + x)
    heights = e.rows_multiplied(g.Squeeze(g.Slice(x.reshape(*sizes), [0], [1], [1]), [1]))
    assert sorted(heights) == [len(PADDED)] * 4 + [REAL] * 8


def test_a_mask_with_a_batch_size_of_its_own_as_in_keras():
    e = Encoder(additive(-1e9), mask_batch="masks")
    assert max(e.rows_multiplied(e.encode().take(0, 1))) == REAL


def test_a_mean_over_all_tokens_needs_them_all():
    e = Encoder(additive(LOWEST))
    assert e.rows_multiplied(e.encode().mean(1)).count(PADDED.size) == 8


def test_pooling_by_another_mask_keeps_its_tokens():
    e = Encoder(additive(LOWEST))
    other = e.g.input("batch", "sequence", make=lambda shape: rows(*["00001"] * shape[0]))
    assert set(e.rows_multiplied(mean(e.g, e.encode(), other))) == {LENGTH + 5 + 9 + 5}


def test_a_mask_that_only_discourages_hides_nothing():
    e = Encoder(additive(-5))
    assert max(e.rows_multiplied(e.encode().take(0, 1))) == PADDED.size


def test_large_inputs_can_outweigh_a_small_fill():
    e = Encoder(additive(-1e4), normalized=False)
    y = e.attend(e.hidden * 300, e.hidden * 300)
    assert max(e.rows_multiplied(y.take(0, 1))) == PADDED.size


@pytest.mark.parametrize("large", ["scale", "weights", "bias"])
def test_large_weights_can_outweigh_a_small_fill(large):
    e = Encoder(additive(-1e4))
    g = e.g

    def weights(name, factor, *shape):
        return g.constant(g.normal(shape) * np.float32(factor if name == large else 0.3))

    x = g.LayerNormalization(e.input, weights("scale", 99, WIDTH), g.weights(WIDTH))
    q = x @ weights("weights", 3e4, WIDTH, WIDTH) + weights("bias", 3e4, WIDTH)
    q, k, v = (
        y.reshape(0, 0, HEADS, DEPTH).permute(0, 2, 1, 3)
        for y in (q, g.linear(x, WIDTH, WIDTH), g.linear(e.hidden, WIDTH, WIDTH))
    )
    y = (g.Softmax(e.masking(q @ k.permute(0, 1, 3, 2))) @ v).permute(0, 2, 1, 3)
    assert max(e.rows_multiplied(y.reshape(0, 0, WIDTH).take(0, 1))) == PADDED.size


def test_rotary_embeddings_are_packed_too():
    e = Encoder(additive(LOWEST))
    g = e.g
    cos, sin = g.input(1, 1, "sequence", DEPTH), g.input("batch", 1, 1, DEPTH)

    def rotate(x):
        low, high = g.Slice(x, [0], [4], [3]), g.Slice(x, [4], [DEPTH], [-1])
        return x * cos + g.Concat(g.Neg(high), low, axis=-1) * sin

    assert set(e.rows_multiplied(mean(g, e.encode(rotate=rotate), e.mask))) == {REAL}


def test_an_encoder_that_only_a_decoder_reads():
    e = Encoder(additive(LOWEST))
    y = e.attend(e.g.input("batch", 5, WIDTH), e.encode())
    assert set(e.rows_multiplied(y)) == {REAL, 5 * len(PADDED)}


def test_fixed_sizes_and_a_range_of_tokens():
    e = Encoder(additive(LOWEST), 1, LENGTH)
    y = e.g.Slice(e.encode(), [2], [6], [1])
    assert set(e.rows_multiplied(y, masks=[rows("0" * 9 + "1"), rows("111")])) == {6}


def test_an_index_out_of_range_is_refused_even_at_a_padded_place():
    e = Encoder(additive(LOWEST))
    ids = e.g.input("batch", "sequence", make=np.int64, element=TensorProto.INT64)
    e.hidden = e.norm(e.g.Gather(e.g.weights(3, WIDTH), ids) + e.input)
    model = oracle.load(e.g.model(e.encode().take(0, 1)))
    with pytest.raises(Exception, match="index 3"):
        model.run(e.feed(PADDED) | {ids.name: np.where(PADDED, 0, 3)})


def test_an_empty_batch():
    e = Encoder(additive(LOWEST))
    (y,) = oracle.load(e.g.model(e.encode().take(0, 1))).run(e.feed(PADDED[:0])).values()
    assert y.shape == (0, WIDTH)


def test_the_rows_of_a_batch_are_still_proven_independent():
    e = Encoder(additive(LOWEST))
    model = oracle.load(e.g.model(e.encode().take(0, 1)))
    assert "PackTokens" in [layer.op for layer in model.profile(e.feed(PADDED))[1]]
    assert model.signature.batch_dependence is None


def test_batches_with_nearly_as_many_tokens_share_a_plan():
    e = Encoder(additive(LOWEST))
    model = oracle.load(e.g.model(e.encode().take(0, 1)))
    held = set()
    for count in range(1, 9):
        model.run(e.feed(rows(*["1" * 20] * 16, "1" * count)))
        held.add(model.memory()["plan_bytes"])
    assert len(held) == 1
