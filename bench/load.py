"""One request, made by Triton's own client, and sent over and over by h2load."""

import re
import resource
import struct
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import grpc
import numpy as np
import tritonclient.http as triton_http
from numpy.typing import NDArray
from tritonclient.grpc import service_pb2

from servers import HOST, Server, pinned

Array = NDArray[Any]
JSON_LENGTH = "Inference-Header-Content-Length"
GRPC_PREFIX = struct.Struct(">?I")  # whether the message is compressed, and its length
TIMEOUT_SECONDS = 60


class Request(Protocol):
    """For a model with one float32 input and one float32 output."""

    protocol: str
    path: str
    body: bytes
    headers: dict[str, str]

    def send(self, server: Server) -> tuple[Array, int]:
        """Returns the output, and the size of the reply's body."""

    def spread(self, in_flight: int) -> list[str]:
        """h2load's options for connections."""


class HttpRequest:
    protocol = "http"

    def __init__(self, model: str, name: str, array: Array, binary: tuple[bool, bool]) -> None:
        """`binary` is for the input and the output; the alternative is JSON."""
        item = triton_http.InferInput(name, list(array.shape), "FP32")
        item.set_data_from_numpy(array, binary_data=binary[0])
        outputs = None if binary[1] else [triton_http.InferRequestedOutput("y", binary_data=False)]
        body, length = triton_http.InferenceServerClient.generate_request_body([item], outputs)
        self.path = f"/v2/models/{model}/infer"
        self.body: bytes = body
        self.headers = {JSON_LENGTH: str(length)} if length else {}

    def send(self, server: Server) -> tuple[Array, int]:
        response, body = server.request("POST", self.path, self.body, self.headers)
        if response.status != 200:
            raise RuntimeError(f"status {response.status}: {body!r}")
        length = response.getheader(JSON_LENGTH)
        result = triton_http.InferResult.from_response_body(body, header_length=length)
        return result.as_numpy(result.get_response()["outputs"][0]["name"]), len(body)

    def spread(self, in_flight: int) -> list[str]:
        return ["--h1", f"--clients={in_flight}"]


class GrpcRequest:
    protocol = "grpc"
    STREAMS = 4

    def __init__(self, model: str, name: str, array: Array) -> None:
        item = {"name": name, "datatype": "FP32", "shape": array.shape}
        message = service_pb2.ModelInferRequest(
            model_name=model, inputs=[item], raw_input_contents=[array.tobytes()]
        ).SerializeToString()
        self.path = "/inference.GRPCInferenceService/ModelInfer"
        self.body: bytes = GRPC_PREFIX.pack(False, len(message)) + message
        self.headers = {"content-type": "application/grpc", "te": "trailers"}

    def send(self, server: Server) -> tuple[Array, int]:
        with grpc.insecure_channel(f"{HOST}:{server.ports['grpc']}") as channel:
            reply = channel.unary_unary(self.path)(self.body[GRPC_PREFIX.size :], TIMEOUT_SECONDS)
        message = service_pb2.ModelInferResponse.FromString(reply)
        output = np.frombuffer(message.raw_output_contents[0], np.float32)
        return output.reshape(message.outputs[0].shape), GRPC_PREFIX.size + len(reply)

    def spread(self, in_flight: int) -> list[str]:
        return [
            f"--clients={in_flight // self.STREAMS}",
            f"--max-concurrent-streams={self.STREAMS}",
        ]


@dataclass(frozen=True)
class Turn:
    per_second: float
    p99_seconds: float
    cpu_seconds: float  # the server's, per request
    sender_share: float  # of its core, that h2load used


def _children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def send_many(
    server: Server, request: Request, *, count: int, in_flight: int, reply_size: int, core: int
) -> Turn:
    """Every reply must have status 200 and `reply_size` bytes. A gRPC error has none."""
    with tempfile.TemporaryDirectory() as folder:
        body, log = Path(folder, "body"), Path(folder, "log")
        body.write_bytes(request.body)
        command = pinned(core, "h2load", f"--requests={count}", *request.spread(in_flight))
        command += [f"--header={name}: {value}" for name, value in request.headers.items()]
        command += [f"--data={body}", f"--log-file={log}"]
        command += [f"http://{HOST}:{server.ports[request.protocol]}{request.path}"]
        server_cpu, sender_cpu = server.cpu_seconds(), _children_cpu_seconds()
        summary = subprocess.check_output(command, text=True, timeout=TIMEOUT_SECONDS)
        server_cpu = server.cpu_seconds() - server_cpu
        sender_cpu = _children_cpu_seconds() - sender_cpu
        starts, statuses, latencies = np.loadtxt(log, np.int64, ndmin=2).T  # in microseconds
    received = re.findall(r"\((\d+)\) data", summary)
    if list(statuses) != [200] * count or received != [str(count * reply_size)]:
        raise RuntimeError(f"expected {count} replies of {reply_size} bytes each:\n{summary}")
    seconds = float((starts + latencies).max() - starts.min()) / 1e6
    p99 = float(np.percentile(latencies, 99)) / 1e6
    return Turn(count / seconds, p99, server_cpu / count, sender_cpu / seconds)
