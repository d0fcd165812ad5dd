"""Models of one OpenVINO layer each, across operators, their versions and their attributes."""

from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import openvino
from numpy.typing import NDArray
from openvino import opset13
from openvino.utils.node_factory import NodeFactory

random = np.random.default_rng(0)


@dataclass(frozen=True)
class Fed:
    """An input of the model. Any other operand is a constant."""

    array: NDArray[Any]


@dataclass(frozen=True)
class Case:
    type: str
    opset: int
    operands: tuple[Any, ...]
    attributes: dict[str, Any]

    @property
    def inputs(self) -> list[NDArray[Any]]:
        return [operand.array for operand in self.operands if isinstance(operand, Fed)]

    def save(self, path: Path, free: bool = False) -> None:
        """With `free`, the first input's sizes are all left open."""
        parameters: list[Any] = []
        operands = []
        for operand in self.operands:
            if isinstance(operand, Fed):
                shape, dtype = operand.array.shape, operand.array.dtype
                sizes = [-1] * len(shape) if free and not parameters else shape
                parameters.append(opset13.parameter(sizes, dtype))
                operands.append(parameters[-1])
            else:
                array = np.asarray(operand)
                operands.append(opset13.constant(f32(array) if array.dtype == float else array))
        node = NodeFactory(f"opset{self.opset}").create(self.type, operands, self.attributes)
        model = openvino.Model(node.outputs(), parameters)
        openvino.save_model(model, path, compress_to_fp16=False)


CASES: list[Case] = []


def case(name: str, *operands: Any, **attributes: Any) -> None:
    """`name` is the type and its opset, as in "Pad-12"."""
    type, opset = name.split("-")
    CASES.append(Case(type, int(opset), operands, attributes))


def f32(values: Any) -> NDArray[Any]:
    return np.asarray(values, np.float32)


def i32(values: Any) -> NDArray[Any]:
    return np.asarray(values, np.int32)


def w(*shape: int) -> NDArray[Any]:
    return f32(random.normal(size=shape))


def x(*shape: int) -> Fed:
    return Fed(w(*shape))


def unit(*shape: int) -> Fed:
    return Fed(f32(random.uniform(0.05, 0.95, shape)))


def ints(low: int, high: int, *shape: int) -> Fed:
    return Fed(i32(random.integers(low, high, shape)))


def flags(*shape: int) -> Fed:
    return Fed(random.random(shape) < 0.5)


def add_elementwise() -> None:
    for name in ("Abs", "Atan", "Ceiling", "Cos", "Cosh", "Erf", "Exp", "Floor", "Negative"):
        case(f"{name}-1", x(2, 9))
    for name in ("Relu", "Sigmoid", "Sign", "Sin", "Sinh", "Tan", "Tanh"):
        case(f"{name}-1", x(2, 9))
    for name in ("Asinh-4", "HSwish-4", "Mish-4", "SoftPlus-4", "Swish-4", "HSigmoid-5", "Gelu-2"):
        case(name, x(2, 9))
    for name in ("Acos-1", "Asin-1", "Atanh-4", "Log-1", "Sqrt-1", "SoftSign-9", "Identity-16"):
        case(name, unit(2, 9))
    case("Acosh-4", Fed(f32([1, 1.5, 9])))
    special = Fed(f32([0, np.inf, -np.inf, np.nan, 3e38]))
    case("IsNaN-10", special)
    case("IsFinite-10", special)
    case("IsInf-10", special, detect_negative=False, detect_positive=True)
    for mode in ("half_to_even", "half_away_from_zero"):
        case("Round-5", Fed(f32([-2.5, -1.5, -0.4, 0.5, 1.5, 2.5, 2.6])), mode=mode)
    case("Floor-1", ints(-5, 5, 9))
    case("Clamp-1", x(2, 9), min=-0.5, max=0.25)
    case("Clamp-1", ints(-9, 9, 20), min=-2.5, max=3.5)
    case("Elu-1", x(2, 9), alpha=0.3)
    case("Gelu-7", x(2, 9), approximation_mode="tanh")
    case("Gelu-7", x(2, 9), approximation_mode="erf")
    case("HardSigmoid-1", x(2, 9), 0.3, 0.4)
    case("Selu-1", x(2, 9), [1.5], [0.7])
    case("Swish-4", x(2, 9), 1.7)
    for slope in (w(1), w(3), w(3, 1, 1), w(1, 3, 4, 3)):
        case("PRelu-1", x(2, 3, 4, 3), slope)
    for type in ("i32", "i64", "boolean", "f16"):
        case("Convert-1", Fed(f32([-2.7, 0, 0.5, 3.9])), destination_type=type)
    case("ConvertLike-1", ints(-5, 5, 4), x(1))

    for name in (
        "Add",
        "Subtract",
        "Multiply",
        "Divide",
        "Maximum",
        "Minimum",
        "SquaredDifference",
    ):
        case(f"{name}-1", x(2, 1, 4), x(3, 1))
    for name in ("Equal", "NotEqual", "Less", "LessEqual", "Greater", "GreaterEqual"):
        case(f"{name}-1", ints(0, 3, 4, 5), ints(0, 3, 5))
    dividend, divisor = i32([7, -7, 7, -7, 6]), i32([2, 2, -2, -2, -3])
    for name in ("Mod-1", "FloorMod-1"):
        case(name, Fed(dividend), Fed(divisor))
        case(name, Fed(f32(dividend) + 0.25), Fed(f32(divisor)))
    case("Divide-1", Fed(dividend), Fed(divisor), m_pythondiv=True)
    case("Divide-1", Fed(dividend), Fed(divisor), m_pythondiv=False)
    case("Power-1", unit(2, 5), x(5))
    for name in ("And", "Or", "Xor"):
        case(f"Logical{name}-1", flags(3, 5), flags(5))
        case(f"Bitwise{name}-13", flags(3, 5), flags(5))
        case(f"Bitwise{name}-13", ints(-99, 99, 9), ints(-99, 99, 9))
    case("LogicalNot-1", flags(9))
    case("BitwiseNot-13", ints(-99, 99, 9))
    case("BitwiseLeftShift-15", ints(-99, 99, 9), ints(0, 5, 9))
    case("BitwiseRightShift-15", ints(-99, 99, 9), ints(0, 5, 9))
    case("Select-1", flags(4, 1), x(4, 5), x(5))
    ranges = f32([1, 2, 0.5]).reshape(3, 1, 1)
    case("FakeQuantize-1", x(2, 3, 9, 9), -ranges, ranges, -ranges, ranges, levels=255)
    case("FakeQuantize-1", x(2, 3, 9, 9), 0.0, 2.0, -128.0, 127.0, levels=256)
    case("FakeQuantize-1", x(2, 3, 9, 9), Fed(f32([-1])), Fed(f32([2])), -1.0, 1.0, levels=4)


def add_reductions() -> None:
    for name in ("L1-4", "L2-4", "Max-1", "Mean-1", "Min-1", "Prod-1", "Sum-1"):
        case(f"Reduce{name}", x(2, 3, 4), [0, -1], keep_dims=False)
    case("ReduceSum-1", x(2, 3, 4), i32(1), keep_dims=True)
    case("ReduceSum-1", x(2, 3), i32([]), keep_dims=False)
    case("ReduceLogicalAnd-1", flags(9, 2), [1], keep_dims=False)
    case("ReduceLogicalOr-1", flags(9, 2), [1], keep_dims=True)
    case("CumSum-3", x(3, 4), 1, exclusive=True, reverse=True)
    case("CumSum-3", x(3, 4), 0, exclusive=False, reverse=False)
    case("Softmax-1", x(2, 3, 4), axis=1)
    case("Softmax-8", x(2, 3, 4), axis=-1)
    case("LogSoftmax-5", x(2, 3, 4), axis=-2)
    for axes, mode in product(([-1], [1], [2, 3], [1, 2, 3]), ("inside_sqrt", "outside_sqrt")):
        case("MVN-6", x(2, 3, 4, 5), axes, eps=0.1, normalize_variance=True, eps_mode=mode)
    case("MVN-6", x(2, 3, 8), [2], eps=0.1, normalize_variance=True, eps_mode="inside_sqrt")
    case("MVN-6", x(2, 3, 8), [2], eps=0.1, normalize_variance=False, eps_mode="inside_sqrt")
    for across in (False, True):
        case("MVN-2", x(2, 3, 4, 5), eps=0.1, normalize_variance=True, across_channels=across)
    statistics = w(3), w(3), w(3), np.abs(w(3))
    case("BatchNormInference-5", x(2, 3, 4, 5), *statistics, epsilon=0.01)
    case("BatchNormInference-5", x(2, 3), *statistics, epsilon=0.01)
    case("GroupNormalization-12", x(2, 6, 4, 5), w(6), w(6), num_groups=2, epsilon=0.01)
    case("NormalizeL2-1", x(2, 3, 4, 5), [1], eps=2.0, eps_mode="max")
    case("NormalizeL2-1", x(2, 3, 4, 5), [1, 2, 3], eps=2.0, eps_mode="add")
    case("GRN-1", x(2, 3, 4, 5), bias=0.5)
    case("LRN-1", x(2, 7, 4, 5), [1], alpha=0.3, beta=0.75, bias=2.0, size=3)


def add_products() -> None:
    for a, b in product((False, True), repeat=2):
        case("MatMul-1", x(2, 4, 4), w(4, 4), transpose_a=a, transpose_b=b)
    case("MatMul-1", x(4), x(2, 4, 3), transpose_a=True, transpose_b=False)
    case("MatMul-1", x(2, 3, 4), x(4), transpose_a=False, transpose_b=True)
    case("Einsum-7", x(2, 3, 4), x(2, 5, 4), equation="bik,bjk->bij")
    name = "ScaledDotProductAttention-13"
    for heads in ((2,), (2, 3)):
        qkv = x(*heads, 5, 8), x(*heads, 5, 8), x(*heads, 5, 8)
        case(name, *qkv, causal=False)
        case(name, *qkv, causal=True)
        case(name, *qkv, x(2, *[1] * (len(heads) - 1), 5, 5), 0.2, causal=False)
        case(name, *qkv, Fed(np.tri(5, dtype=bool)), causal=False)
        case(name, *qkv, 0.0, 0.7, causal=False)
    case(name, x(2, 3, 4, 8), x(2, 1, 6, 8), x(2, 1, 6, 8), x(1, 6), causal=False)


def add_windows() -> None:
    pads: dict[str, Any] = {"pads_begin": [1, 0], "pads_end": [2, 1], "strides": [2, 3]}
    for auto_pad in ("explicit", "valid", "same_upper", "same_lower"):
        how = {"auto_pad": auto_pad, "dilations": [1, 2], **pads}
        case("Convolution-1", x(2, 4, 8, 9), w(6, 4, 3, 2), **how)
        case("GroupConvolution-1", x(2, 4, 8, 9), w(2, 3, 2, 3, 2), **how)
        how["output_padding"] = [1, 0]
        case("ConvolutionBackpropData-1", x(2, 4, 3, 4), w(4, 6, 3, 2), **how)
        case("GroupConvolutionBackpropData-1", x(2, 4, 3, 4), w(2, 2, 3, 3, 2), **how)
        how = {"auto_pad": auto_pad, "kernel": [3, 2], "rounding_type": "floor", **pads}
        case("MaxPool-1", x(2, 3, 8, 9), **how)
        for excluded in (False, True):
            case("AvgPool-1", x(2, 3, 8, 9), **how, **{"exclude-pad": excluded})
    plain: dict[str, Any] = {"pads_begin": [0, 0], "pads_end": [0, 0], "strides": [2, 2]}
    for auto_pad, size in product(("same_upper", "same_lower"), ([6, 8], [7, 6], [8, 10])):
        how = {"auto_pad": auto_pad, "dilations": [1, 1], "output_padding": [0, 0], **plain}
        case("ConvolutionBackpropData-1", x(2, 4, 3, 4), w(4, 6, 3, 3), size, **how)
    how = {"dilations": [1, 1], "deformable_group": 2, "bilinear_interpolation_pad": True, **plain}
    case(
        "DeformableConvolution-8",
        x(1, 4, 6, 6),
        x(1, 16, 3, 3),
        w(3, 4, 2, 2),
        unit(1, 8, 3, 3),
        group=1,
        **how,
    )
    line: dict[str, Any] = {"pads_begin": [1], "pads_end": [1], "strides": [2], "dilations": [1]}
    case("Convolution-1", x(2, 4, 9), w(6, 4, 3), auto_pad="explicit", **line)
    for rounding, kernel, pad in product(("ceil", "ceil_torch"), (2, 3), (0, 1)):
        if (rounding, kernel, pad) == ("ceil", 2, 1):
            continue  # a window would hold nothing but padding
        how = {"kernel": [kernel] * 2, "rounding_type": rounding, "auto_pad": "explicit", **plain}
        how["pads_begin"] = how["pads_end"] = [pad, pad]
        case("MaxPool-14", x(1, 2, 5, 6), dilations=[1, 1], index_element_type="i64", axis=0, **how)
        for excluded in (False, True):
            case("AvgPool-14", x(1, 2, 5, 6), **how, **{"exclude-pad": excluded})
    how = {"kernel": [2, 2], "rounding_type": "floor", "auto_pad": "explicit", **plain}
    case("MaxPool-8", x(2, 3, 7, 8), dilations=[2, 1], index_element_type="i32", axis=2, **how)
    case("AvgPool-16", x(2, 3, 7, 8), dilations=[2, 1], **how, **{"exclude-pad": True})
    for size in ([1, 1], [3, 2]):
        case("AdaptiveAvgPool-8", x(2, 3, 7, 5), size)
        case("AdaptiveMaxPool-8", x(2, 3, 7, 5), size, index_element_type="i32")


def add_sampling() -> None:
    def interpolate(opset: int, *operands: Any, **how: Any) -> None:
        defaults = {"shape_calculation_mode": "sizes", "pads_begin": [0] * 4, "pads_end": [0] * 4}
        case(f"Interpolate-{opset}", x(1, 2, 6, 8), *operands, [2, 3], **defaults | how)

    transforms = ("half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners")
    for mode, transform in product(("nearest", "linear", "linear_onnx", "cubic"), transforms):
        interpolate(11, [9, 5], mode=mode, coordinate_transformation_mode=transform)
    for rounding, size in product(("round_prefer_ceil", "floor", "ceil", "simple"), (4, 13)):
        how = {"coordinate_transformation_mode": "tf_half_pixel_for_nn", "nearest_mode": rounding}
        interpolate(11, [size, size + 1], mode="nearest", **how)
    for mode in ("bilinear_pillow", "bicubic_pillow"):
        interpolate(11, [4, 11], mode=mode, cube_coeff=-0.5)
    for mode in ("linear_onnx", "cubic"):
        interpolate(11, [3, 5], mode=mode, antialias=True)
    interpolate(11, [2.0, 1.5], mode="linear_onnx", shape_calculation_mode="scales")
    interpolate(11, [9, 9], mode="linear_onnx", pads_begin=[0, 0, 1, 0], pads_end=[0, 0, 2, 1])
    interpolate(4, [9, 5], [1.5, 0.625], mode="linear_onnx")
    interpolate(4, [1, 1], [2.0, 2.0], mode="nearest", shape_calculation_mode="scales")
    for mode, aligned, size in product(("nearest", "linear", "cubic"), (False, True), (4, 13)):
        old = {"mode": mode, "axes": [2, 3], "align_corners": aligned, "antialias": False}
        case("Interpolate-1", x(1, 2, 6, 8), [size, size + 1], **old, pads_begin=[0], pads_end=[0])
    for mode, padding in zip(
        ("bilinear", "bicubic", "nearest"), ("zeros", "border", "reflection"), strict=True
    ):
        grid = {"mode": mode, "padding_mode": padding, "align_corners": mode == "bicubic"}
        case("GridSample-9", x(2, 3, 5, 6), x(2, 4, 3, 2), **grid)
    regions = x(2, 3, 9, 9), Fed(f32([[1, 2, 9, 12], [0, 3, 15, 8]])), Fed(i32([1, 0]))
    pooled = {
        "pooled_h": 2,
        "pooled_w": 3,
        "sampling_ratio": 2,
        "spatial_scale": 0.5,
        "mode": "avg",
    }
    case("ROIAlign-3", *regions, **pooled)
    boxes = Fed(f32([[1, 1, 2, 9, 12], [0, 0, 3, 15, 8]]))
    case(
        "ROIPooling-2",
        x(2, 3, 9, 9),
        boxes,
        output_size=[2, 3],
        pooled_h=2,
        pooled_w=3,
        spatial_scale=0.5,
        method="max",
    )
    for aligned_mode in ("asymmetric", "half_pixel_for_nn", "half_pixel"):
        case("ROIAlign-9", *regions, **pooled, aligned_mode=aligned_mode)


def add_shapes() -> None:
    case("ShapeOf-1", x(2, 3))
    case("ShapeOf-3", x(2, 3), output_type="i32")
    case("Reshape-1", x(2, 3, 4), i32([0, -1]), special_zero=True)
    case("Reshape-1", x(2, 3, 4), [4, 6], special_zero=False)
    case("Squeeze-1", x(2, 1, 3, 1), [1, -1])
    case("Squeeze-15", x(2, 1, 3, 1), 1, allow_axis_skip=False)
    case("Unsqueeze-1", x(2, 3), i32([0, -1]))
    case("Unsqueeze-1", x(2, 3), 1)
    case("Transpose-1", x(2, 3, 4), i32([1, 2, 0]))
    case("Transpose-1", x(2, 3, 4), i32([]))
    case("Broadcast-1", x(3, 1), [2, 3, 4], 0, mode="numpy")
    case("Broadcast-3", x(2, 3, 1), i32([1, 4]), mode="bidirectional")
    case("Broadcast-3", x(3, 4), [2, 3, 5, 4], [1, 3], mode="explicit")
    case("Tile-1", x(2, 3), [2])
    case("Tile-1", x(2, 3), i32([2, 1, 3]))
    case("Range-1", Fed(i32(9)), i32(2), i32(-3))
    case("Range-4", Fed(f32(0.5)), 4.0, 0.75, output_type="f32")
    case("Range-4", 0.0, Fed(i32(5)), 2, output_type="f32")
    case("Eye-9", Fed(i32([3])), i32([4]), i32([1]), i32([2]), output_type="f32")
    for mode in ("edge", "reflect", "symmetric"):
        case("Pad-1", x(2, 4, 5), [0, 1, 3], [0, 2, 1], pad_mode=mode)
    case("Pad-12", x(2, 4, 5), i32([0, -1, 3]), i32([1, 2, -2]), 1.5, pad_mode="constant")
    case("Concat-1", x(2, 3), x(2, 1), w(2, 2), axis=-1)
    case("Split-1", x(2, 6), -1, num_splits=3)
    case("VariadicSplit-1", x(2, 7), [1], i32([2, -1, 1]))
    case("Slice-8", x(4, 5, 6), [1, -1], [2**63 - 1, -(2**63)], [2, -1], [0, 2])
    case("Slice-8", x(4, 5, 6), i32([1]), i32([3]), i32([1]))
    masks = {"begin_mask": [1, 0, 0, 0], "end_mask": [0, 0, 0, 1], "ellipsis_mask": [0] * 4}
    masks |= {"new_axis_mask": [0, 1, 0, 0], "shrink_axis_mask": [0, 0, 1, 0]}
    case("StridedSlice-1", x(4, 5, 6), [9, 0, -2, 4], [3, 0, -1, 0], [1, 1, 1, -2], **masks)
    masks = {key: [0, 0] for key in masks} | {"ellipsis_mask": [1, 0]}
    case("StridedSlice-1", x(4, 5, 6), [0, 1], [0, 3], [1, 1], **masks)
    case("Reverse-1", x(2, 3, 4), [0, 2], mode="index")
    case("Reverse-1", x(2, 3, 4), [False, True, False], mode="mask")
    case("ReverseSequence-1", x(4, 2, 3), Fed(i32([2, 4, 1])), batch_axis=-1, seq_axis=0)
    case("Roll-7", x(3, 4, 5), [-1, 7], [0, -1])
    case("ShuffleChannels-3", x(2, 6, 2, 2), axis=1, group=3)
    for mode in ("blocks_first", "depth_first"):
        case("DepthToSpace-1", x(2, 8, 2, 3), block_size=2, mode=mode)
        case("SpaceToDepth-1", x(2, 3, 4, 6), block_size=2, mode=mode)
    case("SpaceToBatch-2", x(2, 3, 5, 2), [1, 2, 3, 1], [0, 1, 0, 0], [0, 0, 1, 0])
    case("BatchToSpace-2", x(12, 2, 2, 3), [1, 1, 2, 3], [0, 0, 1, 0], [0, 0, 0, 2])
    case("ReorgYolo-2", x(2, 8, 4, 6), stride=[2, 2])


def add_indexing() -> None:
    case("Gather-1", x(3, 4), ints(0, 4, 2, 2), 1)
    case("Gather-8", x(3, 4), ints(-3, 3, 5), [0], batch_dims=0)
    case("Gather-7", x(2, 3, 4, 5), ints(0, 4, 2, 3), 2, batch_dims=1)
    case("GatherElements-6", x(3, 4), ints(0, 4, 3, 2), axis=-1)
    for opset in (5, 8):
        case(f"GatherND-{opset}", x(2, 3, 4, 5), ints(0, 4, 2, 3, 2, 1), batch_dims=2)
    case("ScatterNDUpdate-4", x(4, 3), Fed(i32([[2], [0]])), x(2, 3))
    for reduction in ("sum", "sub", "prod", "min", "max"):
        case("ScatterNDUpdate-15", x(4, 3), Fed(i32([[2], [-2]])), x(2, 3), reduction=reduction)
    case("ScatterElementsUpdate-3", x(2, 4), Fed(i32([[1, 3], [2, 0]])), x(2, 2), 1)
    for reduction, counted in product(("sum", "mean", "prod", "min", "max"), (False, True)):
        how = {"reduction": reduction, "use_init_val": counted}
        case("ScatterElementsUpdate-12", x(2, 4), Fed(i32([[1, 1], [2, 0]])), x(2, 2), 1, **how)
    case("ScatterUpdate-3", x(2, 5, 3), [[4, 0], [1, 2]], x(2, 2, 2, 3), 1)
    case("ScatterUpdate-3", ints(0, 99, 5), [3, 0], ints(0, 99, 2), 0)
    case("SliceScatter-15", x(3, 6), x(3, 2), [1], [5], [2], [1])
    for opset, mode, sort in ((1, "max", "value"), (3, "min", "value"), (11, "max", "index")):
        case(f"TopK-{opset}", x(3, 7, 2), 4, axis=1, mode=mode, sort=sort, index_element_type="i32")
    case("NonZero-3", ints(0, 2, 3, 4), output_type="i32")
    case("Unique-10", ints(0, 5, 12), sorted=True, index_element_type="i32")
    case("OneHot-1", Fed(i32([0, 2, -1, 5])), 3, 2.0, -1.0, axis=0)
    case(
        "OneHot-16", Fed(i32([0, 2, -1])), 3, 2.0, -1.0, axis=-1, negative_indices_mode="normalize"
    )
    for right in (False, True):
        values, bounds = Fed(f32([-1, 0, 0.5, 1, 3])), f32([0, 1, 2])
        case("Bucketize-3", values, bounds, with_right_bound=right, output_type="i32")
        case("SearchSorted-15", bounds, values, right_mode=right)
    table, ids, offsets = x(6, 4), ints(0, 6, 5), Fed(i32([0, 2, 2]))
    case("EmbeddingBagOffsetsSum-3", table, ids, offsets)
    case("EmbeddingBagOffsetsSum-3", table, ids, offsets, i32(3), x(5))
    case("EmbeddingBagOffsets-15", table, ids, offsets, i32(-1), reduction="mean")
    case("EmbeddingBagPackedSum-3", table, ints(0, 6, 3, 2), x(3, 2))
    case("EmbeddingBagPacked-15", table, ints(0, 6, 3, 2), reduction="mean")
    case("EmbeddingSegmentsSum-3", table, ids, Fed(i32([0, 0, 2, 2, 2])), i32(4), i32(1), x(5))


def add_recurrent() -> None:
    kinds: list[tuple[str, int, int, dict[str, Any]]] = [
        ("RNN", 1, 1, {"activations": ["relu"]}),
        ("GRU", 3, 3, {"activations": ["sigmoid", "tanh"], "linear_before_reset": False}),
        ("GRU", 3, 4, {"activations": ["sigmoid", "tanh"], "linear_before_reset": True}),
        ("LSTM", 4, 4, {"activations": ["sigmoid", "tanh", "tanh"]}),
    ]
    for cell, gates, biases, how in kinds:
        states, opset = (2, 4) if cell == "LSTM" else (1, 4)
        weights = w(2, gates * 4, 3), w(2, gates * 4, 4), w(2, biases * 4)
        first = [x(2, 4) for _ in range(states)]
        case(f"{cell}Cell-{opset}", x(2, 3), *first, *(a[0] for a in weights), hidden_size=4, **how)
        for direction, ways in (("forward", 1), ("reverse", 1), ("bidirectional", 2)):
            first = [x(2, ways, 4) for _ in range(states)]
            operands = x(2, 5, 3), *first, Fed(i32([5, 3])), *(a[:ways] for a in weights)
            case(f"{cell}Sequence-5", *operands, hidden_size=4, direction=direction, **how)


def add_detection() -> None:
    grid, image = Fed(np.array([3, 4])), Fed(np.array([30, 48]))
    ssd = {"min_size": [8.0, 12.0], "max_size": [14.0, 20.0], "aspect_ratio": [2.0, 3.0, 0.5]}
    variance = [0.1, 0.1, 0.2, 0.2]
    case("PriorBox-1", grid, image, **ssd, flip=True, clip=True, offset=0.5, variance=variance)
    case(
        "PriorBox-8",
        [3, 4],
        [30, 48],
        **ssd,
        step=9.0,
        offset=0.3,
        min_max_aspect_ratios_order=False,
    )
    clusters: dict[str, Any] = {"width": [5.0, 20.0], "height": [9.0, 11.0], "variance": variance}
    case("PriorBoxClustered-1", grid, image, **clusters, offset=0.5, clip=False)
    case("PriorBoxClustered-1", grid, image, **clusters, offset=0.2, step_w=7.0, step_h=6.0)

    corners = random.uniform(-0.1, 0.6, (30, 2))
    boxes = f32(np.hstack([corners, corners + random.uniform(0.3, 0.5, (30, 2))]))
    priors = np.stack([boxes.ravel(), f32(variance * 30)])[None]
    head: dict[str, Any] = {"nms_threshold": 0.45, "confidence_threshold": 0.3, "top_k": 12}
    head["normalized"] = True
    head |= {"code_type": "caffe.PriorBoxParameter.CENTER_SIZE", "keep_top_k": [9]}
    variants: list[dict[str, Any]] = [
        {},
        {"keep_top_k": [60], "clip_after_nms": True, "background_label_id": -1},
        {
            "keep_top_k": [-1],
            "clip_before_nms": True,
            "code_type": "caffe.PriorBoxParameter.CORNER",
        },
        {"keep_top_k": [-1], "top_k": -1},
    ]
    for variant in variants:
        case("DetectionOutput-8", x(2, 120), unit(2, 90), priors, **head | variant)
    case("DetectionOutput-1", x(1, 120), unit(1, 90), priors, **head, num_classes=3)
    case("DetectionOutput-8", x(1, 360), unit(1, 90), priors, **head, share_location=False)
    in_pixels = f32(np.hstack([np.zeros((30, 1)), boxes * [40, 30, 40, 30]])).reshape(1, 1, -1)
    head |= {"normalized": False, "input_width": 40, "input_height": 30}
    offsets = Fed(w(1, 120) / 8)
    case(
        "DetectionOutput-8",
        offsets,
        unit(1, 90),
        in_pixels,
        **head,
        variance_encoded_in_target=True,
    )

    for opset, descending in product((5, 9), (False, True)):
        how = {"box_encoding": "center" if descending else "corner", "output_type": "i32"}
        operands = Fed(boxes[None]), unit(1, 2, 30), [4], [0.4], [0.2]
        case(f"NonMaxSuppression-{opset}", *operands, sort_result_descending=descending, **how)
    yolo = {"coords": 4, "classes": 3, "num": 2, "axis": 1, "end_axis": 3, "anchors": [1.0] * 4}
    case("RegionYolo-1", x(2, 16, 3, 3), do_softmax=True, mask=[0, 1], **yolo)
    case("RegionYolo-1", x(2, 8, 3, 3), do_softmax=False, mask=[1], **yolo)


add_elementwise()
add_reductions()
add_products()
add_windows()
add_sampling()
add_shapes()
add_indexing()
add_recurrent()
add_detection()
