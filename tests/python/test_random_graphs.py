"""Seeded random graphs of the operators that rewrites touch must agree with ONNX Runtime."""

import numpy as np
import pytest

import oracle
from sketch import Sketch

SIZES = ({"batch": 1, "sequence": 3}, {"batch": 3, "sequence": 1}, {"batch": 2, "sequence": 5})


class Grower:
    """Each step takes a value and its shape, and returns a new pair, or None if it does not fit."""

    def __init__(self, seed):
        self.g = g = Sketch(seed)
        self.rng = g.rng
        shape = ["batch", "sequence", self.pick([4, 6, 12])]
        x = g.input(*shape)
        self.free = {"batch": x.size(0), "sequence": x.size(1)}
        self.pool = [(x, shape)]

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def sizes(self, shape):
        return [self.free.get(size, size) for size in shape]

    def fixed_axis(self, shape):
        return self.pick([axis for axis, size in enumerate(shape) if size not in self.free])

    def operand(self, shape):
        """Something that broadcasts to `shape`."""
        twins = [value for value, other in self.pool if other == shape]
        if twins and self.rng.random() < 0.4:
            return self.pick(twins)
        part = [self.pick([size, size, 1]) for size in shape][self.rng.integers(len(shape) + 1) :]
        if self.rng.random() < 0.3:
            return self.g.input(*part).expand(*self.sizes(shape))
        part = [1 if size in self.free else size for size in part]
        if self.rng.random() < 0.3:
            return self.g.constant(np.full(part, self.pick([0, 1, 0.5, 2]), np.float32))
        return self.g.weights(*part)

    def arithmetic(self, x, shape):
        operands = self.pick([list, reversed])([x, self.operand(shape)])
        return self.g.node(self.pick(["Add", "Add", "Mul", "Sub"]), *operands), shape

    def activation(self, x, shape):
        g = self.g
        return self.pick([g.Relu, g.Tanh, g.Neg, lambda x: x * g.Sigmoid(x)])(x), shape

    def where(self, x, shape):
        condition = self.g.Less(self.operand(shape), 0.1)
        return self.g.Where(self.g.Not(condition), x, self.operand(shape)), shape

    def transpose(self, x, shape):
        perm = [int(axis) for axis in self.rng.permutation(len(shape) - self.pick([0, 1]))]
        perm += range(len(perm), len(shape))
        return x.permute(*perm), [shape[axis] for axis in perm]

    def split_axis(self, x, shape):
        axis = self.fixed_axis(shape)
        part = self.pick([n for n in (1, 2, 3) if shape[axis] % n == 0])
        shape = [*shape[:axis], part, shape[axis] // part, *shape[axis + 1 :]]
        return (x.reshape(*self.sizes(shape)), shape) if len(shape) <= 6 else None

    def join_axes(self, x, shape):
        axis = self.fixed_axis(shape)
        if axis + 1 == len(shape) or shape[axis + 1] in self.free:
            return None
        shape = [*shape[:axis], shape[axis] * shape[axis + 1], *shape[axis + 2 :]]
        return x.reshape(*self.sizes(shape)), shape

    def cut(self, x, shape):
        axis = self.fixed_axis(shape)
        start = int(self.rng.integers(shape[axis]))
        end = int(self.rng.integers(start, shape[axis])) + 1
        y = self.g.Slice(x, [start], [end], [axis - self.pick([0, len(shape)])])
        return y, [*shape[:axis], end - start, *shape[axis + 1 :]]

    def take(self, x, shape):
        axis = int(self.rng.integers(len(shape)))
        rest = shape[:axis] + shape[axis + 1 :]
        return (x.take(self.pick([0, -1]), axis), rest) if set(rest) - set(self.free) else None

    def project(self, x, shape):
        if shape[-1] in self.free:
            return None
        columns = self.pick([shape[-1], 6, 12])
        return x @ self.g.weights(columns, shape[-1]).permute(1, 0), [*shape[:-1], columns]

    def normalize(self, x, shape):
        axis = self.fixed_axis(shape)
        x = self.pick([x, x - x.mean(axis)])
        return x / self.g.Sqrt((x**2).mean(axis) + 0.5), shape

    def attend(self, x, shape):
        if len(shape) < 2:
            return None
        twins = [value for value, other in self.pool if other == shape]
        rank = len(shape)
        scores = x @ self.pick(twins).permute(*range(rank - 2), rank - 1, rank - 2)
        for _ in range(self.rng.integers(3)):
            term = self.operand([*shape[:-1], shape[-2]])
            masked = self.g.Where(self.g.Less(term, 0), -3e38, scores)
            scores = self.pick([scores + term, scores * self.g.Sigmoid(term), scores / 3, masked])
        return self.g.Softmax(scores) @ self.pick(twins), shape

    def grow(self, count):
        steps = [self.arithmetic, self.transpose, self.project] * 2
        steps += [self.activation, self.where, self.split_axis, self.join_axes, self.cut]
        steps += [self.take, self.normalize, self.attend]
        while len(self.pool) < count:
            start = self.pool[-1] if self.rng.random() < 0.85 else self.pick(self.pool)
            if grown := self.pick(steps)(*start):
                self.pool.append(grown)
        outputs = {self.pool[-1][0], self.pick(self.pool[1:])[0]}
        return sorted(outputs, key=lambda value: value.name)


@pytest.mark.parametrize("seed", range(200))
def test_random_graph(seed):
    grower = Grower(seed)
    model = grower.g.model(*grower.grow(16))
    oracle.compare(model, *map(grower.g.feed, SIZES))
