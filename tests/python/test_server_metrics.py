"""GET /metrics. tests/clients/ has Prometheus's own check of the format."""

import math
import os
import re

import numpy as np

from management import Client
from server_models import affine, busy
from serving import json_request, serve_repository

FILES = {"m/1/model.onnx": affine(["n", 2]), "m/config.pbtxt": "max_batch_size: 8"}
M = 'model="m",version="1"'


def samples(server):
    lines = [line for line in server.scrape().splitlines() if not line.startswith("#")]
    values = {name: float(value) for name, value in (line.rsplit(" ", 1) for line in lines)}
    assert len(values) == len(lines)
    return values


def failures(values, model):
    line = 'nv_inference_request_failure{{model="{}",reason="{}",version="1"}}'
    reasons = "REJECTED", "CANCELED", "BACKEND", "OTHER"
    return [values[line.format(model, reason)] for reason in reasons]


def test_a_failure_in_the_model_is_counted(kiln_program, tmp_path):
    with serve_repository(kiln_program, tmp_path, {"busy/1/model.onnx": busy(1)}) as server:
        server.post("busy", json_request(size=np.array([2, 3]))).error(400)
        assert failures(samples(server), "busy") == [0, 0, 1, 0]
        statistics = Client(server, "http").statistics("busy")[0]["inference_stats"]
        assert (statistics["fail"]["count"], statistics["success"]["count"]) == (1, 0)


def test_counters_and_histograms_agree_with_the_statistics(kiln_program, tmp_path):
    with serve_repository(kiln_program, tmp_path, FILES) as server:
        Client(server, "http").run(rows=3)
        client = Client(server, "grpc")
        client.run(rows=2)
        client.refusal("INVALID_ARGUMENT", "run", width=3)
        stages = client.statistics("m")[0]["inference_stats"]
        values = samples(server)
        reply = server.request("GET", "/metrics", port=server.metrics_port)
        assert reply.headers["Content-Type"].startswith("text/plain; version=0.0.4")
        assert server.request("GET", "/v2", port=server.metrics_port).status == 404
        assert server.request("POST", "/metrics", port=server.metrics_port).status == 405

    names = "request_success", "count", "exec_count", "pending_request_count"
    assert [values[f"nv_inference_{name}{{{M}}}"] for name in names] == [2, 5, 2, 0]
    assert values[f"kiln_invalid_requests_total{{{M}}}"] == 1
    assert failures(values, "m") == [0, 0, 0, 0]
    for name in "request", "queue", "compute_input", "compute_infer", "compute_output":
        ns = int(stages["success" if name == "request" else name]["ns"])
        assert values[f"nv_inference_{name}_duration_us{{{M}}}"] == ns // 1000

    family = "kiln_request_duration_seconds"
    buckets = [
        (float(re.search('le="(.*)"', name)[1]), count)
        for name, count in values.items()
        if name.startswith(f"{family}_bucket")
    ]
    bounds, counts = map(list, zip(*buckets, strict=True))
    assert (bounds, counts) == (sorted(bounds), sorted(counts))
    assert buckets[-1] == (math.inf, values[f"{family}_count{{{M}}}"]) == (math.inf, 2)
    total = values[f"{family}_sum{{{M}}}"]
    assert round(total * 1e9) == int(stages["success"]["ns"])
    assert all(count == 2 for bound, count in buckets if bound >= total)
    assert all(count < 2 for bound, count in buckets if bound < total / 2)

    assert values[f'kiln_model_memory_bytes{{{M},kind="plans"}}'] > 0
    assert 0 <= values["nv_cpu_utilization"] <= 1
    used, whole = (values[f"nv_cpu_memory_{name}_bytes"] for name in ("used", "total"))
    assert 0 < used < whole
    assert 1 << 20 < values["process_resident_memory_bytes"] < whole
    assert not any("summary" in name for name in values)


def test_flags_choose_the_families(kiln_program, tmp_path):
    settings = "summary_latencies=true", "counter_latencies=off", "summary_quantiles=0:0.1,1:0.1"
    flags = [f"--metrics-config={setting}" for setting in settings]
    family = "nv_inference_request_summary_us"
    with serve_repository(kiln_program, tmp_path, FILES, *flags, "--allow-cpu-metrics=0") as server:
        assert math.isnan(samples(server)[f'{family}{{{M},quantile="1"}}'])
        for _ in range(2):
            Client(server, "http").run()
        values = samples(server)
    least, most = (values[f'{family}{{{M},quantile="{quantile}"}}'] for quantile in (0, 1))
    assert least <= most
    assert 0 <= values[f"{family}_sum{{{M}}}"] - least - most <= 1
    assert values[f"{family}_count{{{M}}}"] == 2
    assert not any("duration_us" in name or "nv_cpu" in name for name in values)


def test_label_values_stay_text(kiln_program, tmp_path):
    names = 'a"} 1\nb\\', "é", os.fsdecode(b"caf\xe9")
    files = {f"{name}/1/model.onnx": affine([2]) for name in names}
    files["é/config.pbtxt"] = r"""metric_tags [{key: "team" value: "\"x\""}, {key: "a-b"}]"""
    with serve_repository(kiln_program, tmp_path, files, errors="replace") as server:
        found = {name for name in samples(server) if name.startswith("nv_inference_count")}
    assert found == {
        r'nv_inference_count{model="a\"} 1\nb\\",version="1"}',
        r'nv_inference_count{_team="\"x\"",model="é",version="1"}',
        r'nv_inference_count{model="caf\\xe9",version="1"}',
    }


def test_a_reload_restarts_the_statistics_but_not_the_metrics(kiln_program, tmp_path):
    flags = "--model-control-mode=explicit", "--load-model=m"
    with serve_repository(kiln_program, tmp_path, FILES, *flags) as server:
        client = Client(server, "http")
        for size in 3, 4:
            client.run(rows=2)
            client.load_model("m", config=f'{{"max_batch_size": {size}}}')
        client.run()
        assert client.statistics("m")[0]["inference_count"] == 1
        assert samples(server)[f"nv_inference_count{{{M}}}"] == 5
