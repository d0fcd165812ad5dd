"""Loads Kiln's server beside Triton, and rewrites the figures in docs/performance.md."""

import argparse
import contextlib
import functools
import json
import os
import statistics
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import astuple, dataclass
from pathlib import Path

import numpy as np
import onnx
import onnx.parser

import serve_report
import zoo
from engines import load_onnxruntime
from load import Array, GrpcRequest, HttpRequest, Request, Turn, send_many
from serve_report import Row
from servers import Server, pinned
from zoo.agreement import check_outputs

BUILD = Path(__file__).resolve().parent.parent / "build"
TRITON = zoo.CACHE.parent / "triton-wheels" / "pytriton" / "tritonserver" / "bin" / "tritonserver"
SERVER_CORE, SENDER_CORE, *_ = *sorted(os.sched_getaffinity(0)), None
TURN_SECONDS, TRIAL_SECONDS = 1.0, 0.4

# Triton runs with the best pair of these. Kiln runs with the first config and no flags.
CONFIGS = {
    "plain": "",
    "dynamic_batching": "dynamic_batching {}",
    "two_instances": "instance_group { count: 2 }",
}
HTTP_THREADS = (1, 8)


@dataclass(frozen=True)
class Case:
    title: str
    make_request: Callable[[str], Request]  # given the model's name
    check: Callable[[Array], object]
    in_flight: int


class Load:
    """A case on one model of one server. Its rate so far sets the length of the next turn."""

    def __init__(self, server: Server, model: str, case: Case) -> None:
        self.server, self.case, self.request = server, case, case.make_request(model)
        self.per_second = 0.0
        self.turn(0)
        self.turn(TRIAL_SECONDS / 4)

    def turn(self, seconds: float) -> Turn:
        assert SENDER_CORE is not None
        with self.server.awake():
            output, size = self.request.send(self.server)
            self.case.check(output)
            turn = send_many(
                self.server,
                self.request,
                count=max(round(self.per_second * seconds), 2 * self.case.in_flight),
                in_flight=self.case.in_flight,
                reply_size=size,
                core=SENDER_CORE,
            )
        self.per_second = turn.per_second
        return turn


def alternate(rounds: int, *contestants: Callable[[], Turn]) -> list[Turn]:
    """Each contestant's medians."""
    turns: list[list[Turn]] = [[] for _ in contestants]
    order = list(enumerate(contestants))
    for _ in range(rounds):
        for index, contestant in order:
            turns[index].append(contestant())
        order.reverse()
    return [Turn(*map(statistics.median, zip(*map(astuple, own), strict=True))) for own in turns]


def write_model(folder: Path, config: str, model: bytes) -> None:
    (folder / "1").mkdir(parents=True)
    (folder / "1" / "model.onnx").write_bytes(model)
    (folder / "config.pbtxt").write_text(config)


def write_identities(root: Path, backend: str, shape: tuple[int, ...]) -> Path:
    dims = ",".join(map(str, shape[1:]))
    model = onnx.parser.parse_model(
        f'<ir_version: 9, opset_import: ["": 17]>'
        f"identity (float[n,{dims}] x) => (float[n,{dims}] y) {{ y = Identity(x) }}"
    )
    config = f"""backend: "{backend}" max_batch_size: 16
        input {{ name: "x" data_type: TYPE_FP32 dims: [{dims}] }}
        output {{ name: "y" data_type: TYPE_FP32 dims: [{dims}] }}"""
    for name, settings in CONFIGS.items():
        write_model(root / name, f"{config}\n{settings}", model.SerializeToString())
    return root


def start_kiln(repository: Path) -> contextlib.closing[Server]:
    return contextlib.closing(Server(SERVER_CORE, BUILD / "tritonserver", repository))


def start_triton(repository: Path, http_threads: int) -> contextlib.closing[Server]:
    flags = [f"--backend-directory={BUILD / 'triton-backends'}", "--allow-gpu-metrics=false"]
    flags += [f"--http-thread-count={http_threads}"]
    return contextlib.closing(Server(SERVER_CORE, TRITON, repository, *flags))


def against_triton(array: Array, cases: list[Case], rounds: int) -> Iterator[Row]:
    with contextlib.ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        ours = write_identities(root / "kiln", "onnxruntime", array.shape)
        theirs = write_identities(root / "triton", "identity", array.shape)
        kiln = stack.enter_context(start_kiln(ours))
        tritons = {n: stack.enter_context(start_triton(theirs, n)) for n in HTTP_THREADS}
        for case in cases:
            loads = {
                f"{model.replace('_', ' ')}, {threads} HTTP": Load(triton, model, case)
                for threads, triton in tritons.items()
                for model in CONFIGS
            }
            best = max(loads, key=lambda settings: loads[settings].turn(TRIAL_SECONDS).per_second)
            pair = Load(kiln, "plain", case), loads[best]
            turns = alternate(rounds, *(functools.partial(it.turn, TURN_SECONDS) for it in pair))
            peer = f"Triton {loads[best].server.version} ({best})"
            yield Row(case.title, case.in_flight, turns[0], peer, turns[1])


def identity_rows(rounds: int) -> Iterator[Row]:
    def over_http(title: str, array: Array, binary: tuple[bool, bool], in_flight: int) -> Case:
        request = functools.partial(HttpRequest, name="x", array=array, binary=binary)
        return Case(title, request, same_as(array), in_flight)

    def same_as(array: Array) -> Callable[[Array], None]:
        return lambda output: np.testing.assert_array_equal(output, array, strict=True)

    small = np.random.default_rng(0).standard_normal((1, 16), np.float32)
    over_grpc = functools.partial(GrpcRequest, name="x", array=small)
    cases = [
        over_http("16 floats, HTTP, binary", small, (True, True), 16),
        over_http("16 floats, HTTP, JSON", small, (False, False), 16),
        Case("16 floats, gRPC", over_grpc, same_as(small), 16),
    ]
    yield from against_triton(small, cases, rounds)

    photo = zoo.samples("mobilenet_v2")[0]["pixel_values"]
    cases = [
        over_http("3x224x224, JSON in, binary out", photo, (False, True), 4),
        over_http("3x224x224, JSON both ways", photo, (False, False), 4),
    ]
    yield from against_triton(photo, cases, rounds)


def in_process(model: Path, photo: Path) -> Turn:
    options = f"--input={photo}", "--threads=1", f"--seconds={TURN_SECONDS}", "--json"
    command = pinned(SERVER_CORE, BUILD / "kiln", "bench", model, *options)
    figures = json.loads(subprocess.check_output(command))
    seconds = figures["mean_ms"] / 1e3
    return Turn(1 / seconds, figures["p99_ms"] / 1e3, seconds, 0)


def mobilenet_rows(rounds: int) -> Iterator[Row]:
    path, inputs = zoo.model_file("mobilenet_v2"), zoo.samples("mobilenet_v2")[0]
    photo = inputs["pixel_values"]
    expected = load_onnxruntime(path, inputs, 1)[0](inputs)
    config = """backend: "onnxruntime" max_batch_size: 0
        input { name: "pixel_values" data_type: TYPE_FP32 dims: [1, 3, 224, 224] }
        output { name: "logits" data_type: TYPE_FP32 dims: [1, 1000] }"""
    requests: dict[str, Callable[[str], Request]] = {
        "HTTP, binary": lambda model: HttpRequest(model, "pixel_values", photo, (True, True)),
        "gRPC": lambda model: GrpcRequest(model, "pixel_values", photo),
    }
    with contextlib.ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        write_model(root / "models" / "mobilenet", config, path.read_bytes())
        np.save(root / "photo.npy", photo)
        kiln = stack.enter_context(start_kiln(root / "models"))
        cases = [
            Case(f"MobileNetV2, {how}", make, lambda y: check_outputs({"logits": y}, expected), 4)
            for how, make in requests.items()
        ]
        alone, *served = alternate(
            rounds,
            functools.partial(in_process, path, root / "photo.npy"),
            *(functools.partial(Load(kiln, "mobilenet", c).turn, TURN_SECONDS) for c in cases),
        )
    for case, turn in zip(cases, served, strict=True):
        yield Row(case.title, case.in_flight, turn, "Kiln in process", alone)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=6)
    parser.add_argument("--print-only", action="store_true", help="leave the page alone")
    arguments = parser.parse_args()
    if SENDER_CORE is None:
        parser.error("this needs two cores: one for the server, and one for the load")

    rows = []
    print(serve_report.TABLE_HEAD, flush=True)
    for section in identity_rows, mobilenet_rows:
        for row in section(arguments.rounds):
            rows.append(row)
            print(serve_report.table_rows(row), flush=True)
    if not arguments.print_only:
        serve_report.write(rows, arguments.rounds, TURN_SECONDS)


if __name__ == "__main__":
    main()
