"""kiln bench --url, against servers that are not Kiln: plain ones, slow ones and broken ones."""

import contextlib
import csv
import http.server
import itertools
import json
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from tritonclient.grpc import service_pb2 as messages
from tritonclient.grpc import service_pb2_grpc as services

HEAD = {"name": "x", "datatype": "FP32", "shape": [2]}
GOOD = {"outputs": [HEAD | {"data": [1, 2]}]}
SAMPLES = 16


@contextlib.contextmanager
def http_server(answer, pages=None):
    """`answer(number, request)` returns the status and the body of an inference."""
    pages = pages or {"/v2/models/m": {"inputs": [HEAD]}}
    numbers = itertools.count()

    class Handler(http.server.BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def reply(self, status, body):
            body = body if isinstance(body, bytes) else json.dumps(body).encode()
            with contextlib.suppress(ConnectionError):
                self.send_response(status)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

        def do_GET(self):
            self.reply(200 if self.path in pages else 404, pages.get(self.path, b""))

        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            self.reply(*answer(next(numbers), request))

        def log_message(self, *_):
            pass

    class Server(http.server.ThreadingHTTPServer):
        request_queue_size = 128

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.005]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@contextlib.contextmanager
def grpc_server(answer, *options):
    """`answer(number, context)` is called before each typed input is sent back."""
    numbers = itertools.count()

    class Service(services.GRPCInferenceServiceServicer):
        def ModelMetadata(self, request, context):
            return messages.ModelMetadataResponse(inputs=[HEAD])

        def ServerMetadata(self, request, context):
            return messages.ServerMetadataResponse()

        def ModelInfer(self, request, context):
            answer(next(numbers), context)
            output = HEAD | {"contents": request.inputs[0].contents}
            return messages.ModelInferResponse(outputs=[output])

    server = grpc.server(ThreadPoolExecutor(8), options=options)
    services.add_GRPCInferenceServiceServicer_to_server(Service(), server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        yield f"grpc://127.0.0.1:{port}"
    finally:
        server.stop(None).wait()


def bench(cli, address, *arguments, status=0):
    done = cli("bench", "m", "--url", address, "--json", *arguments, status=status)
    return json.loads(done.stdout)["results"][0], done.stderr


def test_failures_are_counted_and_the_first_is_kept_as_text(cli, tmp_path):
    refused, seen = [], set()

    def answer(number, request):
        seen.add(tuple(request["inputs"][0]["data"]))
        if number < SAMPLES or number % 2:
            return 200, GOOD
        refused.append(number)
        return 503, {"error": f'"busy",\n\x1b[{number}'}

    with http_server(answer) as address:
        row, error = bench(cli, address, "--seconds=0.03", "--csv", tmp_path / "a.csv", status=1)
    assert (row["protocol"], row["failed"], len(seen)) == ("kserve-json", len(refused), SAMPLES)
    assert row["first_failure"] == 'HTTP 503: "busy",\n\x1b[16'
    assert f"{len(refused)} of {row['sent']} requests failed" in error and "\x1b" not in error
    (line,) = csv.DictReader((tmp_path / "a.csv").open())
    assert line["first_failure"].lower() == r'http 503: "busy",\x0a\x1b[16'


def test_open_load_counts_the_wait_behind_a_slow_server(cli):
    one_at_a_time = threading.Lock()

    def answer(number, _):
        with one_at_a_time:
            time.sleep(0.005 * (number >= SAMPLES))

    with grpc_server(answer) as address:
        row, _ = bench(cli, address, "--rate=2000", "--seconds=0.02")
    assert row["requests"] > 20
    assert row["max_ms"] > 5 * row["requests"] - 20


def test_connections_that_are_few_streams_wide_and_short_lived(cli):
    peers = set()
    options = [
        ("grpc.max_connection_age_ms", 50),
        ("grpc.max_concurrent_streams", 2),
        ("grpc.http.overload_protection", 0),  # or it counts streams that have already ended
    ]

    def answer(number, context):
        peers.add(context.peer())
        if number < SAMPLES and len(peers) < 4:
            time.sleep(0.1)  # so that connections grow old, however few requests the load sends

    with grpc_server(answer, *options) as address:
        row, _ = bench(cli, address, "--concurrency=6", "--seconds=0.2")
    assert (row["protocol"], row["failed"]) == ("kserve-typed", 0)
    assert len(peers) > 3


def test_a_grpc_error_keeps_its_message(cli):
    def answer(number, context):
        if number == SAMPLES:
            context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, "100% café")

    with grpc_server(answer) as address:
        row, _ = bench(cli, address, "--seconds=0", status=1)
    assert (row["failed"], row["first_failure"]) == (1, "gRPC status 8: 100% café")


@pytest.mark.parametrize("start", [http_server, grpc_server])
def test_a_time_out_ends_the_run(cli, start):
    finished = threading.Event()

    def answer(number, _):
        if number >= SAMPLES:
            finished.wait()
        return 200, GOOD

    with start(answer) as address:
        try:
            done = cli("bench", "m", "--url", address, "--timeout=0.2", "--seconds=600", status=1)
        finally:
            finished.set()
    assert "no reply within 0.2 s" in done.stderr


@pytest.mark.parametrize("scheme", ["http", "grpc"])
def test_a_refused_connection(cli, scheme):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        address = f"{scheme}://127.0.0.1:{unheard.getsockname()[1]}"
        error = cli("bench", "m", "--url", address, status=1).stderr
    assert error.startswith(f"kiln: {address}: ") and "connect" in error


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (b"<html>", "the reply cannot be read"),
        (b"", "the reply cannot be read"),
        ({}, "no 'outputs'"),
        ({"outputs": [{"name": "y"}]}, "lacks its"),
        ({"outputs": [HEAD | {"data": [1]}]}, "'data' has 1 elements, but the shape is [2]"),
        ({"outputs": [HEAD | {"shape": [1] * 40}]}, "rank 40"),
        ({"outputs": [HEAD | {"shape": [-1], "data": []}]}, "output 'x'"),
        ({"outputs": [HEAD | {"parameters": {"binary_data_size": 8}}]}, "0 bytes remain"),
    ],
)
def test_a_bad_reply_is_no_success(cli, reply, message):
    with http_server(lambda *_: (200, reply)) as address:
        assert message in cli("bench", "m", "--url", address, status=1).stderr


def test_tensorflow_servings_rest_api_as_documented(cli):
    def info(dtype, *sizes):
        dims = [{"size": str(size), "name": ""} for size in sizes]
        return {"dtype": dtype, "tensor_shape": {"dim": dims, "unknown_rank": False}, "name": "t:0"}

    signature = {
        "inputs": {"word": info("DT_STRING", -1), "id": info("DT_INT64", -1, 2)},
        "outputs": {"y": info("DT_FLOAT", -1)},
        "method_name": "tensorflow/serving/predict",
        "defaults": {},
    }
    metadata = {"metadata": {"signature_def": {"signature_def": {"score": signature}}}}
    requests = []

    def answer(_, request):
        requests.append(request)
        return 200, {"outputs": [0.5, 0.25]}

    flags = "--signature=score", "--model-version=3", "--batch=2", "--range=7,7", "--seconds=0"
    with http_server(answer, {"/v1/models/m/versions/3/metadata": metadata}) as address:
        row, _ = bench(cli, address, *flags)
    assert row["protocol"] == "tfserving"
    inputs = {"id": [[7, 7], [7, 7]], "word": ["7", "7"]}
    assert requests[0] == {"signature_name": "score", "inputs": inputs}
