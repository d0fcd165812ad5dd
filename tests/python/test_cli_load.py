"""kiln bench --url, against Kiln's own server."""

import csv
import json
import signal
import subprocess

import numpy as np
import pytest

from load_models import TYPES, passing_on, url
from onnx_text import parse
from server_models import affine
from serving import PATIENCE, serve_repository, write_files

PROTOCOLS = [
    ("http", "kserve"),
    ("http", "kserve-json"),
    ("grpc", "kserve"),
    ("grpc", "kserve-typed"),
]
LOOKUP = "(int64[n,k] ids, int64[n,k] mask) => (float[n,k] y) {y = Gather(table, ids)}"


def files(offset):
    """Two servers' models, which differ where their names say."""
    other = offset != 2
    sign = np.float32(-1 if other else 1)
    table = np.arange(12 - 4 * other, dtype=np.float32)
    models = {
        "affine": affine(["n", 3], offset),
        "lookup": parse(18, LOOKUP, table=table),
        "nan": parse(18, "(float[4] x) => (float[4] y) {t = Mul(x, s) y = Sqrt(t)}", s=sign),
        "shape": parse(18, f"(float[4] x) => (float[a,b] y) {{y = Flatten<axis={other:d}>(x)}}"),
        "type": parse(
            18,
            "(float[4] x) => (double[4] y) {y = Cast<to=11>(x)}"
            if other
            else "(float[4] x) => (float[4] y) {y = Identity(x)}",
        ),
        "large": parse(
            18, "(int64[1] x) => (int64[1] y) {y = Add(x, c)}", c=np.int64(2**60 + other)
        ),
        "=a b%": affine([2]),
        "types": passing_on(TYPES),
        "half": passing_on([np.float16]),
    }
    return {f"{name}/1/model.onnx": each for name, each in models.items()}


@pytest.fixture(scope="module")
def server(kiln_program, tmp_path_factory):
    with serve_repository(kiln_program, tmp_path_factory.mktemp("load"), files(2)) as running:
        yield running


@pytest.fixture(scope="module")
def other(kiln_program, tmp_path_factory):
    with serve_repository(kiln_program, tmp_path_factory.mktemp("load"), files(2.25)) as running:
        yield running


@pytest.fixture(scope="module")
def bench(cli, server):
    def run(model, *arguments, scheme="grpc", seconds=0, status=0):
        flags = "--url", url(server, scheme), "--seconds", seconds, "--json"
        return json.loads(cli("bench", model, *flags, *arguments, status=status).stdout)

    return run


def successes(server):
    statistics = server.get("/v2/models/affine/stats").json()["model_stats"][0]
    return statistics["inference_stats"]["success"]["count"], statistics["inference_count"]


@pytest.mark.parametrize("scheme", ["http", "grpc"])
def test_counts_agree_with_the_servers(bench, server, scheme):
    before = successes(server)
    report = bench("affine", "--concurrency=1:3:2,150", "--batch=5", scheme=scheme, seconds=0.03)
    rows = report["results"]
    assert [(row["concurrency"], row["protocol"]) for row in rows] == [
        (each, "kserve") for each in (1, 3, 150)
    ]
    sent = report["samples"] + sum(row["sent"] for row in rows)
    assert np.subtract(successes(server), before).tolist() == [sent, 5 * sent]
    for row in rows:
        times = [row[f"{each}_ms"] for each in ("min", "median", "p90", "p95", "p99", "max")]
        assert times[0] > 0 and times == sorted(times)
        assert row["requests_per_s"] == pytest.approx(row["requests"] / row["seconds"])
        assert (row["failed"], row["first_failure"]) == (0, None)


def test_open_load_keeps_its_rate(bench):
    (row,) = bench("affine", "--rate=4000", seconds=0.1)["results"]
    assert (row["rate"], row["concurrency"]) == (4000, None)
    assert 340 < row["requests"] < 460  # three deviations
    assert row["seconds"] >= 0.1


@pytest.mark.parametrize(
    ("name", "scheme", "protocol"),
    [*(("types", *each) for each in PROTOCOLS[1:]), ("half", "grpc", "kserve-typed")],
)
def test_every_type_gets_through_every_protocol(bench, server, name, scheme, protocol):
    against = "--against", url(server, scheme), "--against-protocol", protocol
    report = bench(name, *against, "--tolerance=0", scheme="http")
    assert [row["protocol"] for row in report["results"]] == ["kserve", protocol]
    found = [(row["elements"], row["varies"]) for row in report["differences"]]
    assert found == [(32, True)] * len(report["inputs"])


@pytest.mark.parametrize(("scheme", "protocol"), PROTOCOLS)
def test_large_files_arrive_whole(bench, other, tmp_path, scheme, protocol):
    x = np.zeros((100_000, 3), np.float32)
    x[-1, -1] = 1000
    np.save(tmp_path / "x.npy", x)
    flags = "--input", tmp_path / "x.npy", "--protocol", protocol, "--output=y"
    report = bench("affine", *flags, "--against", url(other), scheme=scheme)
    (row,) = report["differences"]
    assert (row["elements"], row["largest_value"], report["samples"]) == (x.size, 502.25, 1)


def test_tolerance_sets_the_exit_status(cli, bench, server, other):
    (row,) = bench("affine", "--against", url(other), "--tolerance=0.26")["differences"]
    assert row["largest_difference"] == pytest.approx(0.25, abs=1e-6)
    flags = "--url", url(server), "--against", url(other, "http"), "--seconds=0"
    done = cli("bench", "affine", *flags, "--tolerance=0.24", status=1)
    assert "output 'y' differs by 0.25, above the tolerance of 0.24" in done.stderr
    assert "Largest difference" in done.stdout and done.stdout.count(url(other, "http")) == 2


@pytest.mark.parametrize(
    ("model", "mismatch"),
    [
        ("nan", "against nan"),
        ("shape", "shape [1,4] against [4,1]"),
        ("type", "float32 against float64"),
    ],
)
def test_no_tolerance_covers_a_mismatch(bench, other, model, mismatch):
    (row,) = bench(model, "--against", url(other), "--tolerance=1e9", status=1)["differences"]
    assert mismatch in row["mismatch"]


def test_large_integers_and_shared_nans(bench, other, server):
    assert bench("large", "--against", url(other))["differences"][0]["largest_difference"] == 1
    flags = "--range=x=-2,-1", "--against", url(server, "http"), "--tolerance=0"
    assert bench("nan", *flags)["differences"][0]["shared_nans"] == 64


def test_integers_narrow_until_the_first_server_accepts_them(cli, bench, server, other):
    flags = "bench", "lookup", "--url", url(server), "--seconds=0", "--shape=ids=2,7"
    lines = [line.split() for line in cli(*flags).stdout.splitlines()]
    assert ["ids", "int64", "[2,7]", "generated", "from", "0", "to", "9"] in lines
    assert ["mask", "int64", "[2,7]", "constant"] in lines
    assert url(other) in cli(*flags, "--against", url(other), status=1).stderr
    assert "with generated data" in cli(*flags, "--range=0,99", status=1).stderr
    report = bench("lookup", "--range=ids=3,11", "--against", url(server))
    assert report["differences"][0]["largest_value"] == 11


def test_names_stay_text_in_a_path_and_a_spreadsheet(bench, tmp_path):
    (result,) = bench("=a b%", "--csv", tmp_path / "out.csv", scheme="http")["results"]
    (row,) = csv.DictReader((tmp_path / "out.csv").open())
    assert list(row) == list(result)
    assert (row["model"], row["rate"], row["failed"]) == ("'=a b%", "", "0")
    assert float(row["p99_ms"]) == pytest.approx(result["p99_ms"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--concurrency=0"], "whole numbers from 1 to 1000"),
        (["--concurrency=4:2"], "first, last, step"),
        (["--concurrency=1,"], "not '1,'"),
        (["--rate=1:5000"], "more than 1000 steps"),
        (["--rate=5", "--concurrency=5"], "not both"),
        (["--protocol=kserve-json"], "no protocol over gRPC; expected one of kserve, kserve-typed"),
        (["--tolerance=1"], "need --against"),
        (["--threads=1"], "the server decides"),
        (["--signature=s", "--protocol=kserve"], "KServe has no signatures"),
        (["--model-version=7"], "version 7 is not found"),
        (["--output=z"], "'z'"),
        (["--shape=2,3", "--batch=4"], "--batch 4 has no effect"),
        (["--range=x=1"], "expected [NAME=]LOW,HIGH"),
        (["--range=z=0,1"], "no input 'z'"),
        (["--csv=/nowhere/out.csv"], "cannot write to '/nowhere/out.csv'"),
        (["--against=localhost:1"], "must start with http://"),
        (["--against=grpc://localhost"], "grpc://HOST:PORT"),
    ],
)
def test_mistakes_are_named(cli, server, arguments, message):
    assert message in cli("bench", "affine", "--url", url(server), *arguments, status=1).stderr


def test_wrong_port_and_missing_url(cli, server):
    done = cli("bench", "affine", "--url", f"grpc://{server.host}:{server.port}", status=1)
    assert "does not speak gRPC" in done.stderr
    assert "add --url" in cli("bench", "affine", "--rate=5", status=1).stderr


def test_batch_sizes_a_model_file_too(cli, tmp_path):
    path = write_files(tmp_path, {"a.onnx": affine(["n", 3])}) / "a.onnx"
    report = json.loads(cli("bench", path, "--batch=6", "--seconds=0", "--json").stdout)
    assert report["inputs"][0]["shape"] == [6, 3]


def start_long_load(program, address):
    command = [program, "bench", "affine", "--url", address, "--seconds=600", "--concurrency=4"]
    client = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    assert address in client.stdout.readline()  # printed just before the load starts
    return client


@pytest.mark.parametrize("scheme", ["http", "grpc"])
def test_interrupt(kiln_program, server, scheme):
    client = start_long_load(kiln_program, url(server, scheme))
    client.send_signal(signal.SIGINT)
    report, error = client.communicate(timeout=PATIENCE)
    assert (client.returncode, error) == (1, f"kiln: {url(server, scheme)}: interrupted\n")
    assert "Per second" in report


def test_a_server_that_goes_away(kiln_program, tmp_path):
    with serve_repository(kiln_program, tmp_path, {"affine/1/model.onnx": affine([2])}) as going:
        addresses = [url(going, scheme) for scheme in ("http", "grpc")]
        clients = [start_long_load(kiln_program, address) for address in addresses]
    for client, address in zip(clients, addresses, strict=True):
        report, error = client.communicate(timeout=PATIENCE)
        assert client.returncode == 1 and "Per second" in report
        assert error.startswith(f"kiln: {address}: ") and error.count("\n") == 1
