"""Timelines of sampled requests, and the server under KILN_VERBOSE."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from management import Client, both_protocols
from scheduling import AN_HOUR
from sequence_models import digit, digits, sequence_config
from server_models import affine
from serving import json_request, serve_repository
from timelines import MARKUP, load_events, marked_up, requests_of, slices_of

AFFINE = {"m/1/model.onnx": affine(["n", 2])}
ROW = json_request(x=np.zeros((1, 2), np.float32))
EVERY = "--trace-config=rate=1"


@pytest.fixture
def trace_file(tmp_path):
    return tmp_path / "trace.json"


@pytest.fixture
def serve(kiln_program, tmp_path, trace_file):
    return lambda files, *flags: serve_repository(
        kiln_program, tmp_path / "models", files, "--trace", trace_file, *flags
    )


@both_protocols
def test_sampled_requests_are_followed_from_socket_to_socket(serve, trace_file, protocol):
    with serve(AFFINE, "--trace-config=rate=2", "--trace-config=count=2") as server:
        client = Client(server, protocol)
        assert client.trace()["trace_mode"] == "chrome"
        for i in range(6):
            client.run(request_id=str(i))
    events = load_events(trace_file)
    requests = requests_of(events)
    assert [whole["args"]["request_id"] for whole, *_ in requests] == ["0", "2"]
    for _, *stages in requests:
        starts = {stage["name"]: stage["ts"] for stage in stages}
        wanted = ["receive", "decode", "compute", "encode", "send"]
        assert [name for name in starts if name in wanted] == wanted
        assert any(starts["compute"] <= s["ts"] < starts["encode"] for s in slices_of(events))


def test_a_batch_is_computed_once_for_its_requests(serve, trace_file):
    config = f"""max_batch_size: 2
        dynamic_batching {{ preferred_batch_size: 2 max_queue_delay_microseconds: {AN_HOUR} }}"""
    with serve(AFFINE | {"m/config.pbtxt": config}, EVERY) as server, ThreadPoolExecutor() as pool:
        assert [reply.status for reply in pool.map(server.post, "mm", [ROW] * 2)] == [200, 200]
    events = load_events(trace_file)  # the same slices twice would overlap
    assert {each["args"]["shape"] for each in slices_of(events)} == {"[2,2]"}
    for whole, *stages in requests_of(events):
        assert whole["args"]["batch_requests"] == 2
        assert "batch" in [stage["name"] for stage in stages]
    assert any(stage["name"] == "queue" for request in requests_of(events) for stage in request)


def test_a_sequence_has_its_slices(serve, trace_file):
    with serve({"m/1/model.onnx": digits(), "m/config.pbtxt": sequence_config()}, EVERY) as server:
        server.infer("m", digit(1), sequence_id=1, sequence_start=True, sequence_end=True)
    assert slices_of(load_events(trace_file))


def test_an_ensemble_shows_its_steps(serve, trace_file):
    config = """platform: "ensemble" max_batch_size: 0
        input { name: "x" data_type: TYPE_FP32 dims: [-1, 2] }
        output { name: "y" data_type: TYPE_FP32 dims: [-1, 2] }
        ensemble_scheduling { step { model_name: "m" model_version: -1
            input_map { key: "x" value: "x" } output_map { key: "y" value: "y" } } }"""
    with serve(AFFINE | {"all/config.pbtxt": config, "all/1/.keep": ""}) as server:
        assert server.post("all", ROW).status == 200
    events = load_events(trace_file)
    assert sorted(whole["name"] for whole, *_ in requests_of(events)) == ["all", "m"]
    assert {each["args"]["model"] for each in slices_of(events)} == {"m"}


def test_a_refused_request_is_marked_and_the_mode_is_fixed(serve, trace_file):
    with serve(AFFINE, "--allow-client-settings") as server:
        server.post("m", json_request(z=np.zeros(1, np.float32))).error(400)
        error = Client(server, "grpc").refusal("UNIMPLEMENTED", "trace", trace_mode="triton")
        assert "trace_mode cannot change" in error
    ((whole, *_),) = requests_of(load_events(trace_file))
    assert "error" in whole["args"]


def test_names_stay_text_in_the_trace_the_log_and_the_metrics(serve, trace_file, monkeypatch):
    monkeypatch.setenv("KILN_VERBOSE", "1")
    with serve({f"{MARKUP}/1/model.onnx": marked_up()}) as server:
        client = Client(server, "grpc")
        x = client.module.InferInput(f"x{MARKUP}", [1, 2], "FP32")
        x.set_data_from_numpy(np.zeros((1, 2), np.float32))
        client.stock.infer(MARKUP, [x], request_id=MARKUP)
        metrics = server.scrape()
    label = MARKUP.replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n")
    assert f'\nnv_inference_count{{model="{label}",version="1"}} 1\n' in metrics

    assert r"""layer="<b a='1'>\"&\\ provider=x\x0a\x1b[31m" op=Softmax""" in server.log
    assert "\x1b" not in server.log

    events = load_events(trace_file)
    ((whole, *_),) = requests_of(events)
    assert whole["name"] == whole["args"]["request_id"] == MARKUP
    assert {each["name"] for each in slices_of(events)} == {MARKUP}
