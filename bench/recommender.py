"""Serves DeepFM as TensorFlow Serving would, and sets the server's CPU time beside bare calls.

Rewrites its figures in docs/performance.md.
"""

import argparse
import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
from dataclasses import astuple, dataclass
from pathlib import Path

import grpc
import numpy as np

import deepfm
import page
from engines import KILN
from servers import HOST, Process, free_ports, pinned
from turns import Turns
from zoo import CACHE, Arrays, recommenders
from zoo.agreement import TOLERANCE, check_outputs

BUILD = Path(__file__).resolve().parent.parent / "build"
FLAGS = [
    "--model_name=deepfm",
    "--tensorflow_intra_op_parallelism=1",
    "--tensorflow_inter_op_parallelism=-1",
    "--xla_cpu_compilation_enabled=true",
]
TURN_SECONDS = 1
# The title, `kiln bench`'s protocol, and the requests in flight.
LOADS = [
    ("Typed lists", "tfserving-typed", 28),
    ("`tensor_content`", "tfserving", 28),
    ("Typed lists", "tfserving-typed", 1),
]


@dataclass(frozen=True)
class Turn:
    cpu_ms: float
    per_second: float
    median_ms: float
    p99_ms: float


class Served(Process):
    def __init__(self, core: int, inputs: Arrays) -> None:
        self.inputs = inputs
        (port,) = free_ports(1)
        self.address = f"{HOST}:{port}"
        base = recommenders.saved_model("deepfm").parent
        flags = f"--host={HOST}", f"--port={port}", f"--model_base_path={base}", *FLAGS
        super().__init__(pinned(core, BUILD / "tensorflow_model_server", *flags), self._answers)

    def _answers(self) -> bool:
        with contextlib.suppress(grpc.RpcError):
            return bool(self.predict())
        return False

    def predict(self) -> Arrays:
        """Through TensorFlow Serving's own client."""
        import tensorflow as tf  # slow
        from tensorflow_serving.apis import predict_pb2, prediction_service_pb2_grpc

        request = predict_pb2.PredictRequest(model_spec={"name": "deepfm"})
        for name, array in self.inputs.items():
            request.inputs[name].CopyFrom(tf.make_tensor_proto(array))
        with grpc.insecure_channel(self.address) as channel:
            reply = prediction_service_pb2_grpc.PredictionServiceStub(channel).Predict(request)
        return {name: tf.make_ndarray(tensor) for name, tensor in reply.outputs.items()}

    def turn(self, client: list[str], protocol: str, in_flight: int) -> Turn:
        url = f"grpc://{self.address}"
        load = f"--protocol={protocol}", f"--concurrency={in_flight}", f"--seconds={TURN_SECONDS}"
        before = self.cpu_seconds()
        report = subprocess.run(
            [*client, f"--url={url}", *load], stdout=subprocess.PIPE, check=True
        )
        (result,) = json.loads(report.stdout)["results"]
        cpu_ms = 1e3 * (self.cpu_seconds() - before) / result["sent"]
        return Turn(cpu_ms, result["requests_per_s"], result["median_ms"], result["p99_ms"])


def client_command(core: int, inputs: Arrays, folder: Path) -> list[str]:
    for name, array in inputs.items():
        np.save(folder / f"{name}.npy", array)
    files = (f"--input={name}={folder / name}.npy" for name in inputs)
    return pinned(core, BUILD / "kiln", "bench", "deepfm", "--json", *files)


def tables(bare: dict[str, float], served: list[Turn]) -> list[str]:
    peers = {name: time for name, time in bare.items() if not name.startswith(KILN)}
    fastest, tensorflow = min(peers.values()), peers["TensorFlow, SavedModel"]
    first = [
        "| Kiln, served | In flight | CPU per request, ms | Of the fastest peer's call "
        "| Of TensorFlow's call | Requests/s | Median, ms | p99, ms |\n|---|" + "--:|" * 7
    ]
    for (title, _, in_flight), turn in zip(LOADS, served, strict=True):
        first.append(
            f"| {title} | {in_flight} | {turn.cpu_ms:.3f} | {turn.cpu_ms / fastest:.0%} "
            f"| {turn.cpu_ms / tensorflow:.0%} | {turn.per_second:,.0f} | {turn.median_ms:.2f} "
            f"| {turn.p99_ms:.2f} |"
        )
    second = ["| Bare call, one thread | ms |\n|---|--:|"]
    second += [f"| {name} | {time:.3f} |" for name, time in bare.items()]
    return ["\n".join(first), "\n".join(second)]


def method(versions: str, rounds: int, error: float) -> str:
    return page.bullets(
        f"**Machine and versions.** {page.cpu_name()}; {versions}.",
        "**Work.** deepctr's DeepFM, with 26 hashed sparse fields and 13 dense, on the same batch "
        "of 128 finite rows everywhere. The ONNX file has the same weights and takes ids that are "
        "already hashed, so it does less than the SavedModel that Kiln serves.",
        f"**Server.** `tensorflow_model_server {' '.join(FLAGS)}` on one core, and "
        "`kiln bench --url` over gRPC on another. CPU is the server's user and system time, so it "
        "includes the network and decoding. `perf_analyzer` sends typed lists.",
        "**Timing.** Bare calls are made from Python on the server's core, and timed by the clock. "
        "They and the loads "
        f"take turns for {rounds} rounds, with all others frozen; each figure is their median.",
        "**Checks.** No request failed. In each round, every engine's output, and the server's "
        "through `tensorflow-serving-api`, is checked against what TensorFlow answered in this "
        f"run, to a relative error of {TOLERANCE:g}. The server's was {error:.0e}.",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    rounds = parser.parse_args().rounds
    cores = sorted(os.sched_getaffinity(0))
    if len(cores) < 2:
        parser.error("it needs two cores")
    sys.path.append(str(CACHE.parent / "models-wheels"))  # for tensorflow_serving
    inputs = recommenders.calls("deepfm")[0].inputs
    turns: list[list[Turn]] = [[] for _ in LOADS]
    error = 0.0
    with contextlib.ExitStack() as stack:
        engines = stack.enter_context(Turns(rounds, seconds=0.4))
        bare = deepfm.BareCalls(engines, threads=1)
        expected = bare.expected
        if not all(np.isfinite(array).all() for array in (*inputs.values(), *expected.values())):
            raise SystemExit("the inputs or TensorFlow's outputs are not finite")
        server = stack.enter_context(contextlib.closing(Served(cores[0], inputs)))
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        client = client_command(cores[1], inputs, folder)
        for _ in range(rounds):
            bare.take_turns()
            with server.awake():
                for measured, (_title, protocol, in_flight) in zip(turns, LOADS, strict=True):
                    measured.append(server.turn(client, protocol, in_flight))
                error = max(error, check_outputs(server.predict(), expected))
    served = [
        Turn(*map(statistics.median, zip(*map(astuple, each), strict=True))) for each in turns
    ]
    figures = tables(bare.milliseconds(), served)
    print(*figures, sep="\n\n")
    page.replace_part("bench-recommender", *figures, method(engines.versions(), rounds, error))


if __name__ == "__main__":
    main()
