"""The server over time. `pytest -s` prints the figures."""

import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import onnxruntime
import pytest
import tritonclient.grpc
import tritonclient.http

import zoo
from serving import PATIENCE, Server
from zoo.agreement import check_outputs

pytestmark = pytest.mark.long

MODEL = "mobilenet_v2"


def publish(root, version):
    """Adds a version in one step, and removes the one before the last."""
    staging = root.parent / "staging"
    staging.mkdir()
    shutil.copy(zoo.model_file(MODEL), staging / "model.onnx")
    (root / MODEL).mkdir(parents=True, exist_ok=True)
    staging.rename(root / MODEL / str(version))
    if version > 2:
        shutil.rmtree(root / MODEL / str(version - 2))


def resident_megabytes(server):
    """The least of a second's readings, since a replaced version is freed in the background."""
    # A version keeps an activation block for each run that has overlapped. Make that all of them.
    photo = zoo.samples(MODEL)[0]["pixel_values"]
    item = tritonclient.http.InferInput("pixel_values", photo.shape, "FP32")
    item.set_data_from_numpy(photo)
    with tritonclient.http.InferenceServerClient(
        f"{server.host}:{server.port}", concurrency=8
    ) as c:
        for reply in [c.async_infer(MODEL, [item]) for _ in range(32)]:
            reply.get_result()
    readings = []
    for _ in range(10):
        time.sleep(0.1)
        status = Path(f"/proc/{server.process.pid}/status").read_text()
        readings.append(int(status.split("VmRSS:")[1].split()[0]) / 1024)
    return min(readings)


def cpu_microseconds(server):
    threads = Path(f"/proc/{server.process.pid}/task").iterdir()
    return sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads) / 1000


class SteadyLoad:
    """A client on each protocol, which checks every reply. Leaving raises the first fault."""

    def __init__(self, server):
        self.inputs = zoo.samples(MODEL)[0]
        session = onnxruntime.InferenceSession(zoo.model_file(MODEL))
        self.expected = {"logits": session.run(None, self.inputs)[0]}
        self.versions = []
        self._stop = threading.Event()
        self._pool = ThreadPoolExecutor()
        self._clients = [
            self._pool.submit(self._send, api, f"{server.host}:{port}")
            for api, port in (
                (tritonclient.http, server.port),
                (tritonclient.grpc, server.grpc_port),
            )
        ]

    def _send(self, api, address):
        photo = self.inputs["pixel_values"]
        item = api.InferInput("pixel_values", photo.shape, "FP32").set_data_from_numpy(photo)
        with api.InferenceServerClient(address) as client:
            while not self._stop.is_set():
                result = client.infer(MODEL, [item])
                check_outputs({"logits": result.as_numpy("logits")}, self.expected)
                reply = result.get_response()
                version = (
                    reply["model_version"] if api is tritonclient.http else reply.model_version
                )
                self.versions.append(int(version))

    def wait_for(self, version):
        deadline = time.monotonic() + PATIENCE
        while self.versions[-1:] != [version]:
            assert time.monotonic() < deadline
            assert not any(client.done() for client in self._clients)
            time.sleep(0.01)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._pool.shutdown()
        for client in self._clients:
            client.result()


@pytest.mark.parametrize(
    ("mode", "option", "swaps"),
    [("explicit", f"--load-model={MODEL}", 200), ("poll", "--repository-poll-secs=1", 20)],
)
def test_version_swaps_lose_no_request_and_no_memory(kiln_program, tmp_path, mode, option, swaps):
    root = tmp_path / "models"
    publish(root, 1)
    flags = f"--model-repository={root}", f"--model-control-mode={mode}", option
    with Server(kiln_program, *flags) as server, SteadyLoad(server) as load:
        load.wait_for(1)
        for version in range(2, swaps + 2):
            publish(root, version)
            if mode == "explicit":
                server.client.load_model(MODEL)
            load.wait_for(version)
            if version == 2:
                first = resident_megabytes(server)
        last = resident_megabytes(server)
    print(f"\n{swaps} swaps, {len(load.versions)} requests: {first:.1f} MB, then {last:.1f} MB")
    assert last == pytest.approx(first, rel=0.1)


def test_an_idle_server_uses_no_cpu(kiln_program, tmp_path):
    root = tmp_path / "models"
    publish(root, 1)
    with Server(kiln_program, f"--model-repository={root}") as server:
        with SteadyLoad(server) as load:
            load.wait_for(1)
        assert server.client.is_server_ready()  # its connection stays open
        time.sleep(1)
        before = cpu_microseconds(server)
        time.sleep(10)
        used = cpu_microseconds(server) - before
    print(f"\n{used:.0f} microseconds of CPU time in 10 idle seconds")
    assert used < 1000
