"""Times Kiln beside its peers. With no model named, rewrites the figures in docs/performance.md."""

import argparse
import contextlib
import os
import statistics

import numpy as np

import report
import zoo
from engines import ENGINES, REFERENCE
from worker import Worker
from zoo.agreement import TOLERANCE, check_outputs, relative_error

# The zoo's name: the title, and which of its files.
MODELS = {
    "resnet50": ("ResNet-50", "torchscript"),
    "densenet121": ("DenseNet-121", "torchscript"),
    "mobilenet_v2": ("MobileNetV2", "torchscript"),
    "super_resolution": ("Super-resolution, 360x640", "torchscript"),
    "vit_base": ("ViT-B/16", "torchscript"),
    "minilm": ("MiniLM-L6, 128 tokens", "published"),
    "distilbert": ("DistilBERT SST-2, 128 tokens", "torchscript"),
    "bert_base": ("BERT-base, 128 tokens", "torchscript"),
}
TURN_SECONDS = 0.4


def expected_outputs(reference: Worker, inputs: zoo.Arrays) -> zoo.Arrays:
    expected = reference.turn(inputs, 0)[1]
    mirrored = {name: np.ascontiguousarray(array[..., ::-1]) for name, array in inputs.items()}
    for name, other in reference.turn(mirrored, 0)[1].items():
        if relative_error(other, expected[name]) < 10 * TOLERANCE:
            raise RuntimeError(f"output {name!r} hardly depends on the input, so it proves nothing")
    return expected


def measure(name: str, threads: int, rounds: int) -> report.Row:
    title, origin = MODELS[name]
    path, inputs = zoo.model_file(name, origin), zoo.samples(name)[0]
    times: dict[str, list[float]] = {engine: [] for engine in ENGINES}
    errors = dict.fromkeys(ENGINES, 0.0)
    with contextlib.ExitStack() as stack:
        workers = {
            engine: stack.enter_context(contextlib.closing(Worker(engine, path, inputs, threads)))
            for engine in ENGINES
        }
        expected = expected_outputs(workers[REFERENCE], inputs)
        order = list(ENGINES)
        for _ in range(rounds):
            for engine in order:
                seconds, outputs = workers[engine].turn(inputs, TURN_SECONDS)
                try:
                    errors[engine] = max(errors[engine], check_outputs(outputs, expected))
                except AssertionError as fault:
                    raise SystemExit(f"{engine} is wrong on {title}: {fault}") from None
                times[engine] += seconds
            order.append(order.pop(0))
    medians = {engine: 1e3 * statistics.median(seconds) for engine, seconds in times.items()}
    versions = {engine: worker.version for engine, worker in workers.items()}
    return report.Row(title, threads, medians, errors, versions)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=", ".join(MODELS))
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=6)
    arguments = parser.parse_args()
    if unknown := set(arguments.models) - MODELS.keys():
        parser.error(f"no model is named {', '.join(unknown)}; choose from {', '.join(MODELS)}")
    if max(arguments.threads) > len(os.sched_getaffinity(0)):
        parser.error(f"this process may use only {len(os.sched_getaffinity(0))} cores")

    rows = []
    print(report.table_head(), flush=True)
    for name in arguments.models or MODELS:
        for threads in arguments.threads:
            rows.append(measure(name, threads, arguments.rounds))
            print(report.table_row(rows[-1]), flush=True)
    if not arguments.models:
        report.write(rows, arguments.rounds, TURN_SECONDS)


if __name__ == "__main__":
    main()
