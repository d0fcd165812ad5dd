"""Priorities, queue policies, instances and withdrawn work, on models that a test keeps busy."""

import contextlib
import json
import random
import time

import numpy as np
import pytest
from tritonclient.utils import InferenceServerException

from grpc_frames import Frames, framed, request
from scheduling import AN_HOUR, ENDLESS, Callers, gated, gated_inputs, wait_until
from serving import PATIENCE, json_request, read_reply, serve_repository

ONE = "instance_group { count: 1 }"
LEVELS = "priority_levels: 3 default_priority_level: 2"
CONFIGS = {
    "default": "",
    "three": "instance_group [{ count: 2 kind: KIND_CPU }, { count: 1 kind: KIND_GPU }]",
    "small": f"{ONE} dynamic_batching {{ default_queue_policy {{ max_queue_size: 2 }} }}",
    "hasty": f"""{ONE} dynamic_batching {{ {LEVELS}
        priority_queue_policy {{ key: 1 value {{ default_timeout_microseconds: 30000 }} }}
        priority_queue_policy {{ key: 3 value {{ allow_timeout_override: true }} }} }}""",
    "ranked": f"""{ONE} dynamic_batching {{ {LEVELS} preferred_batch_size: 1
        default_queue_policy {{ timeout_action: DELAY allow_timeout_override: true }} }}""",
    "ordered": "dynamic_batching { preserve_ordering: true } response_cache { enable: true }",
    "pairs": f"{ONE} dynamic_batching {{ max_queue_delay_microseconds: {AN_HOUR} }}",
    "stressed": f"""dynamic_batching {{ {LEVELS} max_queue_delay_microseconds: 200
        preserve_ordering: true default_queue_policy {{ allow_timeout_override: true }} }}""",
}


@pytest.fixture(scope="module")
def server(kiln_program, tmp_path_factory):
    files = {f"{name}/1/model.onnx": gated() for name in CONFIGS}
    files |= {f"{name}/config.pbtxt": f"max_batch_size: 2 {text}" for name, text in CONFIGS.items()}
    root = tmp_path_factory.mktemp("models")
    with serve_repository(kiln_program, root, files, "--cache-config=local,size=100000") as running:
        yield running


@pytest.fixture(params=["http", "grpc"])
def callers(server, request):
    return Callers(server, request.param)


@pytest.fixture
def grpc(server):
    return Callers(server, "grpc")


def expect_unavailable(message, call):
    with pytest.raises(InferenceServerException, match=message) as caught:
        call()
    assert caught.value.status() in ("503", "StatusCode.UNAVAILABLE")


def count(callers, model, kind):
    return callers.statistics(model)["inference_stats"][kind]["count"]


@pytest.mark.parametrize(("model", "instances"), [("default", 2), ("three", 3), ("small", 1)])
def test_instances_bound_the_runs_in_flight(grpc, model, instances):
    with grpc.occupying(model, instances):
        waiting = grpc.enqueue(model, gated_inputs(5))
    assert waiting.result(PATIENCE).as_numpy("y") == 5


def test_a_gpu_instance_is_said_to_run_on_the_cpu(server):
    assert any("KIND_GPU" in line and "CPU" in line for line in server.log.splitlines())


def test_a_full_queue_refuses_at_once(callers):
    with callers.occupying("small"):
        waiting = [callers.enqueue("small", gated_inputs(i)) for i in range(2)]
        expect_unavailable(
            "Exceeds maximum queue size", lambda: callers.infer("small", gated_inputs())
        )
    assert [future.result(PATIENCE).as_numpy("y") for future in waiting] == [0, 1]


def test_timeouts_fire_while_the_model_is_busy(callers):
    with callers.occupying("hasty"):
        not_allowed = callers.enqueue("hasty", gated_inputs(7), timeout=1)
        for options in {"priority": 1, "timeout": AN_HOUR}, {"priority": 3, "timeout": 1000}:
            future = callers.start("hasty", gated_inputs(), **options)
            expect_unavailable("Request timeout expired", future.result)
    assert not_allowed.result(PATIENCE).as_numpy("y") == 7


@pytest.mark.parametrize(
    ("first", "second"),
    [({}, {"priority": 1}), ({"priority": 3}, {"priority": 9}), ({"timeout": 1}, {})],
    ids=["higher", "out of range is the default", "late"],
)
def test_who_overtakes(callers, first, second):
    with (
        callers.occupying("ranked") as (running,),
        contextlib.closing(callers.send_endless("ranked", **first)),
    ):
        wait_until(lambda: callers.pending("ranked") == 1)
        overtaker = callers.enqueue("ranked", gated_inputs(6), **second)
        running.close()
        assert overtaker.result(PATIENCE).as_numpy("y") == 6


def test_a_late_request_is_still_served_under_the_delay_action(callers):
    with callers.occupying("ranked"):
        late = callers.enqueue("ranked", gated_inputs(6), timeout=1)
    assert late.result(PATIENCE).as_numpy("y") == 6


def test_preserve_ordering_holds_back_quicker_and_cached_answers(grpc):
    grpc.infer("ordered", gated_inputs(1))
    with grpc.occupying("ordered", 2) as running:
        running[0].close()
        held = [grpc.start("ordered", gated_inputs(value)) for value in (1, 2)]
        wait_until(lambda: grpc.statistics("ordered")["execution_count"] == 2)
        wait_until(lambda: count(grpc, "ordered", "cache_hit") == 1)
        assert count(grpc, "ordered", "success") == 1
        assert not any(future.done() for future in held)
    assert [future.result(PATIENCE).as_numpy("y") for future in held] == [1, 2]


def test_a_deadline_takes_a_request_out_of_the_queue(grpc):
    """In bare frames, since a real client may give up before it has sent anything."""
    message = framed(request("small", **gated_inputs()))
    with grpc.occupying("small"), Frames(grpc.server) as frames:
        before = count(grpc, "small", "fail")
        stream = frames.open(grpc_timeout="100m")
        frames.h2.send_data(stream, message, end_stream=True)
        assert frames.wait(stream).outcome()[0] == 4  # DEADLINE_EXCEEDED
        wait_until(lambda: count(grpc, "small", "fail") > before)
        assert grpc.pending("small") == 0


def test_a_deadline_stops_a_run(grpc):
    with pytest.raises(InferenceServerException, match="DEADLINE_EXCEEDED"):
        grpc.infer("small", gated_inputs(size=ENDLESS), client_timeout=0.3)
    assert grpc.infer("small", gated_inputs(4), client_timeout=PATIENCE).as_numpy("y") == 4


def test_a_batch_stops_once_no_member_wants_it_and_no_sooner(grpc):
    with contextlib.closing(grpc.send_endless("pairs")) as first:
        wait_until(lambda: grpc.pending("pairs") == 1)
        with contextlib.closing(grpc.send_endless("pairs")):
            wait_until(lambda: grpc.pending("pairs") == 0)
            first.close()
            time.sleep(0.3)  # were the run to stop now, it would have
            assert count(grpc, "pairs", "fail") == 0
    results = grpc.together("pairs", gated_inputs(1), gated_inputs(2))
    assert [result.as_numpy("y") for result in results] == [1, 2]
    wait_until(lambda: count(grpc, "pairs", "fail") == 2)


def test_amid_failures_timeouts_and_departures_each_answer_is_right(grpc):
    def call(seed):
        rng = random.Random(seed)
        size, leaves = rng.choice([1, 1, 1, 16, -5]), rng.random() < 0.3
        parameters = {"priority": rng.randrange(4), "timeout": rng.choice([0, 0, 300])}
        body = json_request(**gated_inputs(seed, size)) | {"parameters": parameters}
        with contextlib.closing(grpc.server.connect()) as connection:
            connection.request("POST", "/v2/models/stressed/infer", json.dumps(body))
            if leaves:
                return
            reply = read_reply(connection.getresponse())
        if reply.status == 503:
            assert parameters["timeout"]
        elif size < 0:
            reply.error(400)
        else:
            np.testing.assert_array_equal(reply.outputs()["y"]["data"], [seed])

    list(grpc.pool.map(call, range(400)))
    wait_until(lambda: grpc.pending("stressed") == 0)
