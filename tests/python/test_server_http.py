"""The server's routes, codings, limits and life cycle."""

import gzip
import http.client
import json
import os
import signal
import socket
import zlib

import numpy as np
import pytest

import scheduling
from server_activity import wait_until
from server_models import affine, busy
from serving import Server, json_request, read_reply, serve_repository, write_files

LIMIT = 1 << 20
REQUEST = json.dumps(json_request(x=np.float32([[2, 4]]))).encode()
FILES = {"m/1/model.onnx": affine(["n", 2]), "busy/1/model.onnx": busy()}
FILES["busy/config.pbtxt"] = "dynamic_batching { default_queue_policy { max_queue_size: 8 } }"


@pytest.fixture(scope="module")
def server(kiln_program, tmp_path_factory):
    root = tmp_path_factory.mktemp("models")
    with serve_repository(kiln_program, root, FILES, "--http-max-input-size", LIMIT) as running:
        yield running


def head(*lines, model="m"):
    start = f"POST /v2/models/{model}/infer HTTP/1.1"
    return "\r\n".join([start, "Host: kiln", *lines, "", ""]).encode()


def reply_on(connection):
    response = http.client.HTTPResponse(connection)
    response.begin()
    return read_reply(response)


def start_busy_run(server, size):
    """Returns its connection. With 100 products, size 4000 takes minutes."""
    body = json.dumps(json_request(size=np.array([size, size]))).encode()
    connection = server.socket()
    connection.sendall(head(f"Content-Length: {len(body)}", model="busy") + body)
    return connection


def test_health_and_metadata_through_the_triton_client(server):
    client = server.client
    assert client.is_server_live()
    assert client.is_server_ready()
    assert client.is_model_ready("m")
    assert client.is_model_ready("m", "1")
    assert not client.is_model_ready("m", "2")
    assert not client.is_model_ready("other")
    assert client.get_model_metadata("m") == {
        "name": "m",
        "versions": ["1"],
        "platform": "onnxruntime_onnx",
        "inputs": [{"name": "x", "datatype": "FP32", "shape": [-1, 2]}],
        "outputs": [{"name": "y", "datatype": "FP32", "shape": [-1, 2]}],
    }


def test_unknown_routes_methods_and_models(server):
    assert "/v2/health/live" in server.get("/").error(404)
    assert server.get("/v2/models/m/infer/more").status == 404
    assert "not a number" in server.get("/v2/models/m/versions/one").error(404)
    wrong = server.get("/v2/models/m/infer")
    assert "takes POST" in wrong.error(405)
    assert wrong.headers["Allow"] == "POST"
    error = server.post("n%22", REQUEST).error(404)
    assert error == "Request for unknown model: 'n\"' is not found; the models are 'busy', 'm'"
    assert server.request("HEAD", "/v2/health/ready?probe=1").status == 200


@pytest.mark.parametrize("coding", ["gzip", "deflate"])
@pytest.mark.parametrize("rows", [1, 30000])
def test_compression_both_ways_through_the_triton_client(server, coding, rows):
    x = np.random.default_rng(0).standard_normal((rows, 2), np.float32)
    codings = {"request_compression_algorithm": coding, "response_compression_algorithm": coding}
    np.testing.assert_array_equal(server.infer("m", {"x": x}, **codings).as_numpy("y"), x / 2 + 2)


@pytest.mark.parametrize(
    ("accepted", "used"),
    [
        ("gzip", "gzip"),
        ("br, GZIP ;q=0.5", "gzip"),
        ("gzip;q=0.5, deflate", "deflate"),
        ("gzip;q=0", None),
        ("br", None),
    ],
)
def test_content_encoding_is_present_exactly_when_the_body_is_encoded(server, accepted, used):
    headers = {"Accept-Encoding": accepted}
    reply = server.post("m", REQUEST, headers)
    assert reply.headers["Content-Encoding"] == used
    plain = server.post("m", REQUEST).body
    assert (zlib.decompress(reply.body) if used == "deflate" else reply.body) == plain
    empty = server.request("POST", "/v2/cudasharedmemory/unregister", None, headers)
    assert (empty.body, empty.headers["Content-Encoding"]) == (b"", None)


def test_compressed_requests(server):
    def send(body, coding="gzip"):
        return server.post("m", body, {"Content-Encoding": coding})

    in_two_members = gzip.compress(REQUEST[:9]) + gzip.compress(REQUEST[9:])
    assert send(in_two_members).body == server.post("m", REQUEST).body
    assert "ends early" in send(gzip.compress(REQUEST)[:-4]).error(400)
    assert "not the gzip" in send(REQUEST).error(400)
    assert "use gzip or deflate" in send(REQUEST, "br").error(501)
    assert f"limit of {LIMIT} bytes" in send(gzip.compress(bytes(20 * LIMIT))).error(413)


def test_chunked_bodies(server):
    chunks = (REQUEST[i : i + 7] for i in range(0, len(REQUEST), 7))
    assert server.post("m", chunks).outputs()["y"]["data"] == [3, 4]
    assert "--http-max-input-size" in server.post("m", iter([bytes(LIMIT)] * 3)).error(413)


def test_the_body_limit_is_exact_and_its_refusal_is_read(server):
    assert server.post("m", REQUEST.ljust(LIMIT)).status == 200
    assert server.post("m", REQUEST.ljust(LIMIT + 1)).status == 413
    assert "--http-max-input-size" in server.post("m", bytes(30 * LIMIT)).error(413)


def test_expect_continue(server):
    with server.socket() as connection:
        connection.sendall(head(f"Content-Length: {len(REQUEST)}", "Expect: 100-continue"))
        assert connection.recv(100).startswith(b"HTTP/1.1 100")
        connection.sendall(REQUEST)
        assert reply_on(connection).status == 200
        connection.sendall(head(f"Content-Length: {10**12}", "Expect: 100-continue"))
        assert connection.recv(100).startswith(b"HTTP/1.1 413")


def test_pipelined_requests_are_answered_in_order(server):
    bodies = [REQUEST.replace(b"{", b'{"id":"%d",' % i, 1).ljust(40000 * (i % 2)) for i in range(6)]
    with server.socket() as connection, connection.makefile("rb") as replies:
        connection.sendall(b"".join(head(f"Content-Length: {len(b)}") + b for b in bodies))
        for i in range(6):
            assert b"200" in replies.readline()
            size = int(http.client.parse_headers(replies)["Content-Length"])
            assert json.loads(replies.read(size))["id"] == str(i)


def test_bodies_in_flight_are_bounded(server):
    stalled = [server.socket() for _ in range(16)]
    for connection in stalled:
        connection.sendall(head(f"Content-Length: {LIMIT}") + bytes(LIMIT - 1))
    wait_until(server, working=False)
    assert "requests in flight" in server.post("m", REQUEST.ljust(LIMIT)).error(503)
    assert server.post("m", REQUEST).status == 200
    for connection in stalled:
        connection.close()
    scheduling.wait_until(lambda: server.post("m", REQUEST.ljust(LIMIT)).status == 200)


def test_a_close_that_arrives_with_the_data_is_noticed(server):
    whole = head(f"Content-Length: {len(REQUEST)}") + REQUEST
    parts = whole[:20], whole[:-5], whole
    server.process.send_signal(signal.SIGSTOP)
    connections = [server.socket() for _ in parts]
    for connection, part in zip(connections, parts, strict=True):
        connection.sendall(part)
        connection.shutdown(socket.SHUT_WR)
    server.process.send_signal(signal.SIGCONT)
    for connection, part in zip(connections, parts, strict=True):
        with connection, connection.makefile("rb") as replies:
            # It ends. A whole request is answered too, unless it is slow enough to count as left.
            assert replies.read(5) in ([b"HTTP/", b""] if part == whole else [b""])
            replies.read()


def test_a_client_that_leaves_cancels_its_work_whether_running_or_waiting(server):
    connections = [start_busy_run(server, 4000) for _ in range(5)]
    wait_until(server, working=True)
    assert server.get("/v2/health/live").status == 200
    for connection in connections:
        connection.close()
    wait_until(server, working=False)
    with start_busy_run(server, 8) as connection:
        assert reply_on(connection).outputs()["y"]["data"] == [0]


def test_a_full_queue_refuses_at_once(server):
    connections = [start_busy_run(server, 4000) for _ in range(2 + 8)]
    scheduling.wait_until(lambda: scheduling.Callers(server, "http").pending("busy") == 8)
    with start_busy_run(server, 4000) as last:
        assert "Exceeds maximum queue size" in reply_on(last).error(503)
    for connection in reversed(connections):
        connection.close()
    wait_until(server, working=False)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_lets_requests_in_flight_finish(kiln_program, tmp_path, number):
    with serve_repository(kiln_program, tmp_path, FILES) as server, server.socket() as connection:
        connection.sendall(head(f"Content-Length: {len(REQUEST)}", "Expect: 100-continue"))
        assert connection.recv(100).startswith(b"HTTP/1.1 100")
        server.process.send_signal(number)
        server.wait_for("Stopping")
        connection.sendall(REQUEST)
        reply = reply_on(connection)
        assert reply.outputs()["y"]["data"] == [3, 4]
        assert reply.headers["Connection"] == "close"


def test_a_second_signal_cancels_them(kiln_program, tmp_path):
    with (
        serve_repository(kiln_program, tmp_path, FILES) as server,
        start_busy_run(server, 4000) as connection,
    ):
        wait_until(server, working=True)
        server.process.send_signal(signal.SIGINT)
        server.wait_for("Stopping")
        server.process.send_signal(signal.SIGINT)
        assert "cancel" in reply_on(connection).error(503)


def test_it_is_live_but_not_ready_while_it_loads(kiln_program, tmp_path):
    # Its warnings overfill the pipe of its log, so loading stalls until that is read.
    config = "".join(f'parameters {{ key: "{i:0200}" }}\n' for i in range(1000))
    files = {"m/1/model.onnx": affine([2]), "m/config.pbtxt": config}
    read_end, write_end = os.pipe()
    with (
        open(read_end) as warnings,
        serve_repository(kiln_program, tmp_path, files, until="listen", stderr=write_end) as server,
    ):
        os.close(write_end)
        try:
            assert server.get("/v2/health/live").status == 200
            assert server.get("/v2/health/ready").status == 400
            assert server.get("/v2/models/m/ready").status == 400
            assert "still loading" in server.post("m", REQUEST).error(503)
        finally:
            for _ in range(1000):
                warnings.readline()
        server.wait_for("is ready")
        assert server.get("/v2/health/ready").status == 200


def test_it_binds_to_loopback_unless_told_otherwise(kiln_program, tmp_path, server):
    assert server.host == "127.0.0.1"
    path = write_files(tmp_path, FILES) / "m"
    environment = os.environ | {"KILN_HOST": "127.0.0.2"}
    for arguments, host in ([], "127.0.0.2"), (["--host=127.0.0.3"], "127.0.0.3"):
        with Server(kiln_program, path, *arguments, env=environment) as other:
            assert other.host == host
            assert other.get("/v2/models/m/ready").status == 200


def test_a_port_in_use(cli, server, tmp_path):
    error = cli(
        "serve", "--model-repository", tmp_path, "--http-port", server.port, status=1
    ).stderr
    assert f"port {server.port} of 127.0.0.1 is in use" in error
    assert "--http-port" in error
