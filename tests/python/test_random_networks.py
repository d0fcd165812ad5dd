"""Seeded random networks keep their meaning through fusion and layout.

Most sizes are equal, so an axis that is mistaken for another gives wrong numbers and no error.
"""

import math

import numpy as np
import pytest

from images import ImageSketch

SIZE = 4


class Network(ImageSketch):
    """Each `grow_` method maps a value and its shape to another pair, or to None."""

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def axis(self, shape):
        return int(self.rng.integers(-len(shape), len(shape)))

    def partner(self, shape):
        """An earlier value that broadcasts to `shape`."""

        def fits(own):
            pairs = zip(own[::-1], shape[::-1], strict=False)
            return len(own) <= len(shape) and all(a in (1, b) for a, b in pairs)

        return self.pick(*(value for value, own in self.values if fits(own)))

    def grow_conv(self, x, shape):
        if not 3 <= len(shape) <= 5:
            return None
        kernel, axes = self.pick(1, 1, 3), len(shape) - 2
        weights = self.weights(SIZE, shape[1], *[kernel] * axes) / kernel ** (axes / 2)
        y = self.Conv(x, weights, self.weights(SIZE), pads=[kernel // 2] * 2 * axes)
        return y, (shape[0], SIZE, *shape[2:])

    def grow_pool(self, x, shape):
        axes = len(shape) - 2
        if not 1 <= axes <= 3 or min(shape[2:]) < 2:
            return None
        if self.pick(True, False):
            return self.GlobalAveragePool(x), (*shape[:2], *[1] * axes)
        op = self.pick("MaxPool", "AveragePool")
        y = self.node(op, x, kernel_shape=[2] * axes, strides=[2] * axes)
        return y, (*shape[:2], *(size // 2 for size in shape[2:]))

    def grow_batch_norm(self, x, shape):
        return self.batch_norm(x, shape[1]), shape

    def grow_activation(self, x, shape):
        return self.node(self.pick("Relu", "Relu", "Tanh", "Sin"), x), shape

    def grow_binary(self, x, shape):
        return self.node(self.pick("Add", "Add", "Sub", "Max"), self.partner(shape), x), shape

    def grow_constant(self, x, shape):
        sizes = [self.pick(1, 1, size) for size in shape][self.pick(0, 1, 2) :]
        return self.node(self.pick("Add", "Mul"), x, self.normal(sizes)), shape

    def grow_projection(self, x, shape):
        return self.linear(x, SIZE, shape[-1]), (*shape[:-1], SIZE)

    def grow_transpose(self, x, shape):
        rank = len(shape)
        last, first = [0, *range(2, rank), 1], [0, rank - 1, *range(1, rank - 1)]
        perm = self.pick(last, first, self.rng.permutation(rank).tolist())
        return x.permute(*perm), tuple(shape[axis] for axis in perm)

    def grow_reshape(self, x, shape):
        at = self.axis(shape) % len(shape)
        if len(shape) > 3 and self.pick(True, False):
            shape = (*shape[:at], math.prod(shape[at : at + 2]), *shape[at + 2 :])
        elif len(shape) < 6:
            outer = self.pick(*(n for n in (1, 2, SIZE) if shape[at] % n == 0))
            shape = (*shape[:at], outer, shape[at] // outer, *shape[at + 1 :])
        return x.reshape(*shape), shape

    def grow_along_axis(self, x, shape):
        axis, sizes = self.axis(shape), list(shape)
        size = shape[axis]
        twin = self.pick(*(value for value, own in self.values if own == shape))
        sizes[axis], build = self.pick(
            (2 * size, lambda: self.Concat(x, twin, axis=axis)),
            (size, lambda: self.Softmax(x, axis=axis)),
            (size, lambda: self.Slice(x, [-1], [-999], [axis], [-1])),
            (size + 1, lambda: self.Pad(x, [1, 0], None, [axis])),
            (SIZE, lambda: self.Gather(x, self.rng.integers(0, size, SIZE), axis=axis)),
            (2 * size, lambda: self.Resize(x, None, np.float32([2]), axes=[axis % len(shape)])),
            (1, lambda: self.Split(x, [size - 1, 1], axis=axis, outputs=2)[1]),
        )
        return build(), tuple(sizes)

    def grow_reduction(self, x, shape):
        axes = {self.axis(shape) % len(shape) for _ in range(self.pick(1, 2))}
        keep = len(shape) - len(axes) < 2 or self.pick(True, False)
        y = self.node(self.pick("ReduceMean", "ReduceMax"), x, sorted(axes), keepdims=int(keep))
        sizes = [1 if i in axes else n for i, n in enumerate(shape) if keep or i not in axes]
        return y, tuple(sizes)

    def grow(self, steps):
        shape = (self.pick(1, SIZE), SIZE, SIZE, SIZE)
        self.values = [(self.input(*shape), shape)]
        growers = [getattr(self, name) for name in vars(Network) if name.startswith("grow_")]
        growers += [self.grow_conv, self.grow_conv, self.grow_binary, self.grow_along_axis]
        while len(self.values) <= steps:
            grown = self.pick(*growers)(*self.pick(*self.values[-2:], self.values[-1]))
            if grown and math.prod(grown[1]) <= 4096:
                self.values.append(grown)
        # The offset keeps an output that cancels to nearly nothing from failing on rounding.
        return [self.Abs(value) + 1 for value, _ in (self.values[-1], self.pick(*self.values))]


@pytest.mark.parametrize(
    "seeds", [range(200), pytest.param(range(200, 3000), marks=pytest.mark.long)]
)
def test_random_networks(seeds):
    for seed in seeds:
        g = Network(seed)
        try:
            g.layers(*g.grow(24), sizes=[{}])
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise
