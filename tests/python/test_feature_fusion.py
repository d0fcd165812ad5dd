"""What becomes of the lookups and interactions of recommenders."""

import numpy as np
import pytest
from onnx import TensorProto

import kiln
import oracle
from sketch import Sketch

ROWS = 50


def ids(g, *shape, low=-ROWS, dtype=np.int64):
    element = TensorProto.INT64 if dtype == np.int64 else TensorProto.INT32
    return g.input(*shape, make=lambda s: g.rng.integers(low, ROWS, s, dtype), element=element)


def embed(g, picks, width=16):
    return g.Gather(g.weights(ROWS, width), picks)


def test_lookups_of_any_width_are_one_step_into_the_wider_matrix():
    g = Sketch()
    parts = [g.Flatten(embed(g, ids(g, "batch", n), w)) for n, w in [(1, 16), (3, 1), (2, 21)]]
    parts += [embed(g, ids(g, "batch", dtype=np.int32), 5), g.Relu(g.input("batch", 4))]
    ops = g.ops(g.Concat(*parts, axis=1))
    assert sorted(ops) == ["Cast", "Concat", "Embeddings", "Relu"]


def test_columns_of_one_input_are_treated_together():
    g = Sketch()
    matrix = ids(g, "batch", 6, dtype=np.int32)
    columns = [g.Cast(matrix.take(i, 1), to=TensorProto.INT64) for i in range(6)]
    parts = [embed(g, g.Mod(each, np.int64(ROWS - i))) for i, each in enumerate(columns)]
    assert g.ops(g.Concat(*parts, axis=1)) == ["Cast", "Mod", "Embeddings"]


def test_dense_features_keep_their_own_constants():
    g = Sketch()
    parts = [g.Tanh(g.input("batch", 1 + i % 2) * float(i + 2)) for i in range(5)]
    assert len(g.ops(g.Concat(*parts, axis=1))) <= 3
    clipped = [g.Clip(g.input("batch", 1), 0.0, 0.1 * i) for i in range(5)]
    g.ops(g.Concat(*clipped, axis=1))


@pytest.mark.parametrize("keep", [0, 1])
def test_factorization_machine(keep):
    g = Sketch()
    x = g.Concat(*(embed(g, ids(g, "batch", 1), 12) for _ in range(5)), axis=1)
    y = g.ReduceSum(x, [1], keepdims=keep) ** 2 - g.ReduceSum(x * x, [1], keepdims=keep)
    assert g.ops(y) == ["Concat", "Embeddings", "PairProducts"]
    assert oracle.load(g.model(y)).signature.batch_dependence is None


def test_other_differences_of_sums_are_left_alone():
    g = Sketch()
    x, other = g.input("batch", 4, 4), g.input("batch", 4, 4)
    square = g.ReduceSum(x, [1], keepdims=0) ** 2
    sums = [g.ReduceSum(x * x, [2], keepdims=0), g.ReduceSum(other * other, [1], keepdims=0)]
    assert "PairProducts" not in g.ops(*(square - each for each in sums))


@pytest.mark.parametrize("spelling", ["columns", "flat rows", "tuples"])
def test_dot_products_of_pairs(spelling):
    g = Sketch()
    x = embed(g, ids(g, "batch", 6), 10)
    grams = x @ x.permute(0, 2, 1)
    first, second = np.tril_indices(6, -1)
    y = {
        "columns": lambda: g.Gather(g.Flatten(grams), first * 6 + second, axis=1),
        "flat rows": lambda: g.Gather(
            g.Flatten(grams.permute(1, 2, 0), axis=2), first * 6 + second
        ).permute(1, 0),
        "tuples": lambda: g.GatherND(grams.permute(1, 2, 0), np.stack([first, second], 1)).permute(
            1, 0
        ),
    }[spelling]()
    assert g.ops(y) == ["Embeddings", "PairDots"]


@pytest.mark.parametrize("op", ["ReduceSum", "ReduceMean"])
def test_bags(op):
    g = Sketch()
    y = g.node(op, embed(g, ids(g, "batch", 7), 20), [1], keepdims=0)
    assert g.ops(y) == ["SegmentReduce"]
    assert oracle.load(g.model(y)).signature.batch_dependence is None


def test_indicator_columns_are_counted_in_place():
    g = Sketch()
    hot = [g.OneHot(ids(g, "batch", "sequence"), [n], np.float32([0, 1])) for n in (ROWS, 20)]
    y = g.Concat(*(g.ReduceSum(each, [1], keepdims=0) for each in hot), axis=1)
    assert g.ops(y) == ["Bincount", "Bincount"]


@pytest.mark.parametrize("form", ["joined", "alone", "bag"])
def test_an_index_out_of_range_names_its_input(form):
    g = Sketch()
    fields = [ids(g, "batch", 2, dtype=np.int32) for _ in range(5)]
    parts = [embed(g, g.Add(each, np.int32(0))) for each in fields]
    outputs = {
        "joined": lambda: [g.Concat(*parts, axis=1)],
        "alone": lambda: parts,
        "bag": lambda: [g.ReduceSum(each, [1]) for each in parts],
    }[form]()
    model = oracle.load(g.model(*outputs))
    for field, bad in zip(fields, [ROWS, -ROWS - 1, 2**31 - 1, -(2**31), 99], strict=True):
        inputs = g.feed({"batch": 9})
        inputs[field.name][7, 1] = bad
        with pytest.raises(kiln.KilnError, match=f"input '{field.name}': index {bad} is out of"):
            model.run(inputs)


@pytest.mark.parametrize("dtype", [np.float16, np.int8])
def test_a_large_table_keeps_its_size(dtype):
    g = Sketch()
    table = np.tile(g.rng.integers(-99, 99, (1 << 12, 16)).astype(dtype), (1 << 6, 1))
    scales = g.normal((len(table), 1))
    rows = g.constant(table).float() * scales + 1.0
    y = g.Gather(rows, ids(g, "batch", 3))
    g.ops(y)
    assert oracle.load(g.model(y)).memory()["weight_bytes"] < 1.01 * (table.nbytes + scales.nbytes)
