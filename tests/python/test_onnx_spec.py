"""The ONNX specification's own cases, on Kiln and on ONNX Runtime.

Kiln passes each, or refuses it for a reason that docs/models.md gives. A few cannot be passed, by
a fault of their own or because they are random: those get another check, and count as not passed.
"""

import functools
import re
import warnings
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx.backend.test.case import model as model_cases
from onnx.backend.test.case import node as node_cases

import kiln
import oracle

with warnings.catch_warnings(action="ignore"):
    NODE_CASES = {case.name: case for case in node_cases.collect_testcases(None)}
    CASES = NODE_CASES | {case.name: case for case in model_cases.collect_testcases() if case.model}

MANUAL = (Path(__file__).parents[2] / "docs/models.md").read_text()
# The first column of the manual's table.
REFUSED = {
    operator
    for row in MANUAL.split("| Refused |")[1].split("\n\n")[0].splitlines()[2:]
    for operator in re.findall(r"`(\w+)`", row.split("|")[1])
}


def as_value(value):
    """A sequence is a list, and an empty optional is None."""
    if value is None or isinstance(value, list):
        return value and [as_value(item) for item in value]
    is_proto = isinstance(value, onnx.TensorProto)
    array = np.asarray(onnx.numpy_helper.to_array(value) if is_proto else value)
    if array.dtype.kind in "OU":
        encode = np.vectorize(lambda s: s.encode() if isinstance(s, str) else s, otypes=[object])
        return encode(array)
    return array


def check(got, want, case):
    if want is None:
        assert got is None
    elif isinstance(want, list):
        assert isinstance(got, list)
        assert len(got) == len(want)
        for pair in zip(got, want, strict=True):
            check(*pair, case)
    elif want.dtype.kind in "iubO":
        np.testing.assert_array_equal(got, want, strict=True)
    else:
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        # The specification's own runner allows bfloat16 two steps.
        rtol = max(case.rtol, 2**-6) if want.dtype.name == "bfloat16" else case.rtol
        wide = complex if want.dtype.kind == "c" else float
        np.testing.assert_allclose(got.astype(wide), want.astype(wide), rtol, case.atol)


def trials(run, case):
    """For each data set: its inputs, what `run` gives, and what the case expects."""
    graph = case.model.graph
    constants = {tensor.name for tensor in graph.initializer}
    ports = [info for info in graph.input if info.name not in constants]
    for inputs, outputs in case.data_sets:
        inputs = [as_value(x) for x in inputs]
        named = zip(ports, inputs, strict=True)
        got = run({info.name: x for info, x in named if x is not None})
        got = [as_value(got.get(info.name)) for info in graph.output]
        yield inputs, got, [as_value(y) for y in outputs]


def onnx_runtime(case):
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    model.ir_version = min(model.ir_version, 10)  # or it would refuse what it can run
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    names = [output.name for output in session.get_outputs()]
    decode = np.vectorize(bytes.decode, otypes=[object])

    def run(inputs):
        strings = {k: decode(x) for k, x in inputs.items() if getattr(x, "dtype", None) == "O"}
        return dict(zip(names, session.run(names, inputs | strings), strict=True))

    return run


# ---- What is checked where a case's own numbers cannot be ----


def draws_zero_or_one(case, _inputs, got, want):
    check(got[0] * 0, want[0] * 0, case)
    assert set(got[0].flat) <= {0, 1}


def drops_and_scales(case, inputs, got, want):
    x, ratio, _ = inputs
    kept = got[0] != 0
    assert 0 < kept.sum() < kept.size
    check(got, [x * kept / (1 - ratio), kept][: len(want)], case)


def is_the_exact_inverse(case, inputs, got, _want):
    y = np.fft.ifft(inputs[0].astype(float) @ [1, 1j], axis=1)
    check(got[0], np.float32(np.stack([y.real, y.imag], -1)), case)


def is_the_exact_attention(case, inputs, got, _want):
    q, k, v = (x.astype(float) for x in inputs)
    weights = np.tril(np.exp(q @ k.swapaxes(2, 3) / np.sqrt(q.shape[3])))
    check(got[0], np.float16(weights / weights.sum(3, keepdims=True) @ v), case)


def agrees_with_onnx_runtime(case, _inputs, got, _want):
    ((_, theirs, _),) = trials(onnx_runtime(case), case)
    check(got, theirs, case)


OTHER_CHECKS = {
    "bernoulli(_double|_seed)?(_expanded)?": draws_zero_or_one,
    "training_dropout(_default)?(_mask)?": drops_and_scales,
    "dft_inverse(_opset19)?": is_the_exact_inverse,
    "attention_4d_causal_fp16_expanded": is_the_exact_attention,
    "averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": (
        agrees_with_onnx_runtime
    ),
}


# ---- The engines ----


@functools.cache
def verdict(name):
    """'passed', 'checked', or the set of operators for which Kiln refuses the case."""
    case = CASES[name]
    try:
        model = oracle.load(case.model)
    except kiln.KilnError as error:
        missing = re.findall(r"(\w+) \([\w.]+, \d+ nodes?\)", str(error))
        if not missing:
            raise
        return frozenset(missing)
    other = [test for key, test in OTHER_CHECKS.items() if re.fullmatch("test_" + key, name)]
    for inputs, got, want in trials(model.run, case):
        other[0](case, inputs, got, want) if other else check(got, want, case)
    return "checked" if other else "passed"


def kiln_passes(case):
    try:
        return verdict(case.name) == "passed"
    except (AssertionError, kiln.KilnError):
        return False


def element_types(case):
    """As NumPy has them; None for what is no tensor."""
    ports = [*case.model.graph.input, *case.model.graph.output]
    codes = [port.type.tensor_type.elem_type for port in ports]
    return [onnx.helper.tensor_dtype_to_np_dtype(code) if code else None for code in codes]


def onnx_runtime_passes(case):
    try:
        run = onnx_runtime(case)
        # Its binding takes only NumPy's own types, so with any other, loading counts as passing.
        if all(dtype is None or dtype.isbuiltin == 1 for dtype in element_types(case)):
            for _, got, want in trials(run, case):
                check(got, want, case)
    except Exception:
        return False
    return True


def is_plain(case):
    return all(
        dtype is not None and dtype.isbuiltin == 1 and dtype.kind in "biuf"
        for dtype in element_types(case)
    )


@pytest.mark.parametrize("family", sorted({name.split("_")[1] for name in CASES}))
def test_cases(family):
    for name in [name for name in CASES if name.split("_")[1] == family]:
        print(name)  # pytest shows it after a failure
        result = verdict(name)
        assert result in ("passed", "checked") or result <= REFUSED


def test_kiln_passes_as_many_as_onnx_runtime():
    """`pytest -rP -k as_many` shows the counts."""
    cases = NODE_CASES.values()
    plain = [case for case in cases if is_plain(case)]
    ours, theirs = sum(map(kiln_passes, cases)), sum(map(onnx_runtime_passes, cases))
    ours_plain = sum(map(kiln_passes, plain))
    print(f"\nof {len(cases)} node cases, Kiln passes {ours} and ONNX Runtime {theirs}")
    print(f"of {len(plain)} on plain numeric tensors, Kiln passes {ours_plain}")
    assert theirs > len(cases) / 2, "ONNX Runtime is not being run properly"
    assert ours >= theirs
    assert ours_plain >= 0.95 * len(plain)


def is_missing(schema):
    node = onnx.helper.make_node(schema.name, [], ["y"], domain=schema.domain)
    with pytest.raises(kiln.KilnError) as caught:
        oracle.load(onnx.helper.make_model(onnx.helper.make_graph([node], "g", [], [])))
    return "that Kiln does not support" in str(caught.value)


def test_the_manual_lists_exactly_the_refused_operators():
    assert {schema.name for schema in onnx.defs.get_all_schemas() if is_missing(schema)} == REFUSED
