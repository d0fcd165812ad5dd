"""Requests that overlap, for the scheduler's tests. They wait on the server's own counters, so that
no test depends on how fast the machine is."""

import json
import re
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import numpy as np
import tritonclient.grpc
import tritonclient.http
from tritonclient.utils import np_to_triton_dtype

from onnx_text import parse
from serving import PATIENCE, json_request

AN_HOUR = 3_600_000_000  # microseconds
ENDLESS = 3000  # a `size` for `gated` that takes minutes


def gated(layers=200):
    """y = x, after matrix products of the size that the unbatched input `size` asks for."""
    products = "\n".join(f"m{i + 1} = MatMul(m{i}, m{i})" for i in range(layers))
    return parse(
        18,
        f"""(float[n, 1] x, int64[2] size) => (float[n, 1] y) {{
            m0 = Expand(zero, size)
            {products}
            nothing = ReduceMax<keepdims = 0>(m{layers})
            y = Add(x, nothing)
        }}""",
        zero=np.zeros((1, 1), np.float32),
    )


def gated_inputs(value=0, size=1):
    return {"x": np.float32([[value]]), "size": np.int64([size, size])}


def inputs_of(module, arrays):
    items = []
    for name, array in arrays.items():
        items.append(module.InferInput(name, list(array.shape), np_to_triton_dtype(array.dtype)))
        items[-1].set_data_from_numpy(array)
    return items


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


class Callers:
    """Stock Triton clients of one protocol, each on a thread of its own."""

    def __init__(self, server, protocol):
        self.server = server
        self.module = getattr(tritonclient, protocol)
        self.address = f"{server.host}:{server.grpc_port if protocol == 'grpc' else server.port}"
        self.pool = ThreadPoolExecutor(16)

    def client(self):
        return closing(self.module.InferenceServerClient(self.address))

    def infer(self, model, arrays, outputs=(), **options):
        wanted = [self.module.InferRequestedOutput(name) for name in outputs] or None
        with self.client() as client:
            return client.infer(model, inputs_of(self.module, arrays), outputs=wanted, **options)

    def start(self, model, arrays, **options):
        return self.pool.submit(self.infer, model, arrays, **options)

    def enqueue(self, model, arrays, **options):
        """Returns once the request waits in the model's queue."""
        before = self.pending(model)
        future = self.start(model, arrays, **options)
        wait_until(lambda: self.pending(model) > before or future.done())
        assert not future.done(), future.result()
        return future

    def together(self, model, *requests):
        futures = [self.start(model, arrays) for arrays in requests]
        return [future.result(PATIENCE) for future in futures]

    def pending(self, model):
        text = self.server.scrape()
        return int(re.search(rf'pending_request_count{{model="{model}".*}} (\d+)', text)[1])

    def statistics(self, model):
        return self.server.get(f"/v2/models/{model}/stats").json()["model_stats"][0]

    def batches(self, model):
        """How many runs there have been of each size."""
        stats = self.statistics(model)["batch_stats"]
        return {item["batch_size"]: item["compute_infer"]["count"] for item in stats}

    def send_endless(self, model, size=ENDLESS, **parameters):
        """Returns the connection, whose closing withdraws the request."""
        body = json.dumps(json_request(**gated_inputs(size=size)) | {"parameters": parameters})
        connection = self.server.connect()
        connection.request("POST", f"/v2/models/{model}/infer", body)
        return connection

    @contextmanager
    def occupying(self, model, instances=1):
        """Keeps that many instances of a `gated` model busy, and none may be left."""
        # Their sizes differ, or those that wait for an earlier run to stop would share a batch.
        connections = [self.send_endless(model, ENDLESS + 1 + i) for i in range(instances + 1)]
        try:
            wait_until(lambda: self.pending(model) == 1)
            connections[-1].close()
            wait_until(lambda: self.pending(model) == 0)
            yield connections[:-1]
        finally:
            for connection in connections:
                connection.close()
