"""The ONNX specification's own cases: each gives the right answer, or a refusal that is listed."""

import re
import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.backend.test.case import node as node_cases

import kiln
import oracle

with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    CASES = node_cases.collect_testcases(None)

LIMITS = [
    "that Kiln does not support",
    r"element type \w+ is not supported",
    "sequences, maps and optionals are not supported",
    "a sequence cannot be an output",
    "training mode is not supported",
    "'mode' is 'max'",
    "If is supported only where",
    "must be known when the model loads",
    "is a string tensor",
]

# docs/models.md lists these too.
KNOWN_DIFFERENCES = {
    "logsoftmax_small_log_probability_float(32|64).*expanded": (
        "like ONNX Runtime, adds a tiny term to 1 where the graph spells that out"
    ),
    "attention_4d_causal_fp16_expanded": "keeps the intermediate results in float32",
    "averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": (
        "like ONNX Runtime, does not count the part of a window that is beyond the padding"
    ),
}


def as_array(value):
    array = onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value
    array = np.asarray(array)
    if array.dtype.kind in "OU":
        encode = np.vectorize(lambda s: s.encode() if isinstance(s, str) else s, otypes=[object])
        return encode(array)
    return array


def check(got, want, case):
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    if want.dtype.kind in "iubO":
        np.testing.assert_array_equal(got, want)
    else:
        # The specification's own runner allows bfloat16 two steps.
        rtol = max(case.rtol, 2**-6) if want.dtype.name == "bfloat16" else case.rtol
        np.testing.assert_allclose(got.astype(float), want.astype(float), rtol, case.atol)


def marked(case):
    marks = [
        pytest.mark.xfail(reason=reason, raises=AssertionError)
        for pattern, reason in KNOWN_DIFFERENCES.items()
        if re.search(pattern, case.name)
    ]
    return pytest.param(case, id=case.name, marks=marks)


@pytest.mark.parametrize("case", [marked(case) for case in CASES])
def test_case(case):
    for opset in case.model.opset_import:
        if not opset.domain:
            opset.version = max(opset.version, 7)
    graph = case.model.graph
    try:
        model = oracle.load(case.model)
    except kiln.KilnError as error:
        if any(re.search(limit, str(error)) for limit in LIMITS):
            pytest.skip(str(error))
        raise
    for inputs, outputs in case.data_sets:
        got = model.run({i.name: as_array(x) for i, x in zip(graph.input, inputs, strict=True)})
        for info, want in zip(graph.output, outputs, strict=True):
            check(got[info.name], as_array(want), case)


def is_supported(operator):
    graph = onnx.helper.make_graph([onnx.helper.make_node(operator, [], ["y"])], "g", [], [])
    with pytest.raises(kiln.KilnError) as caught:
        oracle.load(onnx.helper.make_model(graph))
    return LIMITS[0] not in str(caught.value)


def test_the_manual_lists_exactly_the_supported_operators():
    manual = (Path(__file__).parents[2] / "docs/models.md").read_text()
    table = manual.split("| Family |")[1].split("##")[0]
    standard = {schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain}
    assert set(re.findall(r"`(\w+)`", table)) == set(filter(is_supported, standard))
