"""The dashboard's calls and their limits. tests/clients/test_dashboard.py has it in a browser."""

import json
import re

import numpy as np
import onnx
import onnx.parser
import pytest

from serving import json_request, serve_repository

JSON = {"Content-Type": "application/json"}


def graph(text):
    return onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 17]> model {text}')


FORK = graph(
    """(float[n,w] x) => (float[n,w] y) {
        [top] a = Softmax(x)
        [left] b = LogSoftmax(a)
        [right] c = Hardmax(a)
        [join] y = Sub(b, c)
    }"""
)
FILES = {
    "fork/1/model.onnx": FORK,
    "fork/config.pbtxt": """backend: "onnxruntime" max_batch_size: 8
        input { name: "x" data_type: TYPE_FP32 dims: [-1] }""",
    "folded/1/model.onnx": FORK,
    "folded/config.pbtxt": """backend: "onnxruntime" max_batch_size: 8
        input { name: "x" data_type: TYPE_FP32 dims: [2,3] reshape { shape: [6] } }""",
    "endless/1/model.onnx": graph(
        """(int64[n] x) => (float y) {
            size = Size(x)
            usual = Constant<value = int64 {1}>()
            go = Greater(size, usual)
            zero = Constant<value = float {0}>()
            y = Loop(, go, zero) <body = step (int64 i, bool on, float a) => (bool more, float b) {
                more = Identity(on)
                b = Cos(a)
            }>
        }"""
    ),
}


@pytest.fixture(scope="module")
def server(kiln_program, tmp_path_factory):
    root = tmp_path_factory.mktemp("models")
    with serve_repository(kiln_program, root, FILES, "--http-max-input-size=4096") as running:
        yield running


def explain(server, model="fork", headers=JSON, **fields):
    return server.request("POST", "/ui/explain", json.dumps({"model": model, **fields}), headers)


def edges(profile):
    layers = profile["layers"]
    return {each["name"]: [layers[i]["name"] for i in each["feeders"]] for each in layers}


def test_the_page_allows_only_its_own_script(server):
    reply = server.get("/ui")
    policy = reply.headers["Content-Security-Policy"]
    for rule in ("default-src 'none'", "connect-src 'self'", "frame-ancestors 'none'"):
        assert rule in policy
    nonce = re.search(r"script-src 'nonce-(\w{32})';", policy)[1]
    assert f"<script type=module nonce={nonce}>" in reply.body.decode()
    assert nonce not in server.get("/ui/").body.decode()


def test_a_profile_has_the_graph_and_is_no_request(server):
    profile = explain(server, shapes={"x": [3, 5]}).json()
    assert edges(profile) == {
        "top": [],
        "left": ["top"],
        "right": ["top"],
        "join": ["left", "right"],
    }
    assert profile["layers"][-1]["shape"] == [3, 5]
    assert server.get("/v2/models/fork/stats").json()["model_stats"][0]["execution_count"] == 0


def test_shapes_are_those_of_requests(server):
    reply = server.post_json("/ui/inputs", {"model": "folded"})
    assert [each["shape"] for each in reply.json()["inputs"]] == [[1, 2, 3]]
    assert explain(server, "folded", shapes={"x": [4, 2, 3]}).json()["inputs"][0]["shape"] == [4, 6]


def test_a_body_is_fed_by_its_loop(cli, tmp_path):
    loop = """(int64 n, float x) => (float y) {
        [first] a = Sin(x)
        [loop] y = Loop(n, , a) <body = step (int64 i, bool on, float b) => (bool more, float c) {
            more = Identity(on)
            [inner] c = Cos(b)
        }>
    }"""
    onnx.save(graph(loop), tmp_path / "model.onnx")
    found = edges(json.loads(cli("explain", tmp_path / "model.onnx", "--json").stdout))
    assert (found["loop"], found["inner"]) == (["first"], ["loop"])


@pytest.mark.parametrize(
    ("fields", "status", "message"),
    [
        ({"model": "absent"}, 404, "absent"),
        ({"version": 1}, 400, "'version' must be a string"),
        ({"shapes": [1]}, 400, "'shapes' must be an object"),
        ({"shapes": {"z": [1]}}, 400, "no input 'z'"),
        ({"shapes": {"x": [1] * 9}}, 400, "up to 8 sizes"),
        ({"shapes": {"x": [1, 0.5]}}, 400, "the shape of 'x'"),
        ({"shapes": {"x": [1, -1]}}, 400, "takes [-1,-1], not [1,-1]"),
        ({"shapes": {"x": []}}, 400, "takes [-1,-1], not []"),
        ({"shapes": {"x": [9, 1]}}, 400, "max_batch_size is 8"),
        ({"shapes": {"x": [1, 1025]}}, 413, "--http-max-input-size"),
        ({"shapes": {"x": [8, 2**62]}}, 413, "--http-max-input-size"),
    ],
)
def test_a_profile_keeps_to_the_limits_of_requests(server, fields, status, message):
    assert message in explain(server, **fields).error(status)


@pytest.mark.long
def test_a_profile_that_would_never_end_is_stopped(server):
    assert "5 s each" in explain(server, "endless", shapes={"x": [2]}).error(503)
    assert explain(server).status == 200


def test_no_other_site_can_start_a_profile(server):
    for kind in ("text/plain", "multipart/form-data", "text/plain; application/json"):
        assert "Content-Type" in explain(server, headers={"Content-Type": kind}).error(403)
    assert explain(server, headers={}).status == 403
    for method in ("OPTIONS", "GET"):
        reply = server.request(method, "/ui/explain")
        assert reply.status == 405
        assert "Access-Control-Allow-Origin" not in reply.headers
    for host in ("example.test", "127.0.0.1.example.test:80", "localhost.example.test"):
        reply = explain(server, headers=JSON | {"Host": host})
        assert "--allow-client-profiling" in reply.error(403)
    for host in ("localhost:8000", "[::1]:8000"):
        assert explain(server, "absent", JSON | {"Host": host}).status == 404


def test_the_status_counts_requests(server):
    for rows in (2, 2, 5):
        server.post("folded", json_request(x=np.ones((rows, 2, 3), np.float32))).outputs()
    [model] = [each for each in server.get("/ui/status").json()["models"] if each["successes"]]
    assert (model["name"], model["engine"], model["successes"]) == ("folded", "kiln", 3)
    assert model["batches"] == [{"rows": 2, "runs": 2}, {"rows": 5, "runs": 1}]
    assert model["compute_ms"]["p50"] <= model["request_ms"]["p50"] <= model["request_ms"]["p99"]


@pytest.mark.parametrize("flag", ["--allow-metrics=false", "--metrics-address=127.0.0.2"])
def test_closed_metrics_stay_closed(kiln_program, tmp_path, flag):
    flags = [flag, "--allow-client-profiling=true"]
    with serve_repository(kiln_program, tmp_path, {"m/1/model.onnx": FORK}, *flags) as server:
        server.post("m", json_request(x=np.ones((1, 2), np.float32))).outputs()
        status = server.get("/ui/status").json()
        assert not {"resident_bytes", "request_ms", "waiting", "memory"} & {
            *status,
            *status["models"][0],
        }
        assert explain(server, "absent", JSON | {"Host": "example.test"}).status == 404


def test_it_can_be_turned_off(kiln_program, tmp_path):
    with serve_repository(kiln_program, tmp_path, {}, "--allow-dashboard=false") as server:
        for path in ("/ui", "/ui/status", "/ui/explain"):
            assert server.get(path).status == 404
