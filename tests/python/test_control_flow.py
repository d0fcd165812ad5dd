"""Branches, loops, sequences and optionals, against ONNX Runtime."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

import kiln
import oracle
from onnx_text import parse

RNG = np.random.default_rng(0)
CONSTANTS = "<int64 zero = {0}, int64 one = {1}, int64[1] first = {0}, int64[1] second = {1}>"


def floats(*shape):
    return RNG.standard_normal(shape).astype(np.float32)


def model(ports, nodes, opset=18, **weights):
    return parse(opset, f"{ports} {CONSTANTS} {{ {nodes} }}", **weights)


def loop(carried, results, nodes):
    """The attribute of a Loop that goes on for as long as its trip count says."""
    return f"""<body = body (int64 i, bool c, {carried}) => (bool on, {results}) {{
        on = Identity(c) {nodes} }}>"""


def branches(then, otherwise, kind="float[]"):
    return f"""<then_branch = a () => ({kind} t) {{ {then} }},
                else_branch = b () => ({kind} e) {{ {otherwise} }}>"""


@pytest.mark.parametrize(("axis", "count"), [(0, "steps"), (1, "steps"), (0, "two")])
def test_the_inputs_of_all_steps_are_projected_ahead_of_the_loop(axis, count):
    """Unless the loop may read only some of them."""
    cell = f"""xi = Gather<axis={axis}>(x, i) p = MatMul(xi, wx) q = Add(p, bias)
               r = MatMul(h, wh) s = Add(q, r) next = Tanh(s) part = Identity(next)"""
    body = loop("float[n,6] h", "float[n,6] next, float[n,6] part", cell)
    net = model(
        f"(float[{'n,t' if axis else 't,n'},4] x, float[n,6] h0) => (float[] last, float[] all)",
        f"""sizes = Shape(x) steps = Gather(sizes, {"one" if axis else "zero"}) two = Add(one, one)
            last, all = Loop({count}, "", h0) {body}""",
        wx=floats(4, 6),
        wh=floats(6, 6) / 3,
        bias=floats(6),
    )
    layers = oracle.compare(net, {"x": floats(5, 5, 4), "h0": floats(5, 6)})
    calls = [layer.calls for layer in layers if layer.op == "MatMul"]
    assert calls == ([1, 5] if count == "steps" else [2, 2])


def recurrence():
    cell = """xi = Gather<axis=1>(x, i) p = MatMul(h, wt) s = Add(p, bias) r = Relu(s)
              next = Add(r, xi) part = Identity(next)"""
    body = loop("float[] h", "float[] next, float[] part", cell)
    return model(
        "(float[n,t,16] x, int64 steps) => (float[] last, float[] all)",
        f"wt = Transpose(w) h0 = Gather<axis=1>(x, zero) last, all = Loop(steps, , h0) {body}",
        w=floats(16, 16) / 4,
        bias=floats(16),
    )


def test_a_body_is_fused_and_its_layers_are_summed():
    inputs = [{"x": floats(n, 9, 16), "steps": steps} for n, steps in [(1, 1), (2, 3), (3, 9)]]
    layers = oracle.compare(recurrence(), *inputs)
    inner = {layer.op: layer for layer in layers if layer.within == "last"}
    assert set(inner) == {"Gather", "MatMul", "Add", "SequenceInsert"}
    assert (inner["MatMul"].kernel, inner["MatMul"].calls) == ("gemm", 9)
    assert inner["MatMul"].multiply_adds == 9 * 3 * 16 * 16


def test_no_iteration_gives_the_first_values_and_empty_stacks():
    x = floats(2, 4, 16)
    outputs = oracle.load(recurrence()).run({"x": x, "steps": 0})
    np.testing.assert_array_equal(outputs["last"], x[:, 0])
    assert outputs["all"].shape == (0, 2, 16)


def test_an_error_names_the_loop_and_the_model_still_runs():
    loaded = oracle.load(recurrence())
    with pytest.raises(kiln.KilnError, match=r"'last' \(Loop\): node 'xi' \(Gather\)"):
        loaded.run({"x": floats(2, 4, 16), "steps": 5})
    assert loaded.run({"x": floats(2, 4, 16), "steps": 4})["all"].shape == (4, 2, 16)


def test_plans_do_not_multiply_with_iterations_or_contents():
    step = """lo = Unsqueeze(i, first) hi = Add(lo, second) row = Slice(x, lo, hi)
              at = NonZero(row) count = Size(at) next = Add(total, count)"""
    body = loop("int64 total", "int64 next", step)
    loaded = oracle.load(
        model("(float[n,1] x, int64 k) => (int64 y)", f"y = Loop(k, , zero) {body}")
    )
    sizes = set()
    for steps in 10, 500, 300:
        x = RNG.integers(0, 2, (500, 1)).astype(np.float32)
        x[:2, 0] = 0, 1
        assert loaded.run({"x": x, "k": steps})["y"] == 2 * x[:steps].sum()
        sizes.add(loaded.memory()["plan_bytes"])
    assert len(sizes) == 1


def test_runs_share_a_cache_that_overflows():
    """Each iteration has a new shape, so plans are evicted while other runs use them."""
    body = loop("float[] v", "float[] n", "r = Abs(v) n = Concat<axis=0>(r, x)")
    graph = model("(float[1] x, int64 k) => (float[] y)", f"y = Loop(k, , x) {body}")
    loaded = oracle.load(graph)
    with ThreadPoolExecutor(3) as pool:
        runs = pool.map(lambda k: loaded.run({"x": np.float32([-k]), "k": k}), range(2500, 2506))
        for k, outputs in enumerate(runs, 2500):
            assert outputs["y"].tolist() == [k] * k + [-k]
    assert loaded.memory()["plan_bytes"] <= 65 << 20


@pytest.mark.parametrize(
    "step",
    [
        "p = Concat<axis=0>(a, x) q = Identity(b)",  # one grows
        "p = Identity(b) q = Concat<axis=1>(a, a)",  # both do, one an iteration later
        "p = Identity(b) q = Identity(a)",
        "p = Unsqueeze(a, first) q = Add(b, p)",  # ranks change
        "s = Shape(a) t = Add(s, s) p = ConstantOfShape(t) q = Cast<to=1>(t)",
        "p = Identity(a) q = Identity(a)",
    ],
)
def test_carried_shapes_may_change(step):
    body = loop("float[] a, float[] b", "float[] p, float[] q", step)
    graph = model(
        "(float[2,3] x, int64 k) => (float[] y, float[] z, int64[] size)",
        f"m = Neg(x) y, z = Loop(k, , x, m) {body} size = Shape(y)",
    )
    oracle.compare(graph, *({"x": floats(2, 3), "k": k} for k in (3, 0, 1, 4, 3)))


def test_loops_and_branches_nest():
    choice = branches("t = Mul(v, x)", "e = Sub(v, x)")
    inner = loop("float[] v", "float[] w", f"m = Max(i, one) b = Equal(m, one) w = If(b) {choice}")
    inner = inner.replace("bool c", "bool c2").replace("(c)", "(c2)").replace(" on =", " on2 =")
    inner = inner.replace("bool on", "bool on2")
    outer = f"""<body = outer (int64 j, bool c, float[] u) => (bool on, float[] n, float[] part) {{
        n = Loop(j, , u) {inner} part = Neg(n) on = Less(j, limit) }}>"""
    graph = model(
        "(float[n] x, int64 limit, bool go) => (float[] y, float[] z)",
        f"y, z = Loop(, go, x) {outer}",
    )
    oracle.compare(graph, *({"x": floats(3), "limit": n, "go": True} for n in (0, 5, 2)))


def test_branches_share_packed_weights():
    choice = branches("t = MatMul(x, w)", "m = Neg(x) p = MatMul(m, w) e = Tanh(p)")
    graph = model("(float[n,64] x, bool c) => (float[] y)", f"y = If(c) {choice}", w=floats(64, 64))
    oracle.compare(graph, *({"x": floats(2, 64), "c": c} for c in (True, False)))
    loaded, sizes = oracle.load(graph), set()
    for c in True, False:
        loaded.run({"x": floats(2, 64), "c": c})
        sizes.add(loaded.memory()["packed_bytes"])
    assert len(sizes) == 1
    assert loaded.memory()["weight_bytes"] == 64 * 64 * 4


@pytest.mark.parametrize(("other", "count"), [("Neg", 1), ("Abs", 2)])
def test_equal_branches_are_merged(other, count):
    choices = [branches("t = Relu(x)", f"e = {op}(x)") for op in ("Neg", other)]
    graph = model(
        "(float[n] x, bool c) => (float[] y)",
        f"p = If(c) {choices[0]} q = If(c) {choices[1]} y = Add(p, q)",
    )
    layers = oracle.compare(graph, {"x": floats(4), "c": False})
    assert [layer.op for layer in layers].count("If") == count


def test_an_invalid_branch_fails_only_when_it_is_taken():
    choice = branches("t = Squeeze(x, second)", "e = Relu(x)")
    loaded = oracle.load(model("(float[n,3] x, bool c) => (float[] y)", f"y = If(c) {choice}"))
    assert loaded.run({"x": floats(2, 3), "c": False})["y"].shape == (2, 3)
    with pytest.raises(kiln.KilnError, match=r"\(If\).*\(Squeeze\)"):
        loaded.run({"x": floats(2, 3), "c": True})


def test_convolutions_are_fused_after_a_branch_that_may_squeeze():
    choice = branches("t = Squeeze(x, second)", "e = Identity(x)")
    graph = model(
        "(float[n,k,8,6,6] x) => (float[] y)",
        f"""s = Shape<start=1, end=2>(x) c = Equal(s, second) v = If(c) {choice} r = Neg(v)
            a = Conv(r, w) b = Relu(a) d = Conv(b, w) y = Sigmoid(d)""",
        w=floats(8, 8, 1, 1),
    )
    layers = oracle.compare(graph, {"x": floats(2, 1, 8, 6, 6)})
    assert [layer.kernel for layer in layers if layer.op == "Conv"] == ["conv_pointwise"] * 2
    assert "Relu" not in [layer.op for layer in layers]
    assert oracle.load(graph).signature.outputs[0].type == "float32"


SCAN_BODY = """body = body (float[] s, float[] a, float[] b) => (float[] next, float[] part) {
    p = Mul(s, a) next = Add(p, b) part = Neg(next) }"""


@pytest.mark.parametrize(
    "attributes",
    [
        "scan_input_directions = [1, 0]",
        "scan_input_axes = [0, -1], scan_output_axes = [-1]",
        "scan_input_axes = [1, 0], scan_output_directions = [1]",
    ],
)
def test_scan(attributes):
    graph = model(
        "(float[n] h, float[n,n] u, float[n,n] v) => (float[] y, float[] z)",
        f"y, z = Scan(h, u, v) <num_scan_inputs = 2, {attributes}, {SCAN_BODY}>",
    )
    oracle.compare(graph, *({"h": floats(n), "u": floats(n, n), "v": floats(n, n)} for n in (1, 4)))


def test_scan_of_opset_8_has_a_length_for_each_row():
    graph = parse(
        8,
        f"""(int64[3] n, float[3,2] h, float[3,4,2] u, float[3,4,2] v) => (float[] y, float[] z) {{
        y, z = Scan(n, h, u, v) <num_scan_inputs = 2, directions = [0, 1], {SCAN_BODY}> }}""",
    )
    inputs = {"n": [4, 1, 3], "h": floats(3, 2), "u": floats(3, 4, 2), "v": floats(3, 4, 2)}
    oracle.compare(graph, inputs)


@pytest.mark.parametrize(
    "nodes",
    [
        "s = SplitToSequence<axis=1>(x, k) y = SequenceAt(s, one)",
        "s = SplitToSequence<keepdims=0>(x) y = SequenceAt(s, k)",
        "s = SplitToSequence<axis=-1, keepdims=0>(x) y = ConcatFromSequence<axis=1, new_axis=1>(s)",
        "s = SplitToSequence(x) t = SequenceErase(s, k) y = ConcatFromSequence<axis=1>(t)",
        """s = SplitToSequence(x) t = SequenceInsert(s, x, k) u = SequenceInsert(s, x)
           a = ConcatFromSequence<axis=0>(t) b = ConcatFromSequence<axis=0>(u) y = Sub(a, b)""",
        "m = Neg(x) s = SequenceConstruct(x, m, m) y = SequenceAt(s, k)",
        "s = SplitToSequence(x, k) n = SequenceLength(s) y = Cast<to=1>(n)",
    ],
)
def test_sequences_whose_length_or_positions_are_data(nodes):
    graph = model("(float[n,m] x, int64 k) => (float[] y)", nodes)
    oracle.compare(graph, {"x": floats(3, 5), "k": 2}, {"x": floats(4, 2), "k": 1})


def appending():
    body = loop("seq(float[]) s", "seq(float[]) t", "t = SequenceInsert(s, x)")
    ports = "(seq(float[n]) items, float[n] x, int64 k) => (seq(float[]) y, int64 count)"
    return model(ports, f"y = Loop(k, , items) {body} count = SequenceLength(items)")


def test_sequences_as_inputs_and_outputs():
    loaded, x = oracle.load(appending()), floats(2)
    assert [info.sequence for info in loaded.signature.inputs] == [True, False, False]
    for items, k in ([], 0), ([floats(3), floats(0)], 2), ([], 200_000):
        outputs = loaded.run({"items": items, "x": x, "k": k}, ["count"] if k > 9 else [])
        assert outputs["count"] == len(items)
        if k <= 9:
            assert [list(y) for y in outputs["y"]] == [list(y) for y in items + [x] * k]
    with pytest.raises(kiln.KilnError, match="input 'items' has shape"):
        loaded.run({"items": [x, floats(2, 2)], "x": x, "k": 0})
    with pytest.raises(kiln.KilnError, match="input 'items' is missing"):
        loaded.run({"x": x, "k": 0})


def test_optionals_as_inputs_and_outputs():
    choice = branches("v = OptionalGetElement(o) t = Add(v, x)", "e = Identity(x)")
    graph = model(
        "(optional(float[2]) o, float[2] x) => (float[] y, optional(float[2]) same)",
        f"c = OptionalHasElement(o) y = If(c) {choice} same = Identity(o)",
    )
    loaded, x = oracle.load(graph), floats(2)
    given, absent = loaded.run({"o": x, "x": x}), loaded.run({"x": x})
    np.testing.assert_array_equal([given["y"], given["same"], absent["y"]], [2 * x, x, x])
    assert absent["same"] is None


@pytest.mark.parametrize("step", ["n = Identity(x)", "n = Neg(v)"])
def test_an_endless_loop_ends_at_its_deadline(step):
    body = loop("float[] v", "float[] n", step)
    graph = model("(float[2] x, bool go) => (float[] y)", f"m = Abs(x) y = Loop(, go, m) {body}")
    with pytest.raises(kiln.KilnError, match="deadline"):
        oracle.load(graph).run({"x": floats(2), "go": True}, timeout=0.02)


@pytest.mark.parametrize(
    "step", ["n = Concat<axis=0>(v, v) p = Identity(x)", "n = Neg(v) p = Abs(v)"]
)
def test_an_endless_loop_ends_at_the_memory_limit(step):
    body = loop("float[] v", "float[] n, float[] p", step)
    graph = model("(float[2] x, bool go) => (float[] y, float[] z)", f"y, z = Loop(, go, x) {body}")
    loaded = kiln.Model(graph.SerializeToString(), oracle.context(), max_run_bytes=1 << 20)
    with pytest.raises(kiln.KilnError, match="max_run_bytes"):
        loaded.run({"x": floats(2), "go": True})
    assert loaded.memory()["activation_bytes"] < 4 << 20


@pytest.mark.parametrize(
    ("trips", "step", "obstacle"),
    [
        ("k, ", "n = Tanh(v)", None),
        ("k, ", f"b = Less(i, one) n = If(b) {branches('t = Add(v, x)', 'e = Neg(v)')}", None),
        ("k, ", "n = Softmax<axis=0>(v)", "node 'n' (Softmax)"),
        ("k, ", "n = CumSum(v, zero)", "node 'n' (CumSum)"),
        ("k, ", "f = Cast<to=1>(rows) n = Add(v, f)", "the batch's size"),
        ("k, ", f"b = Less(rows, k) n = If(b) {branches('t = Abs(v)', 'e = Neg(v)')}", "batch"),
        ("rows, ", "n = Tanh(v)", "node 'y' (Loop)"),
    ],
)
def test_rows_are_followed_through_loops(trips, step, obstacle):
    body = loop("float[] v", "float[] n, float[] p", f"{step} p = Neg(v)")
    graph = model(
        "(float[n,4] x, int64 k) => (float[] y, float[] z)",
        f"""s = Shape(x) rows = Gather(s, zero) y, all = Loop({trips}, x) {body}
            z = Transpose<perm=[1,0,2]>(all)""",
    )
    found = oracle.load(graph).signature.batch_dependence
    assert obstacle in found if obstacle else found is None, found


def test_the_command_line(cli, tmp_path):
    onnx.save(appending(), tmp_path / "model.onnx")
    arrays = {"a": floats(1), "b": floats(3), "x": floats(2), "k": np.array(1)}
    for name, array in arrays.items():
        np.save(tmp_path / f"{name}.npy", array)
    inputs = [f"--input={pair}.npy" for pair in ("items=a", "items=b", "x=x", "k=k")]
    cli("run", "model.onnx", *inputs, "--output-dir=out", cwd=tmp_path)
    for index, name in enumerate("abx"):
        np.testing.assert_array_equal(np.load(tmp_path / f"out/y/{index}.npy"), arrays[name])
    report = json.loads(cli("explain", "model.onnx", *inputs, "--json", cwd=tmp_path).stdout)
    assert ("SequenceInsert", "y") in [(each["op"], each["within"]) for each in report["layers"]]

    (tmp_path / "models/m/1").mkdir(parents=True)
    onnx.save(appending(), tmp_path / "models/m/1/model.onnx")
    done = cli("check", "models", cwd=tmp_path, status=1)
    assert "input 'items' is a sequence" in done.stdout + done.stderr
