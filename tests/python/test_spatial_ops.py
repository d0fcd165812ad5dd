"""Pools, normalizations and resampling mean what they mean to ONNX Runtime."""

import itertools

import numpy as np
import pytest
from onnx import TensorProto

from images import ImageSketch

WINDOWS = [
    {"kernel_shape": [3], "strides": [2], "pads": [1, 2]},
    {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 1, 1, 1], "ceil_mode": 1},
    {"kernel_shape": [2, 3], "strides": [3, 2], "ceil_mode": 1},
    {"kernel_shape": [2, 3], "dilations": [2, 2], "pads": [1, 0, 0, 2]},
    {"kernel_shape": [2, 4], "strides": [2, 3], "auto_pad": "SAME_UPPER"},
    {"kernel_shape": [2, 4], "auto_pad": "SAME_LOWER"},
    {"kernel_shape": [2, 3, 2], "strides": [1, 2, 2], "pads": [1, 1, 0, 0, 1, 1]},
]


@pytest.mark.parametrize("window", WINDOWS)
def test_pools(window):
    g = ImageSketch()
    x = g.input("batch", 5, *(8, 7, 6)[: len(window["kernel_shape"])])
    g.layers(
        g.MaxPool(x, **window),
        *g.MaxPool(x, outputs=2, **window),
        *g.MaxPool(x, outputs=2, storage_order=1, **window),
        g.AveragePool(x, **window),
        g.AveragePool(x, count_include_pad=1, **window),
        g.LpPool(x, p=3, **window),
        g.GlobalAveragePool(x),
        g.GlobalMaxPool(x),
    )


def test_normalizations():
    g = ImageSketch()
    x = g.image(12)
    scale, bias = g.input(12), g.input(12)
    g.layers(
        g.BatchNormalization(x, scale, bias, g.input(12), g.Exp(g.input(12))),
        g.InstanceNormalization(x, scale, bias, epsilon=0.1),
        g.GroupNormalization(x, scale, bias, num_groups=3),
        g.LRN(x, size=5, alpha=0.5),
        g.LRN(x, size=3, alpha=0.5, beta=0.4, bias=2.0),
    )


TRANSFORMS = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners"]
FILTERS = [
    *({"nearest_mode": m} for m in ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]),
    {"mode": "linear"},
    {"mode": "cubic"},
    {"mode": "cubic", "cubic_coeff_a": -0.5, "exclude_outside": 1},
    {"mode": "linear", "antialias": 1},
    {"mode": "cubic", "antialias": 1, "exclude_outside": 1},
]


@pytest.mark.parametrize("transform", [*TRANSFORMS, "asymmetric"])
@pytest.mark.parametrize("attributes", FILTERS)
def test_resize(transform, attributes):
    g = ImageSketch()
    x = g.image(3)
    attributes = {"coordinate_transformation_mode": transform, **attributes}
    # Only a central sample lies halfway between pixels, so rounding errors decide nothing.
    scales = [[1, 1, 2, 2], [1, 1, 0.63, 1.73], [1, 1, 0.5, 1]]
    g.layers(
        *(g.Resize(x, None, np.float32(scale), **attributes) for scale in scales),
        *(g.Resize(x, None, None, size, axes=[3, 2], **attributes) for size in ([5, 20], [1, 3])),
    )


@pytest.mark.parametrize("policy", ["not_larger", "not_smaller"])
def test_resize_keeps_the_aspect_ratio(policy):
    g = ImageSketch()
    attributes = {"axes": [2, 3], "mode": "linear", "keep_aspect_ratio_policy": policy}
    g.layers(g.Resize(g.conv(g.image()), None, None, [7, 10], **attributes))


def test_resize_crops():
    g = ImageSketch()
    roi = np.float32([0, 0, 0.25, -0.2, 1, 1, 1.3, 0.8])
    attributes = {"coordinate_transformation_mode": "tf_crop_and_resize", "mode": "linear"}
    x = g.conv(g.input(1, 8, 6, 7))
    g.layers(g.Resize(x, roi, None, [1, 8, 5, 4], extrapolation_value=9.0, **attributes))


def test_resize_takes_integers_and_scales_from_the_request():
    g = ImageSketch()
    x = g.Cast(g.image() * 1000, to=TensorProto.INT32)
    scales = g.input(4, make=lambda _: np.float32([1, 1, *g.rng.uniform(0.5, 3, 2)]))
    g.layers(g.Resize(x, None, scales), g.conv(g.Resize(g.conv(g.image()), None, scales)))


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_grid_sample(mode):
    g = ImageSketch()
    operands = [(g.image(5), g.input("batch", 4, 9, 2))]
    if mode != "cubic":  # ONNX Runtime has no cubic filter for volumes
        operands.append((g.input("batch", 2, 3, 4, 5), g.input("batch", 2, 3, 4, 3)))
    cases = itertools.product(operands, ["zeros", "border", "reflection"], [0, 1])
    g.layers(
        *(
            g.GridSample(x, grid, mode=mode, padding_mode=padding, align_corners=align)
            for (x, grid), padding, align in cases
        )
    )
