"""Health, metadata, statistics and the repository's calls, over both protocols."""

import json
import time

import pytest

from management import Client, both_protocols
from server_models import affine
from serving import serve_repository

FILES = {
    "m/1/model.onnx": affine(["n", 2]),
    "m/3/model.onnx": affine(["n", 2]),
    "m/config.pbtxt": "max_batch_size: 8 version_policy { all {} }",
    "broken/1/model.onnx": b"not a model",
    "other/1/model.onnx": affine([1, 2]),
}


@pytest.fixture
def server(kiln_program, tmp_path):
    with serve_repository(kiln_program, tmp_path, FILES) as running:
        yield running


@pytest.fixture
def explicit(kiln_program, tmp_path):
    flags = "--model-control-mode=explicit", "--load-model=other"
    with serve_repository(kiln_program, tmp_path, FILES, *flags) as running:
        yield running


@both_protocols
def test_health_and_metadata(server, protocol):
    client = Client(server, protocol)
    assert client.is_server_live()
    assert client.is_server_ready()
    ready = [client.is_model_ready(*name) for name in (["m"], ["m", "1"], ["m", "2"], ["broken"])]
    assert ready == [True, True, False, False]

    about = client.get_server_metadata()
    assert about["name"] == "kiln"
    assert {"statistics", "sequence", "system_shared_memory"} <= set(about["extensions"])
    assert "cuda_shared_memory" not in about["extensions"]

    metadata = client.get_model_metadata("m")
    assert (metadata["versions"], metadata["platform"]) == (["1", "3"], "onnxruntime_onnx")
    assert [int(size) for size in metadata["inputs"][0]["shape"]] == [-1, 2]
    assert client.get_model_metadata("m", "1")["versions"] == ["1"]
    config = client.get_model_config("m")
    config = config.get("config", config)
    assert (config["max_batch_size"], config["input"][0]["data_type"]) == (8, "TYPE_FP32")
    assert "sequence_batching" not in config

    for method in "get_model_metadata", "get_model_config", "get_inference_statistics":
        assert "'nothing' is not found" in client.refusal("NOT_FOUND", method, "nothing")
        assert "failed to load" in client.refusal("UNAVAILABLE", method, "broken")


def test_health_routes_have_kserves_bodies_and_tritons_codes(server):
    paths = "health/live", "health/ready", "models/m/ready", "models/broken/ready"
    assert [(r.status, r.json()) for r in (server.get(f"/v2/{path}") for path in paths)] == [
        (200, {"live": True}),
        (200, {"ready": True}),
        (200, {"ready": True}),
        (400, {"ready": False}),
    ]
    assert "is not found" in server.get("/v2/models/nothing/ready").error(404)
    assert server.request("PUT", "/v2/logging").headers["Allow"] == "GET, POST"
    assert "takes POST" in server.get("/v2/repository/index").error(405)


@both_protocols
def test_statistics_count_requests_items_and_runs(server, protocol):
    client = Client(server, protocol)
    before_ms = time.time() * 1000
    for rows in 3, 1, 3:
        client.run(rows=rows)
    client.refusal("INVALID_ARGUMENT", "run", rows=9)  # which, as in Triton, is not counted

    assert [(s["name"], s["version"]) for s in client.statistics()] == [
        ("m", "1"),
        ("m", "3"),
        ("other", "1"),
    ]
    unused, used = client.statistics("m")
    assert client.statistics("m", "1") == [unused]
    assert [int(unused[key]) for key in ("inference_count", "last_inference")] == [0, 0]
    assert [int(used[key]) for key in ("inference_count", "execution_count")] == [7, 3]
    assert before_ms - 2 <= int(used["last_inference"]) <= time.time() * 1000 + 2

    stages = used["inference_stats"]
    compute = ["compute_input", "compute_infer", "compute_output"]
    counts = {name: int(stage["count"]) for name, stage in stages.items()}
    three = dict.fromkeys(["success", "queue", *compute], 3)
    assert counts == three | {"fail": 0, "cache_hit": 0, "cache_miss": 0}
    parts = sum(int(stages[name]["ns"]) for name in ["queue", *compute])
    assert 0 < int(stages["compute_infer"]["ns"]) <= parts <= int(stages["success"]["ns"])
    runs = [(int(b["batch_size"]), int(b["compute_infer"]["count"])) for b in used["batch_stats"]]
    assert runs == [(1, 1), (3, 2)]
    assert int(used["memory_usage"][0]["byte_size"]) > 0


def test_statistics_are_json_numbers_even_at_zero(server):
    statistics = server.get("/v2/models/other/stats").json()["model_stats"][0]
    assert statistics["execution_count"] == 0
    assert list(statistics["inference_stats"].values()) == [{"count": 0, "ns": 0}] * 8


@both_protocols
def test_loading_is_refused_without_its_flag(server, protocol):
    for method in "load_model", "unload_model":
        error = Client(server, protocol).refusal("UNAVAILABLE", method, "m")
        assert "--model-control-mode" in error


@both_protocols
def test_index_load_and_unload(explicit, protocol):
    client = Client(explicit, protocol)
    other = {"name": "other", "version": "1", "state": "READY"}
    assert client.index() == [{"name": "broken"}, {"name": "m"}, other]
    assert explicit.request("POST", "/v2/repository/index", b'{"ready": true}').json() == [other]

    config = {"backend": "onnxruntime", "maxBatchSize": "2"}
    files = {"file:7/model.onnx": affine(["n", 2], offset=5).SerializeToString()}
    client.load_model("sent", config=json.dumps(config), files=files)
    assert client.run("sent", model_version="7").tolist() == [[5, 5]]
    client.refusal("INVALID_ARGUMENT", "run", "sent", rows=3)

    client.unload_model("other", unload_dependents=True)
    assert other | {"state": "UNAVAILABLE", "reason": "unloaded"} in client.index()
    assert not client.is_model_ready("other")


@pytest.mark.parametrize(
    ("path", "body", "message"),
    [
        ("index", '{"ready": "yes"}', "ready: expected true or false, not a string"),
        ("index", '{"redy": true}', "has no field 'redy'"),
        ("index", "{", "line 1"),
        ("models/m/load", "[1]", '{"parameters"'),
        ("models/m/load", '{"config": "{}"}', '{"parameters"'),
        ("models/m/load", '{"parameters": 1}', "must be an object"),
        ("models/m/load", '{"parameters": {"config": {}}}', "'config': expected a string"),
        ("models/m/load", '{"parameters": {"confg": ""}}', "parameter 'confg'"),
        ("models/m/load", '{"parameters": {"file:1/a": "a*"}}', "offset 1 is not base64"),
        ("models/m/unload", '{"parameters": {"unload_dependents": 1}}', "true or false"),
    ],
)
def test_a_bad_body_names_its_fault(explicit, path, body, message):
    assert message in explicit.request("POST", f"/v2/repository/{path}", body).error(400)
