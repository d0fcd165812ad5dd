"""Times the way from a file to its first answer, and measures memory. Without arguments, it
rewrites that part of docs/performance.md."""

import argparse
import contextlib
import os
import statistics
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np

import page
import zoo
from engines import KILN, OPENVINO, ORT, Options
from turns import check
from worker import Worker
from zoo.agreement import TOLERANCE

MODELS = {
    "resnet50": "ResNet-50",
    "minilm": "MiniLM-L6",
    "distilbert": "DistilBERT",
    "bert_base": "BERT-base",
}
PEERS = [ORT, OPENVINO]
TARGETS = {"First": 1.5, "Cached": 5}
ROUNDS, THREADS = 3, 2
DIGITS = page.PAGE.parents[1] / "examples" / "digits" / "digits.onnx"

Figures = dict[str, dict[str, float]]  # by kind of load, then by engine


def start(
    engine: str, path: Path, inputs: zoo.Arrays, cache: Path | None
) -> tuple[float, int, zoo.Arrays]:
    """In a new process, whose libraries a tiny model has brought in."""
    with contextlib.closing(Worker(engine, THREADS)) as worker:
        worker.load(
            DIGITS, {"image": np.zeros((1, 1, 8, 8), np.float32)}, Options(free_shapes=True)
        )
        worker.unload()
        return worker.first_answer(path, inputs, Options(free_shapes=True, cache=cache))


def measure(path: Path, inputs: zoo.Arrays, folder: Path) -> tuple[Figures, Figures]:
    """The median milliseconds and megabytes."""
    caches = {engine: Path(tempfile.mkdtemp(dir=folder)) for engine in [*PEERS, KILN]}
    expected, *_ = [start(engine, path, inputs, cache)[2] for engine, cache in caches.items()]
    os.sync()  # or writing the caches to disk would disturb the loads
    seen: dict[tuple[str, str], list[tuple[float, float]]] = defaultdict(list)
    for _ in range(ROUNDS):
        for engine, cache in caches.items():
            with tempfile.TemporaryDirectory(dir=folder) as empty:
                # Kiln's cache is on by default, and the peers' are off.
                for kind, kept in zip(
                    TARGETS, (Path(empty) if engine == KILN else None, cache), strict=True
                ):
                    seconds, growth, outputs = start(engine, path, inputs, kept)
                    check(outputs, expected)
                    seen[kind, engine].append((1e3 * seconds, growth / 1e6))
    times, sizes = (
        {
            kind: {e: statistics.median(each[i] for each in seen[kind, e]) for e in caches}
            for kind in TARGETS
        }
        for i in (0, 1)
    )
    return times, sizes


def method() -> str:
    return page.bullets(
        f"**Method.** {page.cpu_name()}, {THREADS} threads, batch 1, the same ONNX file, which is "
        "in the system's page cache. Each load has a new process, in which a tiny model has run "
        "first, so imports do not count. The time runs from the path to the first answer, which "
        f"must be within {TOLERANCE:.0e} of ONNX Runtime's. Memory is the peak growth of the "
        "resident set, mapped files included, over the load and three runs. A figure is the median "
        f"of {ROUNDS} loads.",
        "**Virtual machines.** Some hand free memory back to their host, and touching it again is "
        "slow. So four times the file's size is touched and freed just before each engine's load. "
        "Without that, Kiln's first load can lose on such a machine, as it asks for huge pages.",
        "**Caches.** In a first load Kiln's weight cache is empty, and the peers have none. In a "
        "cached one each engine has its own: OpenVINO its model cache, and ONNX Runtime the "
        "optimized model that it saved with its weights packed.",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=", ".join(MODELS))
    chosen = parser.parse_args().models
    if unknown := set(chosen) - MODELS.keys():
        parser.error(f"no model is named {', '.join(unknown)}; choose from {', '.join(MODELS)}")
    engines = [KILN, *PEERS]
    titles = [
        *(f"{e}, ms" for e in engines),
        "Kiln's speed",
        "Target",
        "Over the peers' first load",
        *(f"{e}, MB" for e in engines),
    ]
    table = page.Table(["Model", "Load"], titles)
    for name in chosen or MODELS:
        path = zoo.model_file(name, "published" if name == "minilm" else "torchscript")
        # Not in /tmp, which may be memory.
        with tempfile.TemporaryDirectory(prefix=".", dir=zoo.CACHE) as folder:
            times, sizes = measure(path, zoo.samples(name)[0], Path(folder))
        for kind, target in TARGETS.items():
            speed = min(times[kind][peer] for peer in PEERS) / times[kind][KILN]
            is_leanest = sizes[kind][KILN] <= min(sizes[kind].values())
            table.row(
                f"{MODELS[name]}, {path.stat().st_size / 1e6:.0f} MB",
                kind,
                *(page.number(times[kind][engine]) for engine in engines),
                page.speed(speed),
                page.target(speed, target),
                page.speed(min(times["First"][peer] for peer in PEERS) / times[kind][KILN]),
                f"{sizes[kind][KILN]:.0f}" + ("" if is_leanest else " (**more**)"),
                *(f"{sizes[kind][peer]:.0f}" for peer in PEERS),
            )
    if not chosen:
        page.replace_part("bench-startup", str(table), method())


if __name__ == "__main__":
    main()
