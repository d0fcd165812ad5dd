"""The nodes that bench/operators.py times, each at a small and a large size."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray
from onnx import helper, numpy_helper


@dataclass(frozen=True)
class Random:
    """Uniform in [low, high), or half true. It is an input of the model unless `constant`."""

    shape: tuple[int, ...]
    dtype: DTypeLike = "float32"
    low: float = -2
    high: float = 2
    constant: bool = False

    def draw(self, rng: np.random.Generator) -> NDArray[Any]:
        values = self.low + (self.high - self.low) * rng.random(self.shape)
        if self.dtype == "str":
            return np.char.add("w", np.floor(values).astype(int).astype(str)).astype(object)
        if self.dtype == "bool":
            return np.asarray(values > (self.low + self.high) / 2)
        is_float = np.dtype(self.dtype).kind == "f"
        return np.asarray(values if is_float else np.floor(values), self.dtype)


class Case:
    """`name` is the operator, then words for its variant. An array is an input of the model, None
    is left out, and numbers and lists are constants."""

    def __init__(self, name: str, *inputs: Any, **attributes: Any) -> None:
        self.name, self.op, self.inputs = name, name.split()[0], inputs
        self.outputs: int = attributes.pop("outputs", 1)
        self.opset: int = attributes.pop("opset", 24)
        self.attributes = attributes


def floats(*shape: int, low: float = -2, high: float = 2) -> Random:
    return Random(shape, "float32", low, high)


def weights(*shape: int, low: float = -0.2) -> Random:
    return Random(shape, "float32", low, low + 0.4, constant=True)


def places(limit: int, *shape: int) -> Random:
    return Random(shape, "int64", 0, limit)


def typed(dtype: str, *shape: int) -> Random:
    return Random(shape, dtype, *((1, 100) if "int" in dtype else (-2, 2)))


def shuffled(count: int, *shape: int) -> NDArray[Any]:
    """Places below `count` that differ along the last axis."""
    rows = np.broadcast_to(np.arange(count), (*shape[:-1], count))
    return np.random.default_rng(0).permuted(rows, axis=-1)[..., : shape[-1]].copy()


def boxes(count: int, side: float) -> NDArray[Any]:
    corners = np.random.default_rng(0).random((count, 4), np.float32) * side / 2
    corners[:, 2:] = corners[:, :2] + corners[:, 2:] / 2 + 1
    return corners


def elementwise(n: int, d: int, c: int, s: int) -> Iterator[Case]:
    x, positive, mask = floats(n, d), floats(n, d, low=1, high=9), typed("bool", n, d)
    for op in """Abs Atan Asinh Ceil Celu Cos Cosh Elu Erf Exp Floor Gelu HardSigmoid HardSwish
            Identity IsInf IsNaN LeakyRelu Mish Neg Relu Round Selu Shrink Sigmoid Sign Sin Sinh
            Softplus Softsign Swish Tan Tanh ThresholdedRelu""".split():  # noqa: SIM905
        yield Case(op, x)
    yield from (Case(op, floats(n, d, low=-0.9, high=0.9)) for op in ("Acos", "Asin", "Atanh"))
    yield from (Case(op, positive) for op in ("Acosh", "Log", "Reciprocal", "Sqrt"))
    yield Case("Gelu tanh", x, approximate="tanh")
    yield Case("Clip", x, -1.0, 1.0)
    yield Case("PRelu", floats(1, c, s, s), weights(c, 1, 1))
    yield Case("Pow", positive, x)
    yield from (Case(f"Pow {power}", positive, power) for power in (2.0, 3.0, 1.7))
    yield Case("Mod fmod", floats(n, d, low=-99, high=99), positive, fmod=1)
    yield from (Case(f"{op} of three", x, x, x) for op in ("Sum", "Mean", "Max"))
    for dtype in ("float32", "int64", "int32"):
        a = typed(dtype, n, d)
        for op in ("Add", "Sub", "Mul", "Div", "Min", "Max", "Equal", "Less", "GreaterOrEqual"):
            yield Case(f"{op} {dtype}", a, a)
        for op in ("Add", "Div", "Greater", "LessOrEqual"):
            yield Case(f"{op} {dtype} and a number", a, typed(dtype))
        yield Case(f"Where {dtype}", mask, a, a)
        yield Case(f"Where {dtype} or a number", mask, a, typed(dtype))
    for dtype in ("int64", "int32"):
        a = typed(dtype, n, d)
        yield from (Case(f"{op} {dtype}", a) for op in ("Abs", "Neg", "BitwiseNot"))
        for op in ("Mod", "BitwiseAnd", "BitwiseOr", "BitwiseXor"):
            yield Case(f"{op} {dtype}", a, a)
        yield Case(f"Mod {dtype} and a number", a, typed(dtype))
        yield Case(f"Pow {dtype}", a, np.dtype(dtype).type(2))
        yield Case(f"Clip {dtype}", a, np.dtype(dtype).type(9), np.dtype(dtype).type(50))
    yield Case("BitShift", typed("uint32", n, d), np.uint32(3), direction="RIGHT")
    yield Case("Add float64", typed("float64", n, d), typed("float64", n, d))
    yield Case("Add float16", typed("float16", n, d), typed("float16", n, d))
    yield Case("Equal uint8", typed("uint8", n, d), typed("uint8"))
    yield Case("Add rows", x, weights(d))
    yield Case("Mul channels", floats(1, c, s, s), floats(1, c, 1, 1))
    yield Case("Mul short rows", floats(n * d // 4, 4), floats(n * d // 4, 1))
    yield Case("Sub outer", floats(n, 1), floats(1, d))
    yield Case("Sub pairs of points", floats(n, 1, 2), floats(1, d // 2, 2))
    yield Case("Less outer", places(d, n, 1), places(d, 1, d))
    yield Case("Where rows", typed("bool", n, 1), x, 0.0)
    yield Case("Where short rows", typed("bool", n * d // 4, 1), floats(n * d // 4, 4), weights(4))
    yield Case("Mul heads", floats(n, d // 24, 24), floats(n, 1, 24))
    yield Case("Not", mask)
    yield from (Case(op, mask, mask) for op in ("And", "Or", "Xor"))
    for source, targets in {
        "float32": "float16 float64 int32 int64 bool",
        "int64": "float32 int32 bool float64",
        "int32": "float32 int64 uint8",
        "bool": "float32 int64 uint8",
        "uint8": "float32",
        "float16": "float32",
        "float64": "float32 int64",
    }.items():
        for target in targets.split():
            to = helper.np_dtype_to_tensor_dtype(np.dtype(target))
            yield Case(f"Cast {source} to {target}", typed(source, n, d), to=to)


def reductions(n: int, d: int, c: int, s: int) -> Iterator[Case]:
    x, image, near_one = floats(n, d), floats(1, c, s, s), floats(n, d, low=0.99, high=1.01)
    for op in ("Sum", "Mean", "Max", "Min", "Prod", "L1", "L2", "SumSquare", "LogSum", "LogSumExp"):
        yield Case(f"Reduce{op} rows", near_one, [1])
        yield Case(f"Reduce{op} columns", near_one, [0])
    for op in ("ReduceSum", "ReduceMax"):
        yield Case(f"{op} all", near_one)
        yield Case(f"{op} short rows", floats(n * d // 4, 4), [1])
        yield Case(f"{op} few columns", floats(n * d // 4, 4, low=0), [0])
        for dtype in ("int64", "int32"):
            yield Case(f"{op} {dtype} rows", typed(dtype, n, d), [1])
            yield Case(f"{op} {dtype} columns", typed(dtype, n, d), [0])
    yield Case("ReduceMean planes", image, [2, 3])
    yield Case("ReduceMax bool", typed("bool", n, d), [1])
    yield from (Case(f"{op} rows", x, axis=1) for op in ("ArgMax", "ArgMin", "Hardmax"))
    yield Case("ArgMax channels", image, axis=1)
    yield Case("ArgMax short rows", floats(n * d // 8, 8), axis=1)
    yield Case("ArgMax int64", places(999, n, d), axis=1)
    for dtype in ("float32", "int64"):
        yield Case(f"CumSum {dtype} rows", typed(dtype, n, d), 1)
        yield Case(f"CumSum {dtype} columns", typed(dtype, n, d), 0)
    yield from (Case(f"TopK {k} of rows", x, [k], outputs=2) for k in (1, 5, 50))
    yield Case("TopK of a list", floats(n * d), [2 * n], outputs=2)
    yield Case("TopK as a sort", x, [d], outputs=2)
    yield Case("TopK of columns", x, [3], outputs=2, axis=0)
    yield Case("TopK int64", places(99999, n, d), [5], outputs=2)
    for op in ("Softmax", "LogSoftmax", "LpNormalization"):
        yield Case(f"{op} rows", x)
        yield Case(f"{op} channels", image, axis=1)
        yield Case(f"{op} short rows", floats(n * d // 4, 3))
    yield Case("LayerNormalization", x, weights(d), weights(d))
    yield Case("RMSNormalization", x, weights(d))
    yield Case("BatchNormalization", image, *[weights(c, low=1)] * 4)
    yield Case("InstanceNormalization", image, weights(c), weights(c))
    yield Case("GroupNormalization", image, weights(c), weights(c), num_groups=4)
    yield Case("MeanVarianceNormalization", image)
    yield Case("LRN", image, size=5)
    yield from (Case(f"Global{kind}Pool", image) for kind in ("Average", "Max"))
    yield Case("Det", floats(n, 4, 4))


def movement(n: int, d: int, c: int, s: int) -> Iterator[Case]:
    x, image = floats(n, d), floats(1, c, s, s)
    yield from (Case(f"Transpose {t}", typed(t, n, d)) for t in ("float32", "int64", "uint8"))
    yield Case("Transpose heads", floats(1, n, d // 32, 32), perm=[0, 2, 1, 3])
    yield Case("Transpose keys", floats(1, n, d // 32, 32), perm=[0, 2, 3, 1])
    yield Case("Transpose to channels last", image, perm=[0, 2, 3, 1])
    yield Case("Transpose a photo", floats(1, 4 * s, 4 * s, 3), perm=[0, 3, 1, 2])
    yield Case("Reshape", x, [d, n])
    yield Case("Concat rows", x, x, x, axis=0)
    yield Case("Concat columns", x, x, x, axis=1)
    yield Case("Concat single columns", *[floats(n * d // 4, 1)] * 4, axis=1)
    yield Case("Split columns", x, outputs=2, axis=1, num_outputs=2)
    yield Case("Split single columns", floats(n * d // 4, 4), outputs=4, axis=1, num_outputs=4)
    yield Case("Slice columns", x, [0], [d // 2], [1])
    yield Case("Slice every other", image, [0, 1], [s, s], [2, 3], [2, 2])
    yield Case("Slice backwards", x, [-1], [-d - 1], [1], [-1])
    for mode in ("constant", "reflect", "edge", "wrap"):
        yield Case(f"Pad {mode}", image, [0, 0, 2, 2] * 2, mode=mode)
    yield Case("Tile", floats(n // 2, d // 4), [2, 4])
    yield Case("Expand rows", floats(1, d), [n, d])
    yield Case("Expand columns", floats(n, 1), [n, d])
    yield Case("Expand pairs", floats(n, d // 2, 1), [n, d // 2, 2])
    yield from (Case(f"DepthToSpace {m}", image, blocksize=2, mode=m) for m in ("DCR", "CRD"))
    yield Case("SpaceToDepth", image, blocksize=2)
    yield Case("Trilu", x)
    yield Case("ReverseSequence", floats(n, 4, d // 4), Random((4,), "int64", 1, n))
    yield Case("CenterCropPad", image, [s // 2, s + 2], axes=[2, 3])
    yield Case("Col2Im", floats(1, 9 * 4, (s - 2) ** 2), [s, s], [3, 3])
    yield Case("OneHot", places(d, n), d, [0.0, 1.0])
    yield Case("Gather rows", weights(4 * n, d), places(4 * n, n))
    yield Case("Gather columns", x, places(d, d // 2), axis=1)
    yield Case("Gather one column", floats(n * d // 4, 4), 2, axis=1)
    yield Case("Gather numbers", floats(n * d), places(n * d, n * d // 4))
    yield Case("GatherElements rows", x, places(d, n, d), axis=1)
    yield Case("GatherElements columns", x, places(n, n, d), axis=0)
    yield Case("GatherND rows", x, places(n, n, 1))
    yield Case("GatherND numbers", x, places(n, n * d // 4, 2))
    yield Case("ScatterElements", x, shuffled(d, n, d // 2), floats(n, d // 2), axis=1)
    yield Case("ScatterElements add", x, places(n, n, d), x, reduction="add")
    yield Case("ScatterND rows", x, shuffled(n, n // 2)[:, None], floats(n // 2, d))
    yield Case("ScatterND add", x, places(n, n, 1), x, reduction="add")
    pairs = np.stack(np.divmod(shuffled(n * d, n * d // 4), d), axis=1)
    yield Case("ScatterND numbers", x, pairs, floats(len(pairs)))
    yield Case("TensorScatter", floats(1, 4, n, d // 4), floats(1, 4, 1, d // 4), places(n, 1))
    yield Case("NonZero bool", typed("bool", n, d))
    yield Case("NonZero few", np.random.default_rng(0).random(n * d) < 0.01)
    yield Case("NonZero int64", places(2, n, d))
    yield Case("Compress rows", x, typed("bool", n), axis=0)
    yield Case("Compress numbers", x, typed("bool", n * d))
    yield Case("Unique", places(n * 4, n * d // 8), outputs=4)
    yield Case("Range", 0, np.array(n * d), 1)
    yield Case("Range float32", 0.0, np.array(n * d, np.float32), 1.0)
    one = numpy_helper.from_array(np.ones(1, np.float32))
    yield Case("ConstantOfShape", np.array([n, d]), value=one)


def spatial(n: int, _: int, c: int, s: int) -> Iterator[Case]:
    image, photo = floats(1, c, s, s), floats(1, 3, 4 * s, 4 * s)
    grid = floats(1, s, s, 2, low=-1.05, high=1.05)
    for mode in ("nearest", "linear", "cubic"):
        yield Case(f"Resize {mode} up", floats(1, c // 4, s, s), None, [1, 1, 2.0, 2], mode=mode)
        yield Case(f"Resize {mode} down", photo, None, None, [1, 3, 3 * s, s + 1], mode=mode)
        yield Case(f"GridSample {mode}", floats(1, c // 4, s, s), grid, mode=mode)
    yield Case("Resize antialias", photo, None, None, [1, 3, s, s], mode="linear", antialias=1)
    yield Case("Resize uint8", typed("uint8", 1, 3, 4 * s, 4 * s), None, [1, 1, 2.0, 2])
    yield Case("AffineGrid", floats(1, 2, 3), [1, 3, 4 * s, 4 * s])
    regions, size = boxes(n // 4, s), {"output_height": 7, "output_width": 7}
    yield Case("RoiAlign", image, regions, places(1, n // 4), sampling_ratio=2, opset=21, **size)
    numbered = np.pad(regions, ((0, 0), (1, 0)))
    yield Case("MaxRoiPool", image, numbered, pooled_shape=[7, 7], opset=21)
    for name, count, classes, lowest in (("", 4 * n, 1, 0.0), (" classes", 8 * n, 20, 0.95)):
        found = boxes(count, 640)[None], floats(1, classes, count, low=0, high=1)
        yield Case(f"NonMaxSuppression{name}", *found, [n], [0.5], [lowest])
    for op in ("MaxPool", "AveragePool", "LpPool"):
        yield Case(op, image, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    yield Case("Conv 3x3", image, weights(c, c, 3, 3), pads=[1] * 4)
    yield Case("Conv 1x1", image, weights(c, c, 1, 1))
    yield Case("Conv depthwise", image, weights(c, 1, 3, 3), pads=[1] * 4, group=c)
    yield Case("Conv 1-D", floats(1, c, s * s // 4), weights(c, c, 5))
    yield Case("Conv 3-D", floats(1, 4, c, s // 2, s // 2), weights(8, 4, 3, 3, 3))
    yield Case("ConvTranspose", image, weights(c, c // 4, 2, 2), strides=[2, 2])


def products(n: int, d: int, c: int, _: int) -> Iterator[Case]:
    x, heads = floats(n, d), floats(1, 4, n // 2, c)
    yield Case("MatMul weights", x, weights(d, d // 4))
    yield Case("MatMul a row", floats(1, d), weights(d, d))
    yield Case("MatMul heads", heads, floats(1, 4, c, n // 2))
    yield Case("MatMul small matrices", floats(8 * n, 4, 4), floats(8 * n, 4, 4))
    yield Case("Gemm", x, weights(d // 4, d), weights(d // 4), transB=1)
    yield Case("Einsum scores", heads, heads, equation="bhqd,bhkd->bhqk")
    yield Case("Einsum dots", x, x, equation="ij,ij->i")
    yield Case("Einsum outer", floats(n), floats(d), equation="i,j->ij")
    yield Case("Einsum pooling", floats(c, n // 2, c), floats(c, n // 2), equation="bsd,bs->bd")
    yield Case("Einsum diagonal", floats(n, n), equation="ii->i")
    yield Case("Attention", heads, heads, heads)
    yield Case("RotaryEmbedding", heads, *[floats(1, n // 2, c // 2)] * 2)
    for op, gates in (("RNN", 1), ("GRU", 3), ("LSTM", 4)):
        yield Case(op, floats(n // 4, 4, c), *[weights(1, gates * c, c)] * 2, hidden_size=c)
    yield Case("DFT", floats(n // 4, 4 * c, 1), None, 1)
    yield Case("STFT", floats(1, 16 * n, 1), 2 * c, weights(4 * c), 4 * c)


def features(n: int, _: int, c: int, s: int) -> Iterator[Case]:
    x, ids, words = floats(n, c), places(s, n, 8), Random((n, 8), "str", 0, s)
    keys, names, row = list(range(s)), [f"w{i}" for i in range(s)], [0.5] * c
    yield Case("ai.onnx.ml.Scaler", x, offset=row, scale=row)
    yield Case("ai.onnx.ml.Normalizer", x, norm="L2")
    yield Case("ai.onnx.ml.Binarizer", x)
    yield Case("ai.onnx.ml.Imputer", x, imputed_value_floats=row, replaced_value_float=np.nan)
    yield Case("ai.onnx.ml.ArrayFeatureExtractor", x, [1, 3, 5])
    yield Case("ai.onnx.ml.LinearRegressor", x, coefficients=row, intercepts=[1.0])
    yield Case("ai.onnx.ml.OneHotEncoder", ids, cats_int64s=keys)
    yield Case("ai.onnx.ml.LabelEncoder int64", ids, keys_int64s=keys, values_int64s=keys[::-1])
    yield Case("ai.onnx.ml.LabelEncoder strings", words, keys_strings=names, values_int64s=keys)
    yield Case("StringConcat", words, words)
    yield Case("StringSplit", words, outputs=2, delimiter="1")
    yield Case("RegexFullMatch", words, pattern=r"w\d*7")


def cases(large: bool) -> Iterator[Case]:
    sizes = (512, 768, 64, 80) if large else (8, 64, 8, 8)  # rows, columns, channels, image side
    for family in (elementwise, reductions, movement, spatial, products, features):
        yield from family(*sizes)
