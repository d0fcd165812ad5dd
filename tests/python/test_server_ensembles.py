"""Ensembles: how tensors and a request's settings pass through steps, and what loading refuses."""

import numpy as np
import pytest
from tritonclient.utils import InferenceServerException

from cli_models import identity
from onnx_text import parse
from scheduling import AN_HOUR, ENDLESS, Callers, gated, gated_inputs, inputs_of, wait_until
from sequence_models import digits, sequence_config
from server_models import affine
from serving import PATIENCE, serve_repository, write_files
from streaming import mark, open_stream

X = np.float32([[2, 4, 8], [-6, 0, 1]])
CHAIN = 3000


def port(side, name, dims="3", data_type="FP32", extra=""):
    return f'{side} {{ name: "{name}" data_type: TYPE_{data_type} dims: [{dims}] {extra} }}'


def ends(dims="3", outputs="y", rows=4, data_type="FP32"):
    ports = [port("output", name, dims, data_type) for name in outputs]
    return f"max_batch_size: {rows} {port('input', 'x', dims, data_type)} {' '.join(ports)}"


def step(model, inputs="x:x", outputs="y:y", version=-1):
    """Each map is written as "MODEL'S:ENSEMBLE'S ..."."""
    maps = [
        '{}_map {{ key: "{}" value: "{}" }}'.format(side, *pair.split(":"))
        for side, pairs in [("input", inputs), ("output", outputs)]
        for pair in pairs.split()
    ]
    return f'step {{ model_name: "{model}" model_version: {version} {" ".join(maps)} }}'


def ensemble(interface, *steps):
    """The interface is on line 1, and step N on line N + 1."""
    return "\n".join([f'platform: "ensemble" {interface} ensemble_scheduling {{', *steps, "}"])


def half(x, offset=2):
    return x / 2 + offset


def subtract():
    return parse(18, "(float[n, 3] a, float[n, 3] b) => (float[n, 3] y) { y = Sub(a, b) }")


PAIRS = f"dynamic_batching {{ preferred_batch_size: [2] max_queue_delay_microseconds: {AN_HOUR} }}"
RANKED = """instance_group { count: 1 }
    dynamic_batching { priority_levels: 2 default_priority_level: 2
        default_queue_policy { allow_timeout_override: true } }"""
GATED_ENDS = " ".join(
    [port("input", "x", "1, 1"), port("input", "size", "2", "INT64"), port("output", "y", "1, 1")]
)
OPTIONAL_ENDS = ends(outputs="yz") + port("input", "b", extra="optional: true")
MODELS = {
    "half": (affine(["n", 3]), ends()),
    "spare": (affine(["n", 3], 5), ends()),
    "paired": (affine(["n", 3]), ends() + PAIRS),
    "subtract": (subtract(), "max_batch_size: 4"),
    "row": (affine([3]), ""),
    "matrix": (affine(["n", 3]), ends("-1, 3", rows=0)),
    "scalars": (affine(["n"]), ""),
    "free": (affine(["n", "m"]), ""),
    "text": (identity(object, ["n", 1]), ""),
    "scores": (identity(np.float32, ["n", 3]), 'output { name: "y" label_filename: "names" }'),
    "gated": (gated(), RANKED),
    "delay": (gated(), ""),
    "digits": (digits(), sequence_config()),
}
ENSEMBLES = {
    "diamond": ensemble(
        ends(outputs="yl"),
        step("subtract", "a:l b:r"),
        step("half", "x:t", "y:l"),
        step("spare", "x:t", "y:r"),
        step("half", outputs="y:t"),
    ),
    "nested": ensemble(ends(), step("diamond", outputs="l:t"), step("diamond", "x:t", "l:y")),
    "fork": ensemble(
        ends(),
        step("paired", outputs="y:a"),
        step("paired", outputs="y:b"),
        step("subtract", "a:a b:b"),
    ),
    "shared": ensemble(ends(), step("half", outputs="y:t"), step("paired", "x:t")),
    "lenient": ensemble(OPTIONAL_ENDS, step("half"), step("subtract", "a:x b:b", "y:z")),
    "optional": ensemble(OPTIONAL_ENDS, step("lenient", "x:x b:b", "y:y z:z")),
    "unbatched": ensemble(
        ends(rows=0), step("half", outputs="y:t"), step("row", "x:t", "y:u"), step("half", "x:u")
    ),
    "batched": ensemble(ends(), step("matrix", outputs="y:t"), step("half", "x:t")),
    "one_row": ensemble(ends(), step("row")),
    "listed": ensemble(ends("-1", rows=0), step("scalars", outputs="y:t"), step("scalars", "x:t")),
    "reshaped": ensemble(
        "max_batch_size: 4 "
        + port("input", "x", "1, 3", extra="reshape { shape: [3] }")
        + port("output", "y", "3, 1", extra="reshape { shape: [3] }"),
        step("half"),
    ),
    "narrow": ensemble(
        f"max_batch_size: 4 {port('input', 'x', -1)} {port('output', 'y')}", step("free")
    ),
    "words": ensemble(
        ends(1, data_type="STRING"), step("text", outputs="y:t"), step("text", "x:t")
    ),
    "labelled": ensemble(ends(), step("half", outputs="y:t"), step("scores", "x:t")),
    "inherited": ensemble(ends(), step("labelled")),
    "relabelled": ensemble(
        f"max_batch_size: 4 {port('input', 'x')}"
        + port("output", "y", extra='label_filename: "own"'),
        step("scores"),
    ),
    "slow": ensemble(GATED_ENDS, step("gated", "x:x size:size")),
    "doomed": ensemble(
        GATED_ENDS + port("output", "z", "1, 1"),
        step("gated", "x:x size:size"),
        step("digits", outputs="y:z"),
    ),
    "stateful": ensemble(
        GATED_ENDS + port("output", "t", "1, 1"),
        step("delay", "x:x size:size", "y:t"),
        step("digits", "x:t"),
    ),
    "wrapped": ensemble(GATED_ENDS, step("stateful", "x:x size:size")),
    "chain": ensemble(
        ends(),
        step("scores", outputs="y:t0"),
        *(step("scores", f"x:t{i}", f"y:t{i + 1}") for i in range(CHAIN)),
        step("half", f"x:t{CHAIN}"),
    ),
}


def files_of(models, ensembles):
    files = {f"{name}/1/model.onnx": model for name, (model, _) in models.items()}
    files |= {f"{name}/config.pbtxt": config for name, (_, config) in models.items() if config}
    files |= {f"{name}/1/.keep": "" for name in ensembles}
    return files | {f"{name}/config.pbtxt": config for name, config in ensembles.items()}


@pytest.fixture(scope="module")
def server(kiln_program, tmp_path_factory):
    labels = {"scores/names": "ant\nbee\ncat\n", "relabelled/own": "a\nb\nc\n"}
    files = files_of(MODELS, ENSEMBLES) | labels
    with serve_repository(kiln_program, tmp_path_factory.mktemp("models"), files) as running:
        assert "failed to load" not in running.log, running.log
        yield running


@pytest.fixture(params=["http", "grpc"])
def callers(request, server):
    return Callers(server, request.param)


@pytest.mark.parametrize(
    ("model", "x", "expected"),
    [
        ("diamond", X, half(half(X)) - half(half(X), 5)),
        ("nested", X, half(half(half(half(X))))),
        ("unbatched", X[0], half(half(half(X[0])))),
        ("batched", X, half(half(X))),
        ("one_row", X[:1], half(X[:1])),
        ("listed", X[0], half(half(X[0]))),
        ("reshaped", X[:, None], half(X)[:, :, None]),
        ("words", np.array([[b"a\0"], [b""]], object), np.array([[b"a\0"], [b""]], object)),
        ("chain", X, half(X)),
    ],
)
def test_values(callers, model, x, expected):
    np.testing.assert_array_equal(
        callers.infer(model, {"x": x}).as_numpy("y"), expected, strict=True
    )


def test_metadata(server):
    metadata = server.client.get_model_metadata("diamond")
    assert metadata["platform"] == "ensemble"
    assert metadata["inputs"] == [{"name": "x", "datatype": "FP32", "shape": [-1, 3]}]
    assert [output["name"] for output in metadata["outputs"]] == ["y", "l"]
    assert len(server.client.get_model_config("diamond")["ensemble_scheduling"]["step"]) == 4


def test_only_the_needed_steps_run_and_each_is_counted(callers):
    def counts():
        models = ["diamond", "half", "spare", "subtract"]
        return np.array([callers.statistics(model)["inference_count"] for model in models])

    before = counts()
    result = callers.infer("diamond", {"x": X}, outputs=["l"])
    np.testing.assert_array_equal(result.as_numpy("l"), half(half(X)))
    assert list(counts() - before) == [2, 4, 0, 0]
    callers.infer("diamond", {"x": X})
    assert list(counts() - before) == [4, 8, 2, 2]


def test_steps_run_side_by_side_and_share_batches(callers):
    """`paired` runs nothing but batches of two."""
    assert not callers.infer("fork", {"x": X[:1]}).as_numpy("y").any()
    through = callers.start("shared", {"x": X[:1]})
    direct = callers.infer("paired", {"x": X[1:]})
    np.testing.assert_array_equal(through.result(PATIENCE).as_numpy("y"), half(half(X[:1])))
    np.testing.assert_array_equal(direct.as_numpy("y"), half(X[1:]))
    assert list(callers.batches("paired")) == [2]


def test_optional_inputs(callers):
    result = callers.infer("optional", {"x": X[:1], "b": X[1:]})
    np.testing.assert_array_equal(result.as_numpy("z"), X[:1] - X[1:])
    result = callers.infer("optional", {"x": X[:1]}, outputs=["y"])
    np.testing.assert_array_equal(result.as_numpy("y"), half(X[:1]))
    with pytest.raises(InferenceServerException, match=r"step 2 .*: input 'b' is missing"):
        callers.infer("optional", {"x": X[:1]})


@pytest.mark.parametrize(
    ("model", "x", "message"),
    [
        (
            "one_row",
            X,
            r"in ensemble 'one_row', step 1 \(model 'row'\): input 'x' has shape \[2,3\]",
        ),
        ("narrow", X[:, :2], r"gave output 'y' as FP32 \[2,2\], but the config says FP32 \[-1,3\]"),
    ],
)
def test_shapes_that_only_a_request_shows(callers, model, x, message):
    with pytest.raises(InferenceServerException, match=message):
        callers.infer(model, {"x": x})


@pytest.mark.parametrize(
    ("model", "best"),
    [
        ("labelled", b"6.000000:2:cat"),
        ("inherited", b"6.000000:2:cat"),
        ("relabelled", b"8.000000:2:c"),
    ],
)
def test_labels(callers, model, best):
    wanted = [callers.module.InferRequestedOutput("y", class_count=1)]
    with callers.client() as client:
        result = client.infer(model, inputs_of(callers.module, {"x": X[:1]}), outputs=wanted)
    assert result.as_numpy("y").tolist() == [[best]]


def test_priority_timeout_deadline_and_cancel_reach_the_step(server, callers):
    with callers.occupying("gated"):
        with pytest.raises(InferenceServerException, match=r"step 1 .*Request timeout expired"):
            callers.infer("slow", gated_inputs(), timeout=1000)
        with pytest.raises(InferenceServerException, match=r"(?i)deadline"):
            Callers(server, "grpc").infer("slow", gated_inputs(), client_timeout=0.05)
        wait_until(lambda: callers.pending("gated") == 0)
        endless = callers.send_endless("slow")
        wait_until(lambda: callers.pending("gated") == 1)
        urgent = callers.start("slow", gated_inputs(7), priority=1)
        wait_until(lambda: callers.pending("gated") == 2)
    assert urgent.result(PATIENCE).as_numpy("y") == 7
    endless.close()
    assert callers.infer("slow", gated_inputs(8)).as_numpy("y") == 8


def test_a_failure_stops_the_other_steps(callers):
    with pytest.raises(InferenceServerException, match=r"step 2 \(model 'digits'\): .*correlation"):
        callers.infer("doomed", gated_inputs(size=ENDLESS))


def test_a_sequence_keeps_its_order_through_a_step_that_does_not(server):
    with open_stream(server) as stream:
        for i, size in enumerate([64, 1, 32, 1, 1]):
            stream.send("stateful", gated_inputs(i + 1, size), **mark("call", i == 0, i == 4))
        assert [stream.reply().as_numpy("y").item() for _ in range(5)] == [1, 12, 123, 1234, 12345]


def test_a_step_with_state_runs_even_if_its_output_is_not_wanted(callers):
    callers.infer("stateful", gated_inputs(1), outputs=["t"], **mark(1, start=True))
    assert callers.infer("stateful", gated_inputs(2), **mark(1, end=True)).as_numpy("y") == 12


def test_a_request_that_is_lost_before_the_state_ends_the_sequence(server, callers):
    callers.infer("wrapped", gated_inputs(1), **mark(1, start=True))
    with open_stream(server) as stream:
        for _ in range(2):
            stream.send("wrapped", gated_inputs(2, ENDLESS), **mark(1))
        wait_until(lambda: callers.pending("wrapped") == 1)
        follower = callers.enqueue("wrapped", gated_inputs(3), **mark(1))
    with pytest.raises(InferenceServerException, match="lost a request"):
        follower.result(PATIENCE)


def test_a_sequence_keeps_its_order_while_another_step_is_swapped(kiln_program, tmp_path):
    models = {name: MODELS[name] for name in ("delay", "digits")}
    files = files_of(models, {"stateful": ENSEMBLES["stateful"]})
    flags = ["--model-control-mode=explicit", "--load-model=stateful"]
    with serve_repository(kiln_program, tmp_path, files, *flags) as server:
        callers = Callers(server, "http")
        callers.infer("stateful", gated_inputs(1), **mark(1, start=True))
        write_files(tmp_path, {"delay/2/model.onnx": gated()})
        server.client.load_model("delay")
        assert callers.infer("stateful", gated_inputs(2), **mark(1)).as_numpy("y") == 12

        with open_stream(server) as stream:
            for _ in range(2):
                stream.send("stateful", gated_inputs(3, ENDLESS), **mark(1))
            wait_until(lambda: callers.pending("stateful") == 1)
            write_files(tmp_path, {"delay/3/model.onnx": gated(layers=1)})  # all cores are busy
            server.client.load_model("delay")
            later = callers.enqueue("stateful", gated_inputs(4), **mark(1, True, True))
        assert later.result(PATIENCE).as_numpy("y") == 4


def test_steps_follow_their_models(kiln_program, tmp_path):
    models = {"half": (affine(["n", 3]), ends() + "version_policy { all {} }")}
    pinned = ensemble(ends(), step("half", version=1))
    files = files_of(models, {"latest": ensemble(ends(), step("half")), "pinned": pinned})
    flags = ["--model-control-mode=explicit", "--load-model=latest", "--load-model=pinned"]
    with serve_repository(kiln_program, tmp_path, files, *flags, "--threads=1") as server:
        write_files(tmp_path, {"half/2/model.onnx": affine(["n", 3], 9)})
        server.client.load_model("half")
        np.testing.assert_array_equal(server.infer("latest", {"x": X}).as_numpy("y"), half(X, 9))
        np.testing.assert_array_equal(server.infer("pinned", {"x": X}).as_numpy("y"), half(X))
        server.client.unload_model("half")
        with pytest.raises(InferenceServerException, match="no available versions"):
            server.infer("latest", {"x": X})


MISTAKES = [
    (ensemble(ends(), step("halff")), 2, 'write: model_name: "half"'),
    (ensemble(ends(), step("half", version=7)), 2, "version 7"),
    (ensemble(ends(), step("half", version=0)), 2, "version 0"),
    (
        ensemble(ends(), step("half", "z:t")),
        2,
        "step 1 (model 'half') has no input 'z'; it has 'x'",
    ),
    (ensemble(ends(), step("half", outputs="t:y")), 2, 'write: output_map { key: "y" value: "t" }'),
    (ensemble(ends(), step("half", "x:x x:x")), 2, "maps input 'x' twice"),
    (ensemble(ends(), step("half", outputs="")), 2, "has no output_map"),
    (ensemble(ends(), step("subtract", "a:x")), 2, "also needs input 'b'"),
    (
        ensemble(ends(), step("half", outputs="y:scaled"), step("half", "x:scaeld")),
        3,
        "which no step makes; did you mean 'scaled'?",
    ),
    (ensemble(ends(), step("half"), step("half")), 3, "comes both from step 1"),
    (ensemble(ends(outputs="yz"), step("half")), 1, "the ensemble's output needs tensor 'z'"),
    (
        ensemble(ends(data_type="FP64"), step("half")),
        2,
        "from the ensemble's input as FP64 [-1,3], but step 1 (model 'half') takes FP32 [-1,3]",
    ),
    (ensemble(ends("4"), step("half")), 2, "as FP32 [-1,4], but"),
    (ensemble(ends(rows=8), step("half")), 1, "write: max_batch_size: 4"),
    (ensemble("", step("half")), 1, "needs `input` blocks"),
    (
        ensemble(
            ends(),
            step("half", "x:t"),
            step("subtract", "a:x b:u", "y:t"),
            step("half", "x:t", "y:u"),
        ),
        3,
        "cycle: step 2 (model 'subtract') waits for step 3 (model 'half'), which waits for step 2",
    ),
]


def test_mistakes_in_the_config_are_named(kiln_program, tmp_path):
    models = {name: MODELS[name] for name in ("half", "subtract")}
    ensembles = {f"e{i}": config for i, (config, _, _) in enumerate(MISTAKES)}
    with serve_repository(kiln_program, tmp_path, files_of(models, ensembles)) as server:
        for name, (_, line, expected) in zip(ensembles, MISTAKES, strict=True):
            message = server.get(f"/v2/models/{name}").error(503)
            assert f"config.pbtxt: line {line}: " in message
            assert expected in message


def test_nesting_is_bounded(kiln_program, tmp_path):
    ensembles = {
        f"e{i}": ensemble(ends(), step(f"e{i - 1}" if i > 1 else "half")) for i in range(1, 34)
    }
    with serve_repository(
        kiln_program, tmp_path, files_of({"half": MODELS["half"]}, ensembles)
    ) as server:
        np.testing.assert_array_equal(server.infer("e32", {"x": X}).as_numpy("y"), half(X))
        with pytest.raises(InferenceServerException, match="nested more than 32 deep"):
            server.infer("e33", {"x": X})
