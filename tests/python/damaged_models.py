"""A small model that uses much of the importer, and damaged copies of it."""

import random

import numpy as np

from onnx_text import function, parse


def small_model():
    text = """(float[n,2,4,4] x) => (float[n,3] y) {
        c = Conv<pads=[1,1,1,1], strides=[1,1]>(x, w)
        b = BatchNormalization(c, s, s, s, s)
        p = MaxPool<kernel_shape=[2,2], strides=[2,2]>(b)
        z = Constant<value=float[4]{1,1,2,2}>()
        r = Resize<mode="linear">(p, , z)
        a = Attention<is_causal=1>(r, x, x)
        e = Einsum<equation="nchw,ncwk->nhk">(a, x)
        l = SplitToSequence<axis=1>(e)
        j = ConcatFromSequence<axis=2>(l)
        f = local.Flat<to=1>(j)
        k = Constant<value=bool{1}>()
        y = If(k) <then_branch = a () => (t) { t = Gemm<transB=1>(f, g) },
                   else_branch = b () => (u) { u = Softmax(f) }> }"""
    text += function("Flat <to> (x) => (y) { y = Flatten<axis: int = @to>(x) }", 23)
    shapes = {"w": (2, 2, 3, 3), "s": (2,), "g": (3, 16)}
    weights = {name: np.ones(shape, np.float32) for name, shape in shapes.items()}
    return parse(23, text, **weights).SerializeToString()


def flipped(data, count, seed=0):
    """Copies of `data` with one byte changed: mostly by a bit, which keeps the framing whole."""
    rng = random.Random(seed)
    for _ in range(count):
        copy = bytearray(data)
        copy[rng.randrange(len(copy))] ^= rng.choice([1, 1, 2, 4, 8, 64, rng.randrange(1, 256)])
        yield bytes(copy)
