"""The tensor operators against ONNX Runtime, on seeded random cases."""

import zlib

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

import kiln
import oracle

CASES = 25
END = np.iinfo(np.int64).max
ANY_TYPE = ("float32", "float32", "float64", "int32", "int64", "uint8", "bool")
NUMBERS = ("float32", "float64", "int32", "int64")


class Draw:
    """Each method named after an operator returns the inputs and attributes of one node."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(zlib.crc32(seed.encode()))

    def int(self, low, high):
        return int(self.rng.integers(low, high, endpoint=True))

    def pick(self, *choices):
        return choices[self.int(0, len(choices) - 1)]

    def shape(self, low=1, high=4):
        return [self.pick(1, 2, 3, 4, 5, 9, 17) for _ in range(self.int(low, high))]

    def data(self, shape=None, types=ANY_TYPE):
        values = self.rng.integers(-99, 99, self.shape() if shape is None else shape)
        dtype = self.pick(*types)
        return np.asarray(values > 0 if dtype == "bool" else values).astype(dtype)

    def axis(self, rank):
        return self.int(-rank, rank - 1)

    def axes(self, rank):
        chosen = self.rng.permutation(rank)[: self.int(1, rank)]
        return ints([axis - self.pick(0, rank) for axis in chosen])

    def indices(self, size, shape):
        return np.asarray(self.rng.integers(-size, size, shape))

    def tuples(self, sizes, shape):
        return np.stack([self.indices(size, shape) for size in sizes], -1)

    def Reshape(self):
        x = self.data()
        kept = self.int(0, x.ndim)
        rest = [*self.rng.permutation(x.shape[kept:]), 1]
        rest[self.int(0, len(rest) - 1)] = -1
        return [x, ints([0] * kept + rest)], {}

    def Flatten(self):
        x = self.data()
        return [x], {"axis": self.int(-x.ndim, x.ndim)}

    def Squeeze(self):
        shape = np.array(self.shape())
        axes = self.axes(len(shape))
        shape[axes] = 1
        return [self.data(shape), self.pick(axes, None)], {}

    def Unsqueeze(self):
        rank = self.int(1, 5)
        axes = self.axes(rank)
        return [self.data(self.shape(rank - len(axes), rank - len(axes))), axes], {}

    def Transpose(self):
        x = self.data(self.shape(1, 5))
        return [x], self.pick({}, *[{"perm": self.rng.permutation(x.ndim).tolist()}] * 3)

    def Concat(self):
        x = self.data()
        axis = self.axis(x.ndim)
        return self.parts(x, axis), {"axis": axis}

    def parts(self, x, axis):
        cuts = sorted(self.int(0, x.shape[axis]) for _ in range(self.int(0, 3)))
        return np.split(x, cuts, axis)

    def Split(self):
        x = self.data()
        axis = self.axis(x.ndim)
        if x.shape[axis] >= 5 and self.pick(True, False):
            count = self.int(2, 3)
            return [x], {"axis": axis, "num_outputs": count, "outputs": count}
        sizes = ints([part.shape[axis] for part in self.parts(x, axis)])
        return [x, sizes], {"axis": axis, "outputs": len(sizes)}

    def Slice(self):
        x = self.data()
        axes = self.axes(x.ndim)
        steps = ints([self.pick(1, 1, 2, 5, -1, -3) for _ in axes])
        low = ints([self.pick(0, 1, 2, -4, -30, -END) for _ in axes])
        high = ints([self.pick(END, 30, 4, -1, -2) for _ in axes])
        return [x, np.where(steps > 0, low, high), np.where(steps > 0, high, low), axes, steps], {}

    def Gather(self):
        x = self.data()
        axis = self.axis(x.ndim)
        indices = self.indices(x.shape[axis], self.shape(0, 2))
        return [x, indices.astype(self.pick("int32", "int64"))], {"axis": axis}

    def GatherElements(self, types=ANY_TYPE):
        x = self.data(types=types)
        axis = self.axis(x.ndim)
        shape = [self.int(1, size) for size in x.shape]
        shape[axis] = self.int(1, 6)
        return [x, self.indices(x.shape[axis], shape)], {"axis": axis}

    def GatherND(self):
        x = self.data()
        batch = self.int(0, x.ndim - 1)
        sizes = x.shape[batch : self.int(batch + 1, x.ndim)]
        return [x, self.tuples(sizes, [*x.shape[:batch], *self.shape(0, 2)])], {"batch_dims": batch}

    def scatter(self, x, indices, shape, **attributes):
        reduction = self.pick("none", "add", "mul", "max", "min")
        updates = self.rng.integers(-2, 2, shape, endpoint=True).astype(x.dtype)
        return [x, indices, updates], {"reduction": reduction, **attributes}

    def ScatterElements(self):
        (x, indices), attributes = self.GatherElements(NUMBERS)
        return self.scatter(x, indices, indices.shape, **attributes)

    def ScatterND(self):
        x = self.data(types=NUMBERS)
        length, count = self.int(1, x.ndim), self.int(1, 6)
        return self.scatter(x, self.tuples(x.shape[:length], count), [count, *x.shape[length:]])

    def Shape(self):
        return [self.data()], {"start": self.int(-5, 2), "end": self.int(-2, 5)}

    def Size(self):
        return [self.data()], {}

    def Identity(self):
        return [self.data()], {}

    def ConstantOfShape(self):
        return [ints(self.shape(0, 3))], {"value": numpy_helper.from_array(self.data([1]))}

    def Range(self):
        dtype = self.pick(*NUMBERS)
        values = self.int(-40, 40), self.int(-40, 40), self.pick(1, 2.5, 7, -1, -3.25)
        return [np.array(value).astype(dtype) for value in values], {}

    def Expand(self):
        shape = self.shape()
        x = self.data([self.pick(size, 1) for size in shape[self.int(0, len(shape)) :]])
        return [x, ints([self.pick(size, size, 1) for size in shape])], {}

    def Tile(self):
        x = self.data()
        return [x, ints([self.int(1, 3) for _ in x.shape])], {}

    def Pad(self):
        x = self.data(types=NUMBERS)
        axes = self.axes(x.ndim)
        sizes = [x.shape[axis] for axis in axes] * 2
        pads = ints([self.int(-(size // 5), size // 2) for size in sizes])
        mode = self.pick("constant", "reflect", "edge", "wrap")
        return [x, pads, self.pick(None, self.data([], [x.dtype])), axes], {"mode": mode}

    def Trilu(self):
        x = self.data(self.shape(2, 4), NUMBERS)
        return [x, self.pick(None, ints(self.int(-9, 9)))], {"upper": self.int(0, 1)}

    def DepthToSpace(self):
        block = self.int(1, 3)
        x = self.data(np.multiply(self.shape(4, 4), [1, block * block, 1, 1]), ["float32"])
        return [x], {"blocksize": block, "mode": self.pick("DCR", "CRD")}

    def SpaceToDepth(self):
        block = self.int(1, 3)
        x = self.data(np.multiply(self.shape(4, 4), [1, 1, block, block]), ["float32"])
        return [x], {"blocksize": block}

    def OneHot(self):
        indices = self.indices(7, self.shape(1, 3))
        values = self.data([2], ["float32", "int64"])
        return [indices, ints(self.int(1, 8)), values], {"axis": self.axis(indices.ndim + 1)}

    def EyeLike(self):
        dtype = self.pick(TensorProto.FLOAT, TensorProto.INT64)
        return [self.data(self.shape(2, 2), NUMBERS)], {"k": self.int(-6, 6), "dtype": dtype}

    def NonZero(self):
        x = self.data(types=["float32", "int64", "bool"])
        return [x * self.data(x.shape, ["bool"])], {}

    def Compress(self):
        x = self.data()
        axis = self.pick(None, self.axis(x.ndim))
        condition = self.data([self.int(1, x.size if axis is None else x.shape[axis])], ["bool"])
        return [x, condition], {"axis": axis}

    def TopK(self):
        x = self.data(types=NUMBERS)
        axis = self.axis(x.ndim)
        k = ints([self.int(1, x.shape[axis])])
        return [x, k], {"axis": axis, "largest": self.int(0, 1), "outputs": 2}


def ints(values):
    return np.array(values, np.int64)


def one_node_model(op, arrays, constants, outputs=1, **attributes):
    """Every size of an input is free. Each output's shape is an output too, which shows what the
    rule made of those free sizes."""
    arrays = arrays[:-1] if arrays[-1] is None else arrays
    names = ["" if array is None else f"x{i}" for i, array in enumerate(arrays)]
    given = {name: array for name, array in zip(names, arrays, strict=True) if name}
    feeds = {name: array for name, array in given.items() if not constants or name == "x0"}
    inputs = [
        helper.make_tensor_value_info(
            name,
            helper.np_dtype_to_tensor_dtype(array.dtype),
            [f"{name}_{axis}" for axis in range(array.ndim)],
        )
        for name, array in feeds.items()
    ]
    weights = [numpy_helper.from_array(given[name], name) for name in given if name not in feeds]
    results = [f"y{i}" for i in range(outputs)]
    nodes = [helper.make_node(op, names, results, **attributes)]
    nodes += [helper.make_node("Shape", [name], [f"{name}_shape"]) for name in results]
    ports = [helper.make_empty_tensor_value_info(name) for node in nodes for name in node.output]
    graph = helper.make_graph(nodes, op, inputs, ports, weights)
    opsets = [helper.make_opsetid("", 21)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10), feeds


@pytest.mark.parametrize("constants", [True, False], ids=["constant", "computed"])
@pytest.mark.parametrize("op", [name for name in vars(Draw) if name[0].isupper()])
def test_agrees_with_onnx_runtime(op, constants):
    draw = Draw(f"{op} {constants}")
    for _ in range(CASES):
        arrays, attributes = getattr(draw, op)()
        model, feeds = one_node_model(op, arrays, constants, **attributes)
        got, expected = oracle.load(model).run(feeds), oracle.reference(model)(feeds)
        case = f"{[np.shape(array) for array in arrays]} {attributes} {arrays[1:]}"
        for name, array in expected.items():
            np.testing.assert_array_equal(got[name], array, case, strict=True)


@pytest.mark.parametrize("mode", ["reflect", "wrap"])
@pytest.mark.parametrize("size", [1, 2, 3, 5])
def test_pads_longer_than_the_input_repeat_as_in_numpy(mode, size):
    x = np.arange(size * 3, dtype=np.float32).reshape(size, 3)
    model, feeds = one_node_model("Pad", [x, ints([11, 4, 9, 7])], True, mode=mode)
    expected = np.pad(x, [(11, 9), (4, 7)], mode)
    np.testing.assert_array_equal(oracle.load(model).run(feeds)["y0"], expected, strict=True)


def test_a_token_out_of_range_is_named_and_the_model_still_runs():
    table = np.arange(40, dtype=np.float32).reshape(10, 4)
    model, feeds = one_node_model("Gather", [table, ints([[3, 9]])], False)
    loaded = oracle.load(model)
    with pytest.raises(kiln.KilnError, match=r"index 10 is out of range .* expected -10 to 9"):
        loaded.run({**feeds, "x1": ints([[3, 10]])})
    np.testing.assert_array_equal(loaded.run(feeds)["y0"], table[[[3, 9]]])
