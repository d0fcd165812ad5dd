"""Trace and log settings, and what they do."""

import json
import re

import pytest

from management import Client, both_protocols
from server_models import affine
from serving import Server, write_files

FILES = {"a/1/model.onnx": affine(["n", 2]), "b/2/model.onnx": affine(["n", 2])}
STAGES = [
    "REQUEST_START",
    "QUEUE_START",
    "COMPUTE_START",
    "COMPUTE_INPUT_END",
    "COMPUTE_OUTPUT_START",
    "COMPUTE_END",
    "REQUEST_END",
]


@pytest.fixture
def serve(kiln_program, tmp_path):
    models = write_files(tmp_path / "models", FILES)
    return lambda *flags: Server(kiln_program, "--model-repository", models, *flags)


@pytest.fixture
def trace_file(tmp_path):
    return tmp_path / "trace.json"


@pytest.fixture
def server(serve, trace_file):
    with serve("--allow-client-settings", f"--trace-config=triton,file={trace_file}") as running:
        yield running


def traces(path):
    """Joins the entries of each id, as Triton's tools do."""
    joined = {}
    for entry in json.loads(path.read_text()):
        joined.setdefault(entry["id"], {}).update(entry)
    return list(joined.values())


@both_protocols
def test_settings_can_be_read_but_not_changed_without_the_flag(serve, protocol):
    with serve() as server:
        client = Client(server, protocol)
        for method, setting in ("trace", {"trace_rate": "1"}), ("logging", {"log_info": False}):
            error = client.refusal("PERMISSION_DENIED", method, **setting)
            assert "--allow-client-settings" in error
        assert client.trace() == {
            "trace_level": ["OFF"],
            "trace_rate": "1000",
            "trace_count": "-1",
            "log_frequency": "0",
            "trace_file": "",
            "trace_mode": "triton",
        }
        assert client.logging() == {
            "log_file": "",
            "log_info": True,
            "log_warning": True,
            "log_error": True,
            "log_verbose_level": 0,
            "log_format": "plain",
        }


@both_protocols
def test_requests_are_sampled_until_the_count_is_spent(server, protocol, trace_file):
    client = Client(server, protocol)
    client.run("a")
    assert not trace_file.exists()
    client.trace(trace_level=["TIMESTAMPS"], trace_rate="2", trace_count="3")
    for i in range(9):
        client.run("b", request_id=f'"{i}"\n')
    assert client.trace()["trace_count"] == "0"

    taken = traces(trace_file)
    assert [trace["request_id"] for trace in taken] == ['"1"\n', '"3"\n', '"5"\n']
    for trace in taken:
        assert (trace["model_name"], trace["model_version"]) == ("b", 2)
        assert [stamp["name"] for stamp in trace["timestamps"]] == STAGES
        times = [stamp["ns"] for stamp in trace["timestamps"]]
        assert times == sorted(times)
        assert 0 < times[0] < times[-1]


@both_protocols
def test_a_model_follows_the_server_but_for_its_own_settings(server, protocol, trace_file):
    client = Client(server, protocol)
    client.trace("a", trace_level=["TIMESTAMPS"])
    assert client.trace(trace_rate="1")["trace_level"] == ["OFF"]
    assert client.trace("a")["trace_rate"] == "1"
    client.run("a")
    client.run("b")
    assert client.trace("a", trace_level=None)["trace_level"] == ["OFF"]
    client.run("a")
    assert [trace["model_name"] for trace in traces(trace_file)] == ["a"]
    assert "'c' is not found" in client.refusal("NOT_FOUND", "trace", "c", trace_rate="1")


@pytest.mark.parametrize(
    "flags",
    [
        "--trace-config triton,file={} --trace-config triton,log-frequency=2 "
        "--trace-config rate=1 --trace-config level=TIMESTAMPS",
        "--trace-file={} --trace-log-frequency=2 --trace-rate=1 --trace-level=timestamps",
    ],
)
def test_flags_turn_tracing_on_and_a_frequency_numbers_the_files(serve, trace_file, flags):
    with serve(*[flag.format(trace_file) for flag in flags.split()]) as server:
        for _ in range(5):
            Client(server, "http").run("a")
    files = sorted(trace_file.parent.glob("trace.json*"))
    assert [(file.suffix, len(traces(file))) for file in files] == [(".0", 2), (".1", 2), (".2", 1)]


def test_a_trace_that_cannot_be_written_turns_tracing_off(serve):
    with serve("--trace-file=/dev/full", "--trace-rate=1", "--trace-level=TIMESTAMPS") as server:
        client = Client(server, "http")
        assert client.run("a").tolist() == [[2, 2]]
        server.wait_for("No space left on device; tracing is now off")
        assert client.trace()["trace_level"] == ["OFF"]


def test_tracing_needs_a_file(serve):
    with serve("--allow-client-settings") as server:
        error = Client(server, "http").refusal("UNIMPLEMENTED", "trace", trace_level=["TIMESTAMPS"])
        assert "--trace-config triton,file=" in error


@both_protocols
def test_a_bad_setting_is_named_and_changes_nothing(server, protocol):
    client = Client(server, protocol)
    before = client.trace(), client.logging()
    for code, message, setting in [
        ("INVALID_ARGUMENT", "not '-1'", {"trace_rate": "-1"}),
        ("INVALID_ARGUMENT", "not '1e3'", {"trace_rate": "1e3"}),
        ("INVALID_ARGUMENT", "OFF cannot go with", {"trace_level": ["OFF", "TIMESTAMPS"]}),
        ("INVALID_ARGUMENT", "no trace setting 'rate'", {"rate": "1"}),
        ("UNIMPLEMENTED", "use TIMESTAMPS", {"trace_level": ["TENSORS"]}),
        ("UNIMPLEMENTED", "can not be updated", {"trace_file": "elsewhere"}),
    ]:
        assert message in client.refusal(code, "trace", trace_count="5", **setting)
    for code, message, setting in [
        ("INVALID_ARGUMENT", "not 'xml'", {"log_format": "xml"}),
        ("INVALID_ARGUMENT", "no log setting 'log_all'", {"log_all": True}),
        ("UNIMPLEMENTED", "--log-file", {"log_file": "elsewhere"}),
    ]:
        assert message in client.refusal(code, "logging", log_info=False, **setting)
    assert (client.trace(), client.logging()) == before


def test_json_values_of_settings(server):
    assert (
        server.request("POST", "/v2/trace/setting", '{"trace_rate": 7}').json()["trace_rate"] == "7"
    )
    for body, message in [
        ('{"log_info": "no"}', "log_info takes true or false"),
        ('{"log_verbose_level": -1}', "cannot hold"),
        ("[]", "must be an object"),
    ]:
        assert message in server.request("POST", "/v2/logging", body).error(400)


@both_protocols
def test_log_settings_change_the_log(server, protocol):
    client = Client(server, protocol)
    server.get("/before")
    assert client.logging(log_verbose_level=1, log_format="ISO8601")["log_verbose_level"] == 1
    server.get("/during%0Aforged")
    client.logging(log_verbose_level=0)
    server.get("/after")
    client.logging(log_verbose_level=1, log_format="default")
    server.grpc_client.is_server_live()
    server.get("/last")
    server.wait_for("/last")
    assert re.search(r"^\d{4}-\d\d-\d\dT[\d:]{8}Z I .*GET /during\\x0aforged$", server.log, re.M)
    assert re.search(r"^I\d{4} [\d:]{8}\.\d{6} .*GET /last$", server.log, re.M)
    assert "GRPCInferenceService/ServerLive" in server.log
    assert "/before" not in server.log
    assert "/after" not in server.log
