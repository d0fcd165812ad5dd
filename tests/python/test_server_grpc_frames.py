"""gRPC's framing, limits and life cycle, seen frame by frame."""

import gzip
import random
import signal
import socket
import struct
import zlib

import h2.events
import numpy as np
import pytest
from hyperframe.frame import Frame, GoAwayFrame, HeadersFrame
from onnx import helper
from tritonclient.grpc import service_pb2

from cli_models import identity, model, tensor
from grpc_frames import Frames, framed, request
from server_activity import resident_bytes, wait_until
from server_models import busy
from serving import PATIENCE, serve_repository

LIMIT = 4 << 20
X = np.float32([2, 4, 6])
GOOD = request("m", x=X).SerializeToString()
SLOW = request("busy", size=np.array([4000, 4000]))
FILES = {
    "m/1/model.onnx": identity(np.float32, ["n"]),
    "busy/1/model.onnx": busy(),
    "zeros/1/model.onnx": model(
        [helper.make_node("Expand", ["zero", "size"], ["y"])],
        [tensor("size", np.int64, [1])],
        [tensor("y", np.uint8, ["n"])],
        zero=np.zeros(1, np.uint8),
    ),
}


@pytest.fixture(scope="module")
def server(kiln_program, tmp_path_factory):
    root = tmp_path_factory.mktemp("models")
    with serve_repository(kiln_program, root, FILES, "--grpc-max-message-size", LIMIT) as running:
        yield running


@pytest.fixture
def frames(server):
    with Frames(server) as connection:
        yield connection


def output(call):
    assert call.outcome() == (0, "")
    ((flag, data),) = call.messages()
    data = zlib.decompress(data, 47) if flag else data
    return service_pb2.ModelInferResponse.FromString(data).raw_output_contents[0]


@pytest.mark.parametrize(
    ("data", "headers", "code", "words"),
    [
        (b"", {}, 3, "takes a message, but got none"),
        (framed(GOOD)[:3], {}, 3, "ends in the middle of a message"),
        (framed(GOOD)[:-1], {}, 3, "ends in the middle of a message"),
        (framed(GOOD) * 2, {}, 3, "takes one message, but got a second"),
        (framed(GOOD[:-1]), {}, 3, "field 'raw_input_contents' at byte 17 is truncated"),
        (framed(b"\x08\x01"), {}, 3, "field 'model_name' at byte 0 has the wrong wire type"),
        (framed(b"\x2a\x00" * (2**20 + 1)), {}, 8, "limit of 1048576 fields"),
        (framed(GOOD, 2), {}, 3, "compression flag must be 0 or 1"),
        (framed(GOOD, 1), {}, 13, "has no grpc-encoding"),
        (framed(GOOD, 1), {"grpc_encoding": "gzip"}, 3, "not the gzip or deflate data"),
        (framed(GOOD), {"grpc_encoding": "br"}, 12, "grpc-encoding 'br' is not supported"),
        (framed(GOOD), {"grpc_timeout": "1s"}, 3, "grpc-timeout is '1s'"),
        (framed(GOOD), {"content_type": "application/json"}, 3, "must be application/grpc"),
        (struct.pack(">BI", 0, LIMIT + 1), {}, 8, f"larger than the limit of {LIMIT} bytes"),
        (framed(gzip.compress(bytes(LIMIT + 1)), 1), {"grpc_encoding": "gzip"}, 8, "limit of"),
    ],
    ids=range(15),
)
def test_malformed_calls_name_the_cause_and_spare_the_connection(
    frames, data, headers, code, words
):
    outcome = frames.call(data, **headers).outcome()
    assert (outcome[0], words in outcome[1]) == (code, True), outcome
    assert output(frames.call(framed(GOOD))) == X.tobytes()


def test_the_message_limit_is_exact(frames):
    message = request("m", x=np.ones(LIMIT // 4 - 20, np.float32))
    message.id = "x" * (LIMIT - message.ByteSize() - 2)
    assert message.ByteSize() == LIMIT
    assert output(frames.call(framed(message))) == message.raw_input_contents[0]


def test_fields_may_come_in_any_order_and_frames_in_any_size(frames):
    message = request("m", x=X)
    message.ClearField("raw_input_contents")
    raw = service_pb2.ModelInferRequest(raw_input_contents=[X.tobytes()]).SerializeToString()
    stream = frames.open()
    for byte in framed(b"\xf8\x01\x07" + raw + message.SerializeToString()):  # unknown field first
        frames.h2.send_data(stream, bytes([byte]), pad_length=3)
    frames.h2.end_stream(stream)
    assert output(frames.wait(stream)) == X.tobytes()


@pytest.mark.parametrize(("coding", "pack"), [("gzip", gzip.compress), ("deflate", zlib.compress)])
def test_a_reply_is_compressed_if_its_request_is(frames, coding, pack):
    message = request("m", x=np.ones(1000, np.float32)).SerializeToString()
    packed = frames.call(framed(pack(message), 1), grpc_encoding=coding)
    plain = frames.call(framed(message), grpc_accept_encoding=coding)
    assert (packed.headers["grpc-encoding"], packed.messages()[0][0]) == (coding, 1)
    assert ("grpc-encoding" in plain.headers, plain.messages()[0][0]) == (False, 0)
    assert output(packed) == output(plain)


def test_half_a_large_message_does_not_hold_up_its_neighbours(frames):
    frames.send(frames.open(), framed(request("m", x=np.ones(900_000, np.float32)))[:100_000])
    frames.sync()
    assert output(frames.call(framed(GOOD))) == X.tobytes()


def test_more_blocking_calls_than_get_threads_at_once(frames):
    streams = [frames.open("RepositoryIndex") for _ in range(80)]
    for stream in streams:
        frames.h2.send_data(stream, framed(b""), end_stream=True)
    assert all(b"zeros" in frames.wait(stream).data for stream in streams)


def test_a_stream_answers_what_came_before_a_fault(frames):
    call = frames.call(framed(GOOD) * 3 + framed(GOOD, 2), "ModelStreamInfer")
    assert (len(call.messages()), call.outcome()[0]) == (3, 3)


def test_the_server_keeps_the_deadline_itself(server, frames):
    assert frames.call(framed(SLOW), grpc_timeout="100m").outcome()[0] == 4
    assert frames.wait(frames.open("ModelStreamInfer", grpc_timeout="1u")).outcome()[0] == 4
    assert output(frames.call(framed(GOOD), grpc_timeout="99999999H")) == X.tobytes()
    wait_until(server, working=False)


def test_a_deadline_in_the_middle_of_a_reply_resets_the_stream(server):
    with Frames(server, reading=False) as frames:
        call = frames.call(framed(request("zeros", size=np.array([200_000]))), grpc_timeout="1S")
        assert call.reset == 8 if call.data else call.outcome()[0] == 4


def test_a_lost_connection_cancels_its_work(server):
    with Frames(server) as frames:
        frames.send(frames.open("ModelStreamInfer"), framed(SLOW) * 5 + framed(GOOD)[:-1])
        wait_until(server, working=True)
    wait_until(server, working=False)


def fill(frames, stream, message):
    """Sends until the server gives no more credit. Returns the count, and the last one's rest."""
    count, rest = 0, b""
    while True:
        while not rest:
            count, rest = count + 1, frames.offer(stream, message)
            assert count * len(message) < 200e6, "the server takes everything"
        frames.sync()
        frames.sync()
        if not frames.h2.local_flow_control_window(stream):
            return count, rest
        rest = frames.offer(stream, rest)


def test_a_client_that_does_not_read_is_held_back_and_loses_nothing(server):
    x = np.arange(100_000, dtype=np.float32)
    with Frames(server, reading=False) as frames:
        stream = frames.open("ModelStreamInfer")
        count, rest = fill(frames, stream, framed(request("m", x=x)))
        frames.h2.increment_flow_control_window(1 << 30)
        assert output(frames.call(framed(GOOD))) == X.tobytes()  # its neighbours go on
        frames.h2.increment_flow_control_window(1 << 30, stream)
        frames.send(stream, rest)
        frames.h2.end_stream(stream)
        replies = frames.wait(stream).messages()
    assert len(replies) == count
    assert all(data.endswith(x.tobytes()) for _, data in replies)


def test_small_requests_for_large_replies_are_held_back_too(server):
    message = framed(request("zeros", size=np.array([250_000])))
    before = resident_bytes(server)
    with Frames(server, reading=False) as frames:
        count, _ = fill(frames, frames.open("ModelStreamInfer"), message * 1000)
        wait_until(server, working=False)
        assert resident_bytes(server) - before < count * 1000 * 250_000 / 50


def test_the_bytes_in_flight_are_bounded_and_given_back(server, frames):
    message = framed(request("m", x=np.ones(LIMIT // 4 - 20, np.float32)))
    with Frames(server) as hoarder:
        streams = [hoarder.open() for _ in range(16)]
        for stream in streams:
            hoarder.send(stream, message[:-1])
        code, words = hoarder.wait(streams[-1]).outcome()
        assert (code, f"limit of {16 * LIMIT} bytes" in words) == (14, True)
        assert output(frames.call(framed(GOOD))) == X.tobytes()
        for stream in streams[:-1]:
            hoarder.h2.reset_stream(stream)
        hoarder.sync()
        assert hoarder.call(message).outcome()[0] == 0


def test_a_slow_socket_gets_every_byte(server):
    with Frames(server, reading=False) as frames:
        frames.h2.increment_flow_control_window(1 << 30)
        streams = [frames.open() for _ in range(3)]
        for stream in streams:
            frames.h2.increment_flow_control_window(1 << 30, stream)
            frames.h2.send_data(stream, framed(request("zeros", size=np.array([9_000_000]))), True)
        frames.flush()
        wait_until(server, working=False)
        assert [output(frames.wait(stream)) for stream in streams] == [bytes(9_000_000)] * 3


def test_an_http_1_client_is_told_where_to_go(server):
    assert "--http-port" in server.request("GET", "/v2", port=server.grpc_port).error(400)


def test_garbage_ends_only_its_own_connection(server, frames):
    with Frames(server) as other:
        other.socket.sendall(b"\0\0\1\6\0\0\0\0\0x")  # a ping of one byte
        while h2.events.ConnectionTerminated not in other.events:
            other.read()
    assert output(frames.call(framed(GOOD))) == X.tobytes()


@pytest.mark.parametrize("seed", range(8))
def test_calls_that_are_damaged_cut_and_dropped_at_random(server, frames, seed):
    rng = random.Random(seed)
    large = request("m", x=np.ones(300_000, np.float32)).SerializeToString()
    zeros = request("zeros", size=np.array([2_000_000]))
    whole = [framed(m) for m in (GOOD, GOOD, large, zeros)] + [framed(gzip.compress(large), 1)]
    with Frames(server, reading=seed % 2) as rough:
        for _ in range(30):
            method = rng.choice(["ModelInfer", "ModelStreamInfer", "RepositoryIndex"])
            timeout = rng.choice(["1n", "2m", "1H"])
            stream = rough.open(method, grpc_encoding="gzip", grpc_timeout=timeout)
            data = bytearray(b"".join(rng.choices(whole, k=rng.choice([1, 1, 3]))))
            if rng.random() < 0.3:
                data[rng.randrange(30)] = rng.randrange(256)
            rough.offer(stream, data[: rng.choice([None, None, rng.randrange(len(data))])])
            rng.choice([rough.h2.end_stream, rough.h2.end_stream, rough.h2.reset_stream])(stream)
            if rng.random() < 0.3:
                rough.sync()
    assert output(frames.call(framed(GOOD))) == X.tobytes()


def test_keepalive_pings_drop_only_the_silent(kiln_program, tmp_path):
    flags = "--grpc-keepalive-time=20", "--grpc-keepalive-timeout=1000"
    with (
        serve_repository(kiln_program, tmp_path, FILES, *flags) as server,
        socket.create_connection((server.host, server.grpc_port), PATIENCE) as mute,
        Frames(server) as frames,
    ):
        while frames.events.count(h2.events.PingReceived) < 2:
            frames.read()
        while frames.socket.recv(100):  # with no answer to them
            pass
        assert not mute.recv(100)


def test_stopping_warns_and_then_answers_the_calls_in_flight(kiln_program, tmp_path):
    with serve_repository(kiln_program, tmp_path, FILES) as server, Frames(server) as frames:
        unary, streaming = frames.open(), frames.open("ModelStreamInfer")
        frames.send(unary, framed(GOOD)[:-1])
        frames.sync()
        server.process.send_signal(signal.SIGTERM)
        server.wait_for("Stopping")
        frames.h2.send_data(unary, GOOD[-1:], end_stream=True)
        frames.flush()
        with frames.socket.makefile("rb") as rest:  # h2 takes nothing after a GOAWAY
            data, last_streams, headers = memoryview(rest.read()), [], {}
        while data:
            frame, size = Frame.parse_frame_header(data[:9])
            frame.parse_body(data[9 : 9 + size])
            data = data[9 + size :]
            if isinstance(frame, GoAwayFrame):
                last_streams.append(frame.last_stream_id)
            elif isinstance(frame, HeadersFrame):
                headers[frame.stream_id] = dict(frames.h2.decoder.decode(frame.data))
        assert last_streams == [2**31 - 1, streaming]
        assert (headers[unary]["grpc-status"], headers[streaming]["grpc-status"]) == ("0", "14")


def test_a_second_signal_cancels_them(kiln_program, tmp_path):
    with serve_repository(kiln_program, tmp_path, FILES) as server, Frames(server) as frames:
        frames.h2.send_data(frames.open(), framed(SLOW), end_stream=True)
        frames.sync()
        server.process.send_signal(signal.SIGINT)
        server.wait_for("Stopping")
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait(20) == 0
