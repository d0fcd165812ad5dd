"""What is known at load is computed then, and what changes nothing does not run."""

import numpy as np
import pytest
from onnx import TensorProto, numpy_helper

import kiln
import oracle
from sketch import Sketch


def test_constants_are_computed_at_load():
    g = Sketch()
    table = g.Exp(g.weights(4, 6) @ g.weights(6, 8)).permute(1, 0)
    first, second = g.Split(table, axis=1, num_outputs=2, outputs=2)
    assert g.ops(g.Max(g.input("batch", 8, 2), first - second)) == ["Max"]


def test_large_constants_are_computed_at_load():
    g = Sketch()
    table = g.linear(g.weights(300, 200), 170, 200).permute(1, 0)
    image = g.Conv(g.weights(1, 16, 40, 40), g.weights(17, 16, 3, 3)).reshape(1, -1)
    y = g.Max(g.input(170, 300), g.Softmax(table), g.Slice(image, [0], [300], [1]))
    assert set(g.ops(y, sizes=[{}])) == {"Max"}


def test_slices_of_different_axes_are_one():
    g = Sketch()
    rows = g.Slice(g.input("batch", 9, 8, 3), [1], [99], [1], [2])
    assert g.ops(g.Slice(rows, [-2], [0], [-2], [-3])) == ["Slice"]
    assert g.ops(g.Slice(rows, [1], [3], [-3])) == ["Slice", "Slice"]


def test_shape_chains_vanish_and_do_not_count_as_readers():
    g = Sketch()
    product = g.input("batch", "sequence", 8) @ g.weights(8, 6)
    rows = product.size(0) * product.size(1)
    assert g.ops(g.Relu(product).reshape(rows, -1)) == ["MatMul"]


def test_a_shape_can_be_an_output():
    g = Sketch()
    x = g.input("batch", "sequence", 8)
    assert "Exp" not in g.ops(g.Shape(g.Exp(x)), g.Size(x), x.size(2))


def test_an_empty_batch_survives_an_inferred_size():
    g = Sketch()
    x = g.input("batch", "sequence", 8)
    y = g.Relu(x.reshape(x.size(0), x.size(1), -1, 2)).reshape(-1, 8).reshape(x.size(1), -1, 8)
    (result,) = oracle.load(g.model(y)).run(g.feed({"batch": 0, "sequence": 3})).values()
    assert result.shape == (3, 0, 8)


def test_a_huge_fill_is_not_kept():
    g = Sketch()
    ones = g.ConstantOfShape([2048, 2048], value=numpy_helper.from_array(np.ones(1, np.float32)))
    y = g.Concat(g.input(1, 2048), ones, axis=0)
    assert g.ops(y, sizes=[{}])[-1] == "Concat"
    assert oracle.load(g.model(y)).memory()["weight_bytes"] < 1 << 20


def test_transposed_weights_are_not_copied():
    g = Sketch()
    weights = g.weights(512, 512)
    x = g.input("batch", 512)
    y = x @ weights @ weights.permute(1, 0)
    assert g.ops(y) == ["MatMul", "MatMul"]
    assert oracle.load(g.model(y)).memory()["weight_bytes"] < 2 * 512 * 512 * 4


def test_an_error_in_folding_waits_for_the_run():
    g = Sketch()
    y = g.input(2) + g.Gather(g.weights(3), np.arange(100).reshape(50, 2))
    model = oracle.load(g.model(y))
    with pytest.raises(kiln.KilnError, match="Gather"):
        model.run(g.feed({}))


def test_twins_run_once_and_near_twins_twice():
    g = Sketch()
    x = g.input("batch", 8)
    assert g.ops(g.Max(g.Exp(x * 3), g.Exp(x * 3))) == ["Mul", "Exp", "Max"]
    assert g.ops(g.Max(x * 3, x * 5)) == ["Mul", "Mul", "Max"]
    assert g.ops(g.Max(g.Elu(x, alpha=1.0), g.Elu(x, alpha=2.0))) == ["Elu", "Elu", "Max"]


IDENTITIES = {
    "cast": lambda g, x: x.float(),
    "times one": lambda g, x: 1 * x / 1,
    "plus zero": lambda g, x: 0 + x - 0,
    "plus zeros": lambda g, x: x + np.zeros((4, 6), np.float32),
    "plus a fill": lambda g, x: x + g.ConstantOfShape(g.Shape(x)),
    "power of one": lambda g, x: x**1,
    "scales that cancel": lambda g, x: x * 6 / 6,
    "expand": lambda g, x: x.expand(x.size(0), 1, 6),
    "tile": lambda g, x: g.Tile(x, [1, 1, 1]),
    "slice": lambda g, x: g.Slice(x, [0, 0], [2**63 - 1, 6], [0, 2]),
    "pad": lambda g, x: g.Pad(x, [0] * 6),
    "concat": lambda g, x: g.Concat(x, g.Slice(x, [0], [0], [1]), axis=1),
    "transposes": lambda g, x: x.permute(1, 2, 0).permute(2, 0, 1),
    "transpose of ones": lambda g, x: g.Unsqueeze(x, [0]).permute(1, 2, 0, 3),
    "reshapes": lambda g, x: g.Flatten(g.Squeeze(g.Unsqueeze(x, [1]), [1])),
    "gather of one": lambda g, x: g.Unsqueeze(x, [1]).take(-1, 1),
    "gather in order": lambda g, x: g.Gather(
        x, g.Range(np.int64(0), g.Shape(x).take(0, 0), np.int64(1))
    ),
    "where": lambda g, x: g.Where(np.bool_(False), 2, x),
}


@pytest.mark.parametrize("name", IDENTITIES)
def test_identities_do_not_run(name):
    g = Sketch()
    assert g.ops(g.Exp(IDENTITIES[name](g, g.input("batch", 4, 6)))) == ["Exp"]


LOOKALIKES = {
    "Add": lambda g, x: x + g.input(2, 1, 1, 1) * 0,
    "Expand": lambda g, x: x * np.ones((2, 1, 1, 1), np.float32),
    "Slice": lambda g, x: g.Slice(x, [-1], [-(2**63)], [2], [-1]),
    "Pad": lambda g, x: g.Pad(x, [0, 0, 1, 0, 0, -1]),
    "Cast": lambda g, x: g.Cast(x * 5, to=TensorProto.INT32).float(),
    "Div": lambda g, x: x / 3,
    "Gather": lambda g, x: g.Gather(x, g.Range(np.int64(0), g.Shape(x).take(0, 0), np.int64(2))),
}


@pytest.mark.parametrize("op", LOOKALIKES)
def test_lookalikes_of_identities_run(op):
    g = Sketch()
    assert op in g.ops(LOOKALIKES[op](g, g.input("batch", 4, 6)))


def test_factors_ahead_of_rounding_keep_their_bits():
    g = Sketch()
    x = g.input(4000, make=lambda shape: np.arange(*shape, dtype=np.float32))
    model = g.model(g.Floor(x / 41 * 3), g.Ceil(x * 7 / 49))
    oracle.compare(model, g.feed({}), tolerance=0)


def test_a_long_chain_folds_whole():
    g = Sketch()
    x = g.input("batch", 3, 4)
    for _ in range(1500):
        x = x.permute(2, 0, 1).float() + 0
    _, layers = oracle.load(g.model(g.Exp(x))).profile(g.feed({"batch": 2}))
    assert [layer.op for layer in layers] == ["Exp"]


def test_arithmetic_goes_ahead_of_an_expand():
    g = Sketch()
    x = g.input("batch", 1, 6)
    layers = g.layers(g.Exp(1 - x.expand(1, 50, 1)))
    assert [(layer.op, layer.shape[1]) for layer in layers] == [
        ("Sub", 1),
        ("Exp", 1),
        ("Expand", 50),
    ]


def regroup(rng, sizes):
    """Other sizes with the same product; -1 stands for the axis that holds the batch."""
    factors = [int(f) for f in rng.permutation(sizes)] if rng.random() < 0.3 else list(sizes)
    cuts = sorted(rng.choice(range(1, len(factors)), rng.integers(1, 4), replace=False))
    return [list(map(int, group)) for group in np.split(factors, cuts)]


@pytest.mark.parametrize("seed", range(60))
def test_random_chains_of_movement(seed):
    g = Sketch(seed)
    x, groups = g.input("batch", 2, 3, 1, 4), [[0], [2], [3], [1], [2, 2]]
    for _ in range(4):
        perm = [int(axis) for axis in g.rng.permutation(len(groups))]
        groups = regroup(g.rng, [factor for axis in perm for factor in groups[axis]])
        x = x.permute(*perm).reshape(*(np.prod(group) or -1 for group in groups))
    assert g.ops(g.Exp(x)).count("Transpose") <= 4


def test_window_partition_and_its_reverse_cancel():
    g = Sketch()
    x = g.input("batch", 6, 8, 5)
    windows = x.reshape(0, 3, 2, 2, 4, 5).permute(0, 1, 3, 2, 4, 5).reshape(-1, 8, 5)
    back = windows.reshape(-1, 3, 2, 2, 4, 5).permute(0, 1, 3, 2, 4, 5).reshape(-1, 6, 8, 5)
    assert g.ops(g.Exp(back)) == ["Exp"]
