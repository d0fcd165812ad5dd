"""The operators of object detectors mean what they mean to ONNX Runtime."""

import numpy as np
import pytest
from onnx import TensorProto

import kiln
import oracle
from sketch import Sketch

COUNTS = ({"boxes": 40}, {"boxes": 1})


@pytest.mark.parametrize("centred", [0, 1])
@pytest.mark.parametrize("settings", [[[1000], 0.1], [[3], 0.5, 0.0], [[5], None, 9.0], []])
def test_non_max_suppression(centred, settings):
    g = Sketch()
    boxes = g.input(2, "boxes", 4)
    tied_scores = g.Round(g.input(2, 3, "boxes") * 4)
    y = g.NonMaxSuppression(boxes, tied_scores, *settings, center_point_box=centred)
    g.layers(y, g.Neg(y), sizes=(*COUNTS, {"boxes": 0}))


def regions(g, element=TensorProto.FLOAT, images=2, **attributes):
    """Boxes of all sizes, many of them partly or wholly outside the image."""

    def corners(shape):
        first = g.rng.uniform(-20, 30, (shape[0], 2))
        return np.float32([*first.T, *(first + g.rng.exponential(15, first.shape)).T]).T

    x, rois = g.Cast(g.input(2, 11, 9, 13), to=element), g.input("boxes", 4, make=corners)
    indices = g.input("boxes", make=lambda n: np.arange(n[0]) % images, element=TensorProto.INT64)
    rois = g.Cast(rois, to=element)
    return g.RoiAlign(x, rois, indices, output_height=3, output_width=2, **attributes)


@pytest.mark.parametrize("mode", ["half_pixel", "output_half_pixel"])
@pytest.mark.parametrize("samples", [0, 2])
@pytest.mark.parametrize(("element", "kernel"), [(1, "roi_align"), (11, "reference")])
def test_roi_align(mode, samples, element, kernel):
    g = Sketch()
    y = regions(
        g, element, coordinate_transformation_mode=mode, sampling_ratio=samples, spatial_scale=0.5
    )
    layers = g.layers(y, sizes=COUNTS)
    assert [layer.kernel for layer in layers if layer.op == "RoiAlign"] == [kernel]


@pytest.mark.parametrize("samples", [0, 1, 2])
def test_roi_align_by_maximum(samples):
    g = Sketch()
    g.layers(regions(g, mode="max", sampling_ratio=samples, spatial_scale=0.5), sizes=COUNTS)


@pytest.mark.parametrize("threshold", [0.0, 0.25, 1 / 3, 0.5, 0.7])
def test_suppression_of_boxes_on_a_grid(threshold):
    """Whole corners give empty and equal boxes, and overlaps that are exactly the threshold."""
    g = Sketch()
    boxes, scores = g.Round(g.input(1, "boxes", 4) * 2), g.Round(g.input(1, 2, "boxes") * 8)
    g.layers(g.NonMaxSuppression(boxes, scores, [1000], threshold, 0.0), sizes=({"boxes": 1500},))


@pytest.mark.parametrize("largest", [0, 1])
@pytest.mark.parametrize("k", [1, 7, 1000])
def test_top_k_breaks_ties_by_position(k, largest):
    g = Sketch()
    g.layers(*g.TopK(g.Round(g.input(2, 3000) * 3), [k], largest=largest, outputs=2))


def test_a_vast_region_is_almost_all_padding():
    g = Sketch()
    rois = np.float32([[-1e15, -1e15, 1e15, 1e15], [0, 0, np.inf, np.inf], [np.nan] * 4])
    model = g.model(g.RoiAlign(g.input(1, 3, 4, 4), rois, [0, 0, 0]))
    (got,) = oracle.load(model).run(g.feed({})).values()
    np.testing.assert_allclose(got, np.zeros((3, 3, 1, 1)), atol=1e-20)


def test_a_region_of_a_missing_image_is_refused():
    g = Sketch()
    model = oracle.load(g.model(regions(g, images=3)))
    with pytest.raises(kiln.KilnError, match="batch index 2 is out of range; expected 0 to 1"):
        model.run(g.feed(COUNTS[0]))
