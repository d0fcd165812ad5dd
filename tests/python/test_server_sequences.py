"""Sequence batching: ids, slots, control inputs, state, and the ways in which a sequence ends."""

import struct
import time

import numpy as np
import pytest
from tritonclient.utils import InferenceServerException

import oracle
from onnx_text import parse
from scheduling import AN_HOUR, ENDLESS, Callers, gated, gated_inputs, wait_until
from sequence_models import STATE, digit, digits, sequence_config
from serving import PATIENCE, serve_repository, write_files
from streaming import mark, open_stream

ID_TYPES = ["int32", "uint32", "int64", "uint64", "string"]
NO_START = "must specify the START flag on the first request of the sequence"
FLAGS = """
    control_input { name: "a" control { kind: CONTROL_SEQUENCE_START int32_false_true: [5, 7] } }
    control_input { name: "b" control { kind: CONTROL_SEQUENCE_END fp32_false_true: [-1, 0.5] } }
    control_input { name: "c" control { kind: CONTROL_SEQUENCE_READY bool_false_true: [0, 1] } }"""


def echo(**types):
    """Gives each input back, under its name in capitals."""
    types = {"x": "float"} | types
    inputs = ", ".join(f"{kind}[n, 1] {name}" for name, kind in types.items())
    outputs = ", ".join(f"{kind}[n, 1] {name.upper()}" for name, kind in types.items())
    nodes = "\n".join(f"{name.upper()} = Identity({name})" for name in types)
    return parse(18, f"({inputs}) => ({outputs}) {{ {nodes} }}")


def history(kind):
    return parse(
        18,
        f"""({kind}[n, 1] x, {kind}[n, k] old) => ({kind}[n, m] new) {{
            new = Concat<axis = 1>(old, x)
        }}""",
    )


def history_config(data_type, initial=""):
    state = f'input_name: "old" output_name: "new" data_type: {data_type} dims: [-1]'
    initial = initial and f"initial_state {{ data_type: {data_type} {initial} }}"
    return sequence_config(f"state {{ {state} {initial} }}")


def recurrent():
    """Two states of fixed shape, whose first size is not a batch's."""
    rng = np.random.default_rng(0)
    return parse(
        18,
        """(float[1, 3] x, float[2, 1, 4] h, float[2, 1, 4] c)
            => (float[2, 1, 4] y, float[2, 1, 4] hn, float[2, 1, 4] cn) {
            heard = MatMul(x, w)
            recalled = MatMul(h, r)
            cn = Sum(heard, recalled, c)
            hn = Tanh(cn)
            y = Mul(hn, cn)
        }""",
        w=rng.standard_normal((3, 4), np.float32),
        r=rng.standard_normal((2, 4, 4), np.float32),
    )


def centred():
    """A batch would change each row's answer."""
    return parse(
        18,
        """(float[n, 1] x, float[n, 1] old) => (float[n, 1] y, float[n, 1] new) {
            new = Add(old, x)
            top = ReduceMax(new)
            y = Sub(new, top)
        }""",
    )


def oldest(candidates, size):
    return f"""{STATE} oldest {{ max_candidate_sequences: {candidates}
        preferred_batch_size: [{size}] max_queue_delay_microseconds: {AN_HOUR} }}"""


MODELS = {
    "digits": (digits(), sequence_config(rows=64)),
    "shown": (digits(), sequence_config() + 'output [{ name: "y" }, { name: "new" }]'),
    "slots": (digits(), sequence_config(rows=2, instances=2)),
    "single": (digits(), sequence_config(rows=1)),
    "crowded": (digits(), sequence_config(rows=1)),
    "brief": (digits(), sequence_config(rows=1, idle=20_000)),
    "oldest": (digits(), sequence_config(oldest(3, 3))),
    "direct": (
        digits(),
        sequence_config(
            f"{STATE} direct {{ minimum_slot_utilization: 0.5 "
            f"max_queue_delay_microseconds: {AN_HOUR} }}"
        ),
    ),
    "centred": (centred(), sequence_config(oldest(4, 4))),
    "gated": (gated(), sequence_config("", rows=0)),
    "flags": (echo(a="int32", b="float", c="bool"), sequence_config(FLAGS)),
    "zeros": (history("int32"), history_config("TYPE_INT32", "dims: [0] zero_data: true")),
    "unset": (history("int32"), history_config("TYPE_INT32")),
    "filed": (history("int32"), history_config("TYPE_INT32", 'dims: [2] data_file: "first"')),
    "words": (history("string"), history_config("TYPE_STRING", 'dims: [2] data_file: "first"')),
    "cell": (
        recurrent(),
        sequence_config(
            'state [{ input_name: "h" output_name: "hn" data_type: TYPE_FP32 dims: [2, 1, 4] },'
            '{ input_name: "c" output_name: "cn" data_type: TYPE_FP32 dims: [2, 1, 4] }]',
            rows=0,
        ),
    ),
} | {
    kind: (
        echo(id=kind),
        sequence_config(
            'control_input { name: "id" control { kind: CONTROL_SEQUENCE_CORRID '
            f"data_type: TYPE_{kind.upper()} }} }}"
        ),
    )
    for kind in ID_TYPES
}


def files_of(models):
    files = {f"{name}/1/model.onnx": model for name, (model, _) in models.items()}
    return files | {f"{name}/config.pbtxt": config for name, (_, config) in models.items()}


@pytest.fixture(scope="module")
def server(kiln_program, tmp_path_factory):
    files = files_of(MODELS) | {
        "filed/initial_state/first": np.int32([8, 9]).tobytes(),
        "words/initial_state/first": struct.pack("<I2sI", 2, b"hi", 0),
    }
    with serve_repository(kiln_program, tmp_path_factory.mktemp("models"), files) as running:
        assert "failed to load" not in running.log, running.log
        yield running


@pytest.fixture(params=["http", "grpc"])
def callers(request, server):
    return Callers(server, request.param)


def number(result):
    return result.as_numpy("y").item()


def step(callers, model, value, *flags, **named):
    return number(callers.infer(model, digit(value), **mark(*flags, **named)))


def test_interleaved_sequences_keep_their_own_state(callers):
    ids = [7, "7", 2**63 - 1, "é" * 300]
    for i, sequence in enumerate(ids, 1):
        assert step(callers, "digits", i, sequence, start=True) == i
    for i, sequence in enumerate(ids, 1):
        assert step(callers, "digits", 9, sequence) == 10 * i + 9
    for i, sequence in enumerate(ids, 1):
        assert step(callers, "digits", 0, sequence, end=True) == 100 * i + 90
        with pytest.raises(InferenceServerException, match=NO_START):
            step(callers, "digits", 0, sequence)


@pytest.mark.parametrize(
    ("arrays", "options", "message"),
    [
        (digit(1), {}, "must specify a non-zero or non-empty correlation ID"),
        (digit(1), mark(404), f"sequence 404 to model 'digits' {NO_START}"),
        (digit(1), mark("a" * 1025, start=True), "has 1025 bytes, but may have at most 1024"),
        ({"x": np.ones((2, 1), np.float32)}, mark(1, start=True), "must specify batch-size 1"),
        (digit(1) | {"old": np.float32([[1]])}, mark(1, start=True), "has no input 'old'"),
        (digit(1), mark(1, start=True) | {"outputs": ["new"]}, "has no output 'new'"),
    ],
)
def test_refusals(callers, arrays, options, message):
    with pytest.raises(InferenceServerException, match=message) as error:
        callers.infer("digits", arrays, **options)
    assert error.value.status() in ("400", "StatusCode.INVALID_ARGUMENT")


def test_clients_see_neither_controls_nor_state(server):
    for model, outputs in [("digits", "y"), ("flags", "XABC")]:
        metadata = server.client.get_model_metadata(model)
        assert [tensor["name"] for tensor in metadata["inputs"]] == ["x"]
        assert [tensor["name"] for tensor in metadata["outputs"]] == list(outputs)


def test_a_listed_state_output_can_be_asked_for(callers):
    callers.infer("shown", digit(1), outputs=["y"], **mark(1, start=True))
    assert callers.infer("shown", digit(2), outputs=["new"], **mark(1)).as_numpy("new") == 12
    result = callers.infer("shown", digit(3), **mark(1, end=True))
    assert result.as_numpy("y") == result.as_numpy("new") == 123


def test_flags_take_the_configured_values(callers):
    for start, end in [(True, False), (False, False), (False, True), (True, True)]:
        result = callers.infer("flags", digit(0), **mark(1, start, end))
        found = [result.as_numpy(name).tolist() for name in "ABC"]
        assert found == [[[7 if start else 5]], [[0.5 if end else -1]], [[True]]]


@pytest.mark.parametrize("kind", ID_TYPES)
def test_the_model_gets_the_id(callers, kind):
    def echoed(sequence):
        return callers.infer(kind, digit(0), **mark(sequence, True, True)).as_numpy("ID").item()

    if kind == "string":
        assert echoed("call-7") == b"call-7"
    else:
        largest = min(np.iinfo(kind).max, 2**63 - 1)
        assert echoed(largest) == largest
    with pytest.raises(InferenceServerException, match="takes it as"):
        echoed(7 if kind == "string" else "7")
    if kind.endswith("32"):
        with pytest.raises(InferenceServerException, match="does not fit input 'id'"):
            echoed(largest + 1)


@pytest.mark.parametrize(
    ("model", "first", "values"),
    [
        ("zeros", [], np.int32([1, 2, 3])),
        ("unset", [0], np.int32([1, 2, 3])),
        ("filed", [8, 9], np.int32([1, 2, 3])),
        ("words", [b"hi", b""], np.array([b"a" * 5000, b"", b"c\0d"], object)),
    ],
)
def test_state_grows_from_its_initial_value(callers, model, first, values):
    for i in range(3):
        result = callers.infer(model, {"x": values[None, i : i + 1]}, **mark(1, i == 0, i == 2))
        assert result.as_numpy("new").tolist() == [first + values[: i + 1].tolist()]


def test_a_recurrent_cell_equals_onnx_runtime_stepped_by_hand(callers):
    reference = oracle.reference(recurrent())
    h = c = np.zeros((2, 1, 4), np.float32)
    for i, x in enumerate(np.random.default_rng(1).standard_normal((4, 1, 3), np.float32)):
        y, h, c = reference({"x": x, "h": h, "c": c}).values()
        result = callers.infer("cell", {"x": x}, **mark(1, i == 0, i == 3))
        np.testing.assert_allclose(result.as_numpy("y"), y, atol=1e-5)


def test_a_stream_keeps_each_sequence_in_order(server):
    """Twelve sequences share four slots, and each id is used again at once."""
    values = np.random.default_rng(2).integers(10, size=(3, 12, 6))
    order = [
        (r, s, i) for r in range(3) for s0 in (0, 4, 8) for i in range(6) for s in range(s0, s0 + 4)
    ]
    with open_stream(server) as stream:
        for r, s, i in order:
            stream.send("slots", digit(values[r, s, i]), **mark(s + 1, i == 0, i == 5))
        for r, s, i in order:
            assert number(stream.reply()) == int("".join(map(str, values[r, s, : i + 1])))


@pytest.mark.parametrize(("model", "size"), [("oldest", 3), ("direct", 2)])
def test_sequences_share_batches(callers, model, size):
    before = callers.batches(model).get(size, 0)
    for i, factor in enumerate([1, 11, 111]):
        ids = range(1, size + 1)
        futures = [callers.start(model, digit(s), **mark(s, i == 0, i == 2)) for s in ids]
        assert [number(future.result(PATIENCE)) for future in futures] == [factor * s for s in ids]
    assert callers.batches(model) == {size: before + 3}


def test_a_model_whose_rows_mix_runs_each_alone(server, callers):
    futures = [callers.start("centred", digit(s), **mark(s, True, True)) for s in range(1, 5)]
    assert [number(future.result(PATIENCE)) for future in futures] == [0] * 4
    assert "model 'centred': each request runs unbatched" in server.log


def test_the_backlog_takes_slots_in_turn(callers):
    for sequence in range(1, 5):
        step(callers, "slots", sequence, sequence, start=True)
    fifth = callers.enqueue("slots", digit(5), **mark(5, start=True))
    sixth = callers.enqueue("slots", digit(6), **mark(6, True, True))
    assert step(callers, "slots", 0, 1) == 10
    assert callers.pending("slots") == 2
    step(callers, "slots", 0, 2, end=True)
    assert number(fifth.result(PATIENCE)) == 5
    assert callers.pending("slots") == 1
    assert [step(callers, "slots", 0, s, end=True) for s in (1, 3, 4, 5)] == [100, 30, 40, 50]
    assert number(sixth.result(PATIENCE)) == 6


def test_the_backlog_is_bounded(server):
    callers = Callers(server, "http")
    step(callers, "crowded", 1, "holder", start=True)
    with open_stream(server) as stream:
        # A stream takes this many at once only after it has seen how small the replies are.
        stream.send("digits", digit(1), **mark(1, True, True))
        assert number(stream.reply()) == 1
        for i in range(1024):
            stream.send("crowded", digit(1), **mark(i + 1, True, True))
        wait_until(lambda: callers.pending("crowded") == 1024)
        with pytest.raises(InferenceServerException, match="1024 sequences wait for a slot"):
            step(callers, "crowded", 1, "late", start=True)
        assert step(callers, "crowded", 2, "holder", end=True) == 12
        assert [number(stream.reply()) for _ in range(1024)] == [1] * 1024


def test_a_wait_that_runs_out_ends_the_sequence(server, callers):
    step(callers, "single", 1, 1, start=True)
    with pytest.raises(InferenceServerException, match="Request timeout expired"):
        callers.infer("single", digit(2), timeout=1000, **mark(2, start=True))
    with pytest.raises(InferenceServerException, match=r"(?i)deadline"):
        Callers(server, "grpc").infer(
            "single", digit(3), client_timeout=0.05, **mark(3, True, True)
        )
    wait_until(lambda: callers.pending("single") == 0)
    assert step(callers, "single", 0, 1, end=True) == 10
    with pytest.raises(InferenceServerException, match=NO_START):
        step(callers, "single", 0, 2)


def test_an_idle_sequence_ends_and_frees_its_slot(callers):
    began = time.monotonic()
    step(callers, "brief", 1, 1, start=True)
    assert step(callers, "brief", 2, 2, True, True) == 2
    assert time.monotonic() - began >= 0.02
    with pytest.raises(InferenceServerException, match="idle for 20000 microseconds"):
        step(callers, "brief", 1, 1)


def test_a_failed_request_leaves_the_state(callers):
    step(callers, "digits", 1, 1, start=True)
    with pytest.raises(InferenceServerException, match="Gather"):
        step(callers, "digits", 99, 1)
    assert step(callers, "digits", 2, 1) == 12


@pytest.mark.parametrize("flag", ["start", "end"])
def test_no_sequence_outlives_a_failed_start_or_end(callers, flag):
    step(callers, "single", 1, 1, start=True)
    with pytest.raises(InferenceServerException, match="Gather"):
        step(callers, "single", 99, 1, **{flag: True})
    with pytest.raises(InferenceServerException, match=NO_START):
        step(callers, "single", 2, 1)
    assert step(callers, "single", 3, 2, True, True) == 3


def test_a_second_start_resets_the_state(server, callers):
    step(callers, "single", 1, "again", start=True)
    assert step(callers, "single", 2, "again", start=True) == 2
    assert step(callers, "single", 3, "again", end=True) == 23
    server.wait_for('sequence "again" starts again before it has ended')


def test_a_cancel_fails_the_requests_that_would_build_on_it(server, callers):
    callers.infer("gated", gated_inputs(), **mark(1, start=True))
    with open_stream(server) as stream:
        stream.send("gated", gated_inputs(size=ENDLESS), **mark(1))
        for other in 2, 3:  # whole, so that neither keeps the slot if it runs before its cancel
            stream.send("gated", gated_inputs(), **mark(other, True, True))
        wait_until(lambda: callers.pending("gated") == 2)
        follower = callers.enqueue("gated", gated_inputs(), **mark(1))
        restart = callers.enqueue("gated", gated_inputs(5), **mark(1, True, True))
    with pytest.raises(InferenceServerException, match="an earlier request in it did not run"):
        follower.result(PATIENCE)
    assert number(restart.result(PATIENCE)) == 5


def test_a_reload_ends_sequences_with_an_error(kiln_program, tmp_path):
    files = files_of({"digits": MODELS["digits"]})
    flags = ["--model-control-mode=explicit", "--load-model=digits", "--threads=1"]
    with serve_repository(kiln_program, tmp_path, files, *flags) as server:
        callers = Callers(server, "grpc")
        step(callers, "digits", 1, 1, start=True)
        server.client.load_model("digits")
        assert step(callers, "digits", 2, 1) == 12  # nothing had changed

        write_files(tmp_path, {"digits/2/model.onnx": digits()})
        server.client.load_model("digits")
        with pytest.raises(InferenceServerException, match="the model was loaded anew"):
            step(callers, "digits", 3, 1)
        server.wait_for("version 1, is unloaded, which ends 1 open sequence")
        assert step(callers, "digits", 4, 1, start=True) == 4


def state(extra="", names='input_name: "old" output_name: "new"', dims=1):
    return f"state {{ {names} dims: [{dims}] {extra} }}"


def control(body):
    return f'control_input {{ name: "old" {body} }}'


MISTAKES = {
    state(names='input_name: "olds" output_name: "new"'): "no input 'olds'; did you mean 'old'?",
    state(names='input_name: "old" output_name: "z"'): "no output 'z'; it has 'y', 'new'",
    state() * 2: "names input 'old' twice",
    state("data_type: TYPE_INT32"): "write: data_type: TYPE_FP32",
    state(dims="-1, 1"): "but shape [-1,1] in the model; write: dims: [1]",
    state("initial_state { dims: [2] zero_data: true }"): "needs fixed sizes that fit [1]",
    state('initial_state { dims: [1] data_file: "short" }'): "initial_state/short: it has 3 bytes",
    state('initial_state { dims: [1] data_file: "absent" }'): "initial_state/absent",
    state('initial_state { dims: [1] data_file: "../../x" }'): "leads out of the model's folder",
    control(""): "has 0 control blocks",
    control("control { int32_false_true: [0, 1] }"): "write: fp32_false_true: [0, 1]",
    control("control { fp32_false_true: [1] }"): "one value for false and one for true",
    control("control { kind: CONTROL_SEQUENCE_CORRID }"): "a sequence id must be a string",
    state() + "direct { minimum_slot_utilization: 2 }": "must be from 0 to 1",
    state() + "oldest { max_candidate_sequences: -1 }": "is negative",
    state() + "iterative_sequence: true": "needs a decoupled model",
}


def test_mistakes_in_the_config_are_named(kiln_program, tmp_path):
    models = {f"m{i}": (digits(), sequence_config(text)) for i, text in enumerate(MISTAKES)}
    files = files_of(models) | {f"{name}/initial_state/short": b"abc" for name in models}
    with serve_repository(
        kiln_program, tmp_path, files | files_of({"ok": MODELS["digits"]})
    ) as server:
        for name, expected in zip(models, MISTAKES.values(), strict=True):
            message = server.get(f"/v2/models/{name}").error(503)
            assert "config.pbtxt: line 5: " in message
            assert expected in message
