"""Triton's perf_analyzer. A window ends after enough requests, so speed does not matter."""

import csv

import pytest

REQUESTS = 32
# Not --request-count: with it, an --async run now and then never ends, against Triton too.
WINDOWS = (
    "--measurement-mode=count_windows",
    f"--measurement-request-count={REQUESTS}",
    "--stability-percentage=999",
)
# As it stops, perf_analyzer ends each sequence without waiting for the request before, which may
# then arrive second and be refused, as by Triton. A refusal at any other time fails its run.
OVERTAKEN = "must specify the START flag"


def counts(server, model):
    [statistics] = server.client.get_inference_statistics(model)["model_stats"]
    return [statistics["inference_stats"][outcome]["count"] for outcome in ("success", "fail")]


@pytest.fixture
def analyze(tool, server, tmp_path):
    def run(protocol, model, *options):
        port = server.port if protocol == "http" else server.grpc_port
        target = "-i", protocol, "-u", f"{server.host}:{port}", "-m", model
        succeeded, failed = counts(server, model)
        done = tool("perf_analyzer", *target, *WINDOWS, "-f", tmp_path / "report.csv", *options)
        assert counts(server, model)[0] >= succeeded + REQUESTS
        assert counts(server, model)[1] == failed + done.stderr.count(OVERTAKEN), done.stderr
        with open(tmp_path / "report.csv", newline="") as file:
            rows = list(csv.DictReader(file))
        assert rows
        for row in rows:
            assert float(row["Inferences/Second"]) > 0
            assert "Server Queue" in row  # it could read the statistics
        return rows

    return run


@pytest.mark.parametrize("protocol", ["http", "grpc"])
@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("double", "--concurrency-range=4 -b 2"),
        ("double", "--concurrency-range=4 --async"),
        ("double", "--request-rate-range=200"),
        ("double", "--concurrency-range=2 --shared-memory=system --output-shared-memory-size=16"),
        ("echo", "--concurrency-range=2 --string-length=9"),
        ("total", "--concurrency-range=4 --sequence-length=4"),
        ("quadruple", "--concurrency-range=2"),
    ],
)
def test_modes(analyze, protocol, model, options):
    analyze(protocol, model, *options.split())


@pytest.mark.parametrize(
    ("protocol", "model", "options"),
    [
        ("grpc", "double", "--streaming"),
        ("grpc", "total", "--streaming --sequence-length=4"),
        ("grpc", "double", "--grpc-compression-algorithm=gzip"),
        ("http", "double", "--input-tensor-format=json --output-tensor-format=json"),
    ],
)
def test_modes_of_one_protocol(analyze, protocol, model, options):
    analyze(protocol, model, "--concurrency-range=2", *options.split())


def test_a_sweep(analyze):
    rows = analyze("http", "double", "--concurrency-range=1:2")
    assert sorted(row["Concurrency"] for row in rows) == ["1", "2"]
