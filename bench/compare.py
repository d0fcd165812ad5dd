"""Times Kiln beside its peers. With no model named, rewrites the figures in docs/performance.md."""

import argparse
import contextlib
import os
import statistics

import numpy as np

import report
import zoo
from engines import ENGINES, KILN
from worker import Worker
from zoo import recommenders
from zoo.agreement import TOLERANCE, check_outputs, relative_error

# The zoo's name, and "-16" for its batch: the title, and which of its files.
MODELS = {
    "resnet50": ("ResNet-50", "torchscript"),
    "resnet50-16": ("ResNet-50, batch 16", "torchscript"),
    "densenet121": ("DenseNet-121", "torchscript"),
    "densenet121-16": ("DenseNet-121, batch 16", "torchscript"),
    "mobilenet_v2": ("MobileNetV2", "torchscript"),
    "super_resolution": ("Super-resolution, 360x640", "torchscript"),
    "minilm": ("MiniLM-L6, 128 tokens", "published"),
    "bert_base": ("BERT-base, 128 tokens", "torchscript"),
    "distilbert-16": ("DistilBERT SST-2, 16 padded sentences", "torchscript"),
    "deepfm": ("DeepFM, batch 128, ids already hashed", "twin"),
}
TURN_SECONDS = 0.4


def expected_outputs(reference: Worker, inputs: zoo.Arrays) -> zoo.Arrays:
    expected = reference.turn(inputs, 0)[1]
    mirrored = {name: np.ascontiguousarray(array[..., ::-1]) for name, array in inputs.items()}
    for name, other in reference.turn(mirrored, 0)[1].items():
        if relative_error(other, expected[name]) < 10 * TOLERANCE:
            raise RuntimeError(f"output {name!r} hardly depends on the input, so it proves nothing")
    return expected


def take_turns(
    workers: dict[str, tuple[Worker, zoo.Arrays]], expected: zoo.Arrays, rounds: int
) -> tuple[dict[str, float], dict[str, float]]:
    """Times each worker on its inputs. Returns the median milliseconds and the worst errors."""
    times: dict[str, list[float]] = {name: [] for name in workers}
    errors = dict.fromkeys(workers, 0.0)
    order = list(workers)
    for _ in range(rounds):
        for name in order:
            worker, inputs = workers[name]
            seconds, outputs = worker.turn(inputs, TURN_SECONDS)
            try:
                errors[name] = max(errors[name], check_outputs(outputs, expected))
            except AssertionError as fault:
                raise SystemExit(f"{name} is wrong: {fault}") from None
            times[name] += seconds
        order.append(order.pop(0))
    return {name: 1e3 * statistics.median(seconds) for name, seconds in times.items()}, errors


def measure(name: str, threads: int, rounds: int, engines: list[str]) -> report.Row:
    title, origin = MODELS[name]
    if origin == "twin":
        path, inputs = recommenders.deepfm_as_onnx()
    else:
        name, _, batch = name.partition("-")
        path = zoo.model_file(name, origin)
        inputs = zoo.batch(name) if batch else zoo.samples(name)[0]
    with contextlib.ExitStack() as stack:
        workers = {
            engine: stack.enter_context(contextlib.closing(Worker(engine, path, inputs, threads)))
            for engine in engines
        }
        expected = expected_outputs(workers[engines[1]], inputs)
        turns = {engine: (worker, inputs) for engine, worker in workers.items()}
        medians, errors = take_turns(turns, expected, rounds)
    versions = {engine: worker.version for engine, worker in workers.items()}
    return report.Row(title, threads, medians, errors, versions)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=", ".join(MODELS))
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=6)
    peers = {"ort": "ONNX Runtime", "openvino": "OpenVINO"}
    parser.add_argument("--peers", nargs="+", choices=peers, default=list(peers))
    arguments = parser.parse_args()
    engines = [KILN, *(peers[peer] for peer in arguments.peers)]
    if unknown := set(arguments.models) - MODELS.keys():
        parser.error(f"no model is named {', '.join(unknown)}; choose from {', '.join(MODELS)}")
    if max(arguments.threads) > len(os.sched_getaffinity(0)):
        parser.error(f"this process may use only {len(os.sched_getaffinity(0))} cores")

    rows = []
    print(report.table_head(engines), flush=True)
    for name in arguments.models or MODELS:
        for threads in arguments.threads:
            rows.append(measure(name, threads, arguments.rounds, engines))
            print(report.table_row(rows[-1]), flush=True)
    if not arguments.models and engines == list(ENGINES):
        report.write(rows, arguments.rounds, TURN_SECONDS)


if __name__ == "__main__":
    main()
