"""The specification's own cases, a few per operator, with and without constant inputs."""

import collections
import warnings
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx.backend.test.case.node import collect_testcases

from fuzz.seeds import classical

MOST_PER_OPERATOR = 3
MOST_BYTES = 4096


def with_constants(case: Any) -> onnx.ModelProto:
    """All tensors but the first become initializers, so that folding and packing are reached."""
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    for info, value in list(zip(model.graph.input, case.data_sets[0][0], strict=False))[1:]:
        if isinstance(value, np.ndarray | np.generic):
            model.graph.initializer.append(
                onnx.numpy_helper.from_array(np.asarray(value), info.name)
            )
    return model


def write(folder: Path) -> None:
    with warnings.catch_warnings(action="ignore"):
        cases = collect_testcases()
    counts: collections.Counter[str] = collections.Counter()
    for case in sorted(cases, key=lambda case: zlib.crc32(case.name.encode())):
        model = with_constants(case)
        operator = model.graph.node[-1].op_type
        if model.ByteSize() <= MOST_BYTES and counts[operator] < MOST_PER_OPERATOR:
            counts[operator] += 1
            onnx.save(model, folder / f"{case.name}.onnx")

    digits = onnx.load(Path(__file__).parents[3] / "examples/digits/digits.onnx")
    onnx.save(digits, folder / "digits.onnx")
    (folder / "external").mkdir()
    onnx.save(digits, folder / "external/model.onnx", save_as_external_data=True, location="data")
    classical.write(folder)
