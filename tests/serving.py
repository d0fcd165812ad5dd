"""Starts `kiln serve` on free loopback ports, and talks to it."""

import gzip
import http.client
import json
import re
import signal
import socket
import subprocess
import threading
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import onnx
import tritonclient.http as triton
from tritonclient.utils import np_to_triton_dtype

PATIENCE = 120  # seconds; sanitizer builds are slow
FREE_PORTS = ["--http-port=0", "--grpc-port=0", "--metrics-port=0"]


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    def json(self):
        return json.loads(self.body)

    def outputs(self):
        assert self.status == 200, self.body
        return {output["name"]: output for output in self.json()["outputs"]}

    def error(self, status):
        assert self.status == status, self.body
        return self.json()["error"]


class Server:
    """A context manager. Leaving it checks for a clean exit, which a sanitizer's report spoils.

    `program` is kiln or tritonserver. Later `arguments` override the free ports and the threads.
    """

    def __init__(self, program, *arguments, until="is ready", **options):
        start = ["serve"] if Path(program).name == "kiln" else ["--host=127.0.0.1"]
        command = [program, *start, *FREE_PORTS, "--threads=2", *map(str, arguments)]
        options.setdefault("stderr", subprocess.STDOUT)
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options)
        self.log = ""
        self._ended = False
        self._changed = threading.Condition()
        self._reader = threading.Thread(target=self._read_log, daemon=True)
        self._reader.start()
        self._client = None
        try:
            self.wait_for(until)
        except AssertionError:
            self.process.kill()
            raise

    def _address(self, prefix):
        self.wait_for(prefix)
        host, port = re.search(rf"{prefix}(\S*):(\d+)", self.log).groups()
        return host, int(port)

    @cached_property
    def host(self):
        return self._address("listening on http://")[0]

    @cached_property
    def port(self):
        return self._address("listening on http://")[1]

    @cached_property
    def grpc_port(self):
        return self._address("gRPC on ")[1]

    @cached_property
    def metrics_port(self):
        return self._address("Metrics on http://")[1]

    def _read_log(self):
        for line in self.process.stdout:
            with self._changed:
                self.log += line
                self._changed.notify_all()
        with self._changed:
            self._ended = True
            self._changed.notify_all()

    def wait_for(self, text):
        with self._changed:
            self._changed.wait_for(lambda: text in self.log or self._ended, PATIENCE)
            assert text in self.log, self.log

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self._client:
            self._client.close()
        if "grpc_client" in vars(self):
            self.grpc_client.close()
        if "Stopping" not in self.log:
            self.process.send_signal(signal.SIGTERM)
        try:
            self.process.wait(PATIENCE)
        finally:
            self.process.kill()
            self._reader.join()
            self.process.stdout.close()
        assert self.process.returncode == 0, self.log

    @property
    def client(self):
        """The stock Triton client."""
        self._client = self._client or triton.InferenceServerClient(
            f"{self.host}:{self.port}", network_timeout=PATIENCE
        )
        return self._client

    @cached_property
    def grpc_client(self):
        """The stock Triton client, over gRPC."""
        import tritonclient.grpc  # slow, and most tests do without it

        return tritonclient.grpc.InferenceServerClient(f"{self.host}:{self.grpc_port}")

    def connect(self, port=None):
        return http.client.HTTPConnection(self.host, port or self.port, timeout=PATIENCE)

    def socket(self):
        return socket.create_connection((self.host, self.port), PATIENCE)

    def request(self, method, path, body=None, headers=None, port=None):
        connection = self.connect(port)
        try:
            connection.request(method, path, body, headers or {})
            return read_reply(connection.getresponse())
        finally:
            connection.close()

    def get(self, path):
        return self.request("GET", path)

    def post_json(self, path, value):
        return self.request("POST", path, json.dumps(value))

    def scrape(self):
        """The text of the metrics."""
        reply = self.request("GET", "/metrics", port=self.metrics_port)
        assert reply.status == 200, reply.body
        return reply.body.decode()

    def post(self, model, body, headers=None):
        """`body` is sent as it is, unless it is a dict."""
        body = json.dumps(body) if isinstance(body, dict) else body
        body = body.encode() if isinstance(body, str) else body
        return self.request("POST", f"/v2/models/{model}/infer", body, headers)

    def infer(self, model, arrays, binary=True, **options):
        """Through the Triton client."""
        inputs = []
        for name, array in arrays.items():
            item = triton.InferInput(name, list(array.shape), np_to_triton_dtype(array.dtype))
            inputs.append(item.set_data_from_numpy(array, binary_data=binary))
        return self.client.infer(model, inputs, **options)


def read_reply(response):
    body = response.read()
    if response.headers["Content-Encoding"] == "gzip":
        body = gzip.decompress(body)
    return Reply(response.status, response.headers, body)


def json_request(*, outputs=None, **arrays):
    inputs = [
        {
            "name": name,
            "datatype": np_to_triton_dtype(array.dtype),
            "shape": list(array.shape),
            "data": np.ravel(array).tolist(),
        }
        for name, array in arrays.items()
    ]
    return {"inputs": inputs} | ({"outputs": outputs} if outputs else {})


def write_files(root, files):
    """`files` maps relative paths to text, bytes or ONNX models."""
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, onnx.ModelProto):
            content = content.SerializeToString()
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return root


def serve_repository(program, root, files, *arguments, **options):
    return Server(program, "--model-repository", write_files(root, files), *arguments, **options)
