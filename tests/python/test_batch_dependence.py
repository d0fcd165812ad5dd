"""Whenever Kiln says that the rows of a batch are independent, ONNX Runtime must find them so."""

import numpy as np
import pytest
from onnx import TensorProto

import oracle
from onnx_text import parse
from sketch import Sketch

SIZES = """
    shape = Shape(x)  zero = Constant<value_int = 0>()  one = Constant<value_int = 1>()
    first = Constant<value_ints = [0]>()  second = Constant<value_ints = [1]>()
    back = Constant<value_ints = [-1]>()  far = Constant<value_ints = [-9999999999]>()
    count = Gather(shape, zero)  counts = Unsqueeze(count, first)  rows = Range(zero, count, one)
"""


def dependence(model):
    return oracle.load(model).signature.batch_dependence


def graph(body, inputs="float[n, 4] x"):
    text = f"({inputs}) => (y) {{ {SIZES} {body} }}"
    weights = {"w": np.arange(16, dtype=np.float32).reshape(4, 4)}
    return parse(21, text, **weights)


def ints(name, *values):
    return f"{name} = Constant<value_ints = {list(values)}>() "


def check_rows(model, feed, batched):
    """Each row, run alone, must equal itself in the batch, and beside rows of NaN."""
    reference, ours = oracle.reference(model), oracle.load(model)
    for row in range(len(feed[batched[0]])):
        alone = reference(feed | {name: feed[name][row : row + 1] for name in batched})
        poisoned = {name: np.full_like(feed[name], np.nan) for name in batched}
        for name in batched:
            poisoned[name][row] = feed[name][row]
        for outputs in (reference(feed), reference(feed | poisoned), ours.run(feed | poisoned)):
            for name, got in outputs.items():
                np.testing.assert_allclose(got[row : row + 1], alone[name], rtol=1e-3, atol=1e-3)


DEPENDENT = {
    "ReduceMean": "m = ReduceMean(x, first) y = Sub(x, m)",
    "Softmax": "y = Softmax<axis = 0>(x)",
    "MatMul": "t = Transpose(x) s = MatMul(x, t) y = MatMul(s, x)",
    "Gather": "r = Gather(x, zero) y = Add(x, r)",
    "Slice": "y = Slice(x, back, far, first, back)",
    "Concat": "c = Concat<axis = 0>(x, x)"
    + ints("s", -1, 8)
    + "y = Reshape(c, s)",
    "CumSum": "y = CumSum(x, zero)",
    "TopK": "y, i = TopK<axis = 0>(x, counts)",
    "Pad": ints("p", 1, 0, -1, 0) + "y = Pad(x, p)",
    "Tile": ints("r", 2, 1) + ints("s", -1, 8) + "t = Tile(x, r) y = Reshape(t, s)",
    "Reshape": ints("s", 4, -1) + "r = Reshape(x, s) y = Transpose(r)",
    "Trilu": "y = Trilu(x)",
    "LayerNormalization": "s = Constant<value_floats = [1.0]>()"
    "y = LayerNormalization<axis = 0>(x, s)",
    "Cast": "f = Cast<to = 1>(count) y = Div(x, f)",
    "Add": "y = Add(x, w)",
    "GatherElements": "i = ArgMax<axis = 1>(x) y = GatherElements<axis = 1>(w, i)",
    "NonZero": "i = NonZero(x) y = Transpose(i)",
}  # fmt: skip


@pytest.mark.parametrize("op", DEPENDENT)
def test_the_node_that_mixes_rows_is_named(op):
    assert f"({op})" in dependence(graph(DEPENDENT[op]))


PICK = "s = Constant<value_int = 4>() start = Mul(rows, s) flat = Reshape(x, back) "


@pytest.mark.parametrize(
    ("body", "inputs", "phrase"),
    [
        ("y = Gather(w, rows)", "float[n, 4] x", "place in the batch"),
        ("y = Identity(rows)", "float[n, 4] x", "place in the batch"),
        ("y = Transpose(x)", "float[n, 4] x", "output 'y' does not have the batch"),
        ("y = Reshape(x, back)", "float[n, 4] x", "output 'y' does not have the batch"),
        ("y = Relu(x)", "float[n, n] x", "input 'x' has the batch's size on another axis"),
        ("y = Relu(x)", "float[2, n] x", "no input has a free first axis"),
        # An index that is too large would read the next row.
        (PICK + "a = Add(start, i) y = Gather(flat, a)", "float[n, 4] x, int64[n] i", "(Gather)"),
        ("y, i = MaxPool<kernel_shape = [2]>(x) ", "float[n, 1, 4] x", None),
        ("v, y = MaxPool<kernel_shape = [2]>(x) ", "float[n, 1, 4] x", "(MaxPool)"),
    ],
)
def test_other_obstacles_are_described(body, inputs, phrase):
    found = dependence(graph(body, inputs))
    assert phrase in found if phrase else found is None


@pytest.mark.parametrize(
    "body",
    [
        "a = Add(x, z) y = Mul(a, flag)",
        "c = Concat<axis = 1>(x, z) y = Softmax(c)",
        "t = Transpose(x) m = MatMul(w, t) s = Softmax<axis = 0>(m) y = Transpose(s)",
        "t = Transpose(x) f = Reshape(t, back) e = Exp(f)" + ints("s", 4, -1)
        + "r = Reshape(e, s) y = Transpose(r)",
        PICK + "i = ArgMax<axis = 1, keepdims = 0>(z) a = Add(start, i) y = Gather(flat, a)",
        "i = ArgMax<axis = 1>(z) r = Unsqueeze(rows, second) p = Concat<axis = 1>(r, i)"
        "y = GatherND(x, p)",
        "r = Concat<axis = 0>(counts, second) t = Tile(w, r)" + ints("s", -1, 4, 4)
        + "m = Reshape(t, s) u = Unsqueeze(z, second) y = MatMul(u, m)",
        "y = Slice(z, first, counts, first)",
    ],
)  # fmt: skip
def test_rows_are_followed(body):
    model = graph(body, "float[n, 4] x, float[m, 4] z, float flag")
    assert dependence(model) is None
    x, z = np.random.default_rng(0).standard_normal((2, 3, 4), np.float32)
    check_rows(model, {"x": x, "z": z, "flag": np.array(2, np.float32)}, ["x", "z"])


class Grower:
    """Applies operators to any axis, the batch's too. A size is (number, whether times batch)."""

    def __init__(self, seed):
        self.g = Sketch(seed)
        self.rng = self.g.rng
        self.x, self.other = self.g.input("batch", 2, 6), self.g.input("rows", 2, 6)
        self.batch = self.x.size(0)
        self.shape = [(1, True), (2, False), (6, False)]
        self.x = self.x + self.other

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def size(self, size):
        return self.batch * [size[0]] if size[1] else self.g.constant([size[0]])

    def reshape(self, shape):
        self.x, self.shape = self.x.reshape(*map(self.size, shape)), shape

    def along(self, axis, value, otherwise):
        return [value if i == axis else otherwise for i in range(len(self.shape))]

    def transpose(self, _):
        perm = [int(axis) for axis in self.rng.permutation(len(self.shape))]
        self.x, self.shape = self.x.permute(*perm), [self.shape[axis] for axis in perm]

    def merge(self, axis):
        if axis > 0 and len(self.shape) > 2:
            (a, p), (b, q) = self.shape[axis - 1 : axis + 1]
            self.reshape([*self.shape[: axis - 1], (a * b, p or q), *self.shape[axis + 1 :]])

    def unmerge(self, axis):
        number, batched = self.shape[axis]
        part, leads = self.pick([n for n in (1, 2, 3) if number % n == 0]), self.pick([True, False])
        parts = [(part, batched and leads), (number // part, batched and not leads)]
        if len(self.shape) < 5:
            self.reshape([*self.shape[:axis], *parts, *self.shape[axis + 1 :]])

    def normalize(self, axis):
        g, x = self.g, self.x
        self.x = self.pick(
            [
                lambda: g.Softmax(x, axis=axis),
                lambda: x - g.ReduceMean(x, [axis]),
                lambda: x + g.ReduceL1(x, [axis]),
                lambda: g.CumSum(x, np.int64(axis)),
                lambda: g.LpNormalization(x, axis=axis),
                lambda: g.TopK(x, self.size(self.shape[axis]), axis=axis, outputs=2)[0],
            ]
        )()

    def move(self, axis):
        g, x, step = self.g, self.x, self.pick([1, -1])
        self.x = self.pick(
            [
                lambda: g.Slice(x, [min(step, 0)], [step << 40], [axis], [step]),
                lambda: g.Pad(x, self.along(axis, step, 0) + self.along(axis, -step, 0)),
                lambda: x + g.Gather(x, [0], axis=axis),
                lambda: g.Gather(x, self.positions(axis), axis=axis),
                lambda: g.Trilu(x),
            ]
        )()

    def positions(self, axis):
        return self.g.Range(np.int64(0), self.g.Squeeze(self.size(self.shape[axis])), np.int64(1))

    def count(self, axis):
        ramp = self.positions(axis).reshape(*self.along(axis, -1, 1))
        self.x = self.x + self.pick([ramp, self.size(self.shape[axis])]).float()

    def double(self, axis):
        g, x = self.g, self.x
        tiled = self.pick([True, False])
        self.x = g.Tile(x, self.along(axis, 2, 1)) if tiled else g.Concat(x, g.Tanh(x), axis=axis)
        self.shape[axis] = (2 * self.shape[axis][0], self.shape[axis][1])

    def table(self, axis):
        number, batched = self.shape[axis]
        table = self.g.weights(*self.along(axis, number, 1))
        repeats = self.along(axis, self.batch if batched else 1, 1)
        self.x = self.x * self.g.Tile(table, self.g.sizes(*repeats))

    def attend(self, _):
        g, x, rank = self.g, self.x, len(self.shape)
        self.x = g.Softmax(x @ x.permute(*range(rank - 2), rank - 1, rank - 2)) @ x

    def best(self, axis):
        at = self.g.ArgMax(self.x, axis=axis)
        self.x = self.x + self.g.GatherElements(self.x, at, axis=axis)

    def grow(self):
        steps = [self.transpose, self.merge, self.unmerge] * 2 + [self.normalize, self.move] * 2
        steps += [self.count, self.double, self.table, self.attend, self.best]
        for _ in range(self.rng.integers(2, 7)):
            self.pick(steps)(int(self.rng.integers(len(self.shape))))
        order = sorted(range(len(self.shape)), key=lambda axis: not self.shape[axis][1])
        y = self.pick([self.x.permute(*order)] * 4 + [self.x]).reshape(self.batch, -1)
        return self.g.model(self.g.Cast(y, to=TensorProto.FLOAT))


@pytest.mark.parametrize("first_seed", range(0, 600, 150))
def test_what_is_proven_holds_on_random_graphs(first_seed):
    proven = 0
    for seed in range(first_seed, first_seed + 150):
        grower = Grower(seed)
        model = grower.grow()
        if dependence(model) is None:
            proven += 1
            feed = grower.g.feed({"batch": 3, "rows": 3})
            check_rows(model, feed, list(feed))
    assert 30 < proven < 120
