"""A gRPC client made of bare HTTP/2 frames, for what no real client would send."""

import socket
import struct
from collections import defaultdict
from dataclasses import dataclass, field
from urllib.parse import unquote

import h2.connection
import h2.events
import numpy as np
from tritonclient.grpc import service_pb2
from tritonclient.utils import np_to_triton_dtype

from serving import PATIENCE

SERVICE = "/inference.GRPCInferenceService/"


def request(model, **arrays):
    message = service_pb2.ModelInferRequest(model_name=model)
    for name, array in arrays.items():
        message.inputs.add(name=name, datatype=np_to_triton_dtype(array.dtype), shape=array.shape)
        message.raw_input_contents.append(np.ascontiguousarray(array).tobytes())
    return message


def framed(message, flag=0):
    data = message if isinstance(message, bytes) else message.SerializeToString()
    return struct.pack(">BI", flag, len(data)) + data


@dataclass
class Call:
    headers: dict = field(default_factory=dict)
    data: bytearray = field(default_factory=bytearray)
    ended: bool = False
    reset: int | None = None

    def outcome(self):
        return int(self.headers["grpc-status"]), unquote(self.headers.get("grpc-message", ""))

    def messages(self):
        """Each whole one, as its compression flag and its bytes."""
        found, at = [], 0
        while at + 5 <= len(self.data):
            flag, size = struct.unpack_from(">BI", self.data, at)
            at += 5 + size
            if at <= len(self.data):
                found.append((flag, bytes(self.data[at - size : at])))
        return found


class Frames:
    def __init__(self, server, reading=True):
        """Unless it is `reading`, the server gets no credit for what it sends."""
        self.socket = socket.create_connection((server.host, server.grpc_port), PATIENCE)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.h2 = h2.connection.H2Connection(h2.config.H2Configuration(header_encoding="ascii"))
        self.h2.initiate_connection()
        self.reading = reading
        self.calls = defaultdict(Call)
        self.events = []
        self.sync()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()

    def flush(self):
        self.socket.sendall(self.h2.data_to_send())

    def read(self):
        self.flush()
        data = self.socket.recv(1 << 20)
        assert data, "the server hung up"
        for event in self.h2.receive_data(data):
            self.events.append(type(event))
            call = self.calls[getattr(event, "stream_id", 0)]
            if isinstance(event, h2.events.ResponseReceived | h2.events.TrailersReceived):
                call.headers.update(event.headers)
            elif isinstance(event, h2.events.DataReceived):
                call.data += event.data
                if self.reading:
                    self.h2.acknowledge_received_data(len(event.data), event.stream_id)
            elif isinstance(event, h2.events.StreamReset):
                call.reset, call.ended = event.error_code, True
            elif isinstance(event, h2.events.StreamEnded):
                call.ended = True

    def sync(self):
        """Returns once the server has seen all that was sent."""
        pongs = self.events.count(h2.events.PingAckReceived)
        self.h2.ping(b"12345678")
        while self.events.count(h2.events.PingAckReceived) == pongs:
            self.read()

    def open(self, method="ModelInfer", **headers):
        stream = self.h2.get_next_available_stream_id()
        path = method if method.startswith("/") else SERVICE + method
        fields = {":method": "POST", ":scheme": "http", ":path": path, ":authority": "kiln"}
        fields |= {"content-type": "application/grpc", "te": "trailers"}
        fields |= {name.replace("_", "-"): value for name, value in headers.items()}
        self.h2.send_headers(stream, list(fields.items()))
        return stream

    def offer(self, stream, data):
        """Sends as much as the server has room for, and returns the rest."""
        data = memoryview(data)
        while size := min(len(data), self.h2.local_flow_control_window(stream), 1 << 19):
            self.h2.send_data(stream, bytes(data[:size]))
            data = data[size:]
        self.flush()
        return data

    def send(self, stream, data):
        while (data := self.offer(stream, data)) and not self.calls[stream].ended:
            self.read()

    def wait(self, stream):
        while not self.calls[stream].ended:
            self.read()
        return self.calls[stream]

    def call(self, data, method="ModelInfer", **headers):
        stream = self.open(method, **headers)
        self.send(stream, data)
        self.h2.end_stream(stream)
        return self.wait(stream)
