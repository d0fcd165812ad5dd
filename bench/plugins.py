"""Times each plugin beside its library called directly, and runs with and without a profile.

Usage: plugins.py [ENGINE...]. With no engine named, it writes its part of docs/performance.md.
"""

import os
import statistics
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import page
import zoo
from engines import ENGINES, KILN, OPENVINO, ORT, TENSORFLOW, TORCHSCRIPT, ZENTF, Options
from turns import check
from worker import Worker
from zoo import from_tensorflow
from zoo.agreement import TOLERANCE

BUILD = Path(__file__).resolve().parent.parent / "build"
THREADS = (1, 2)
ROUNDS, SECONDS = 8, 0.25  # after a shorter turn, thawed threads may still share a core
PROFILE_SECONDS = 0.7
MOST_COST = 0.03

# Each plugin's library, and the models to time on it.
LIBRARIES = {
    "onnxruntime": (ORT, ["ResNet-50", "MiniLM"]),
    "openvino": (OPENVINO, ["ResNet-50", "MiniLM"]),
    "libtorch": (TORCHSCRIPT, ["ResNet-50, traced"]),
    "tensorflow": (TENSORFLOW, ["ResNet-50, SavedModel"]),
    "zendnn": (ZENTF, ["ResNet-50, SavedModel"]),
}
# What a plugin sets, and the direct call must too.
ZENDNN_CACHES = ("MATMUL_WEIGHT", "CONV_WEIGHT", "ENABLE_POSTOP")
SETTINGS = {f"ZENDNNL_{name}_CACHE": "0" for name in ZENDNN_CACHES}
SETTINGS["TF_OVERRIDE_GLOBAL_THREADPOOL"] = "1"
# Those that report layers.
PROFILED = ("kiln", "onednn", "openvino")


@dataclass(frozen=True)
class Model:
    path: Path
    inputs: zoo.Arrays


def model(title: str) -> Model:
    if title == "ResNet-50, SavedModel":
        inputs = from_tensorflow.samples("resnet50")[0][0]
        return Model(from_tensorflow.model_file("resnet50"), inputs)
    name, origin = {
        "ResNet-50": ("resnet50", "torchscript"),
        "ResNet-50, traced": ("resnet50", "traced"),
        "MiniLM": ("minilm", "published"),
    }[title]
    return Model(zoo.model_file(name, origin), zoo.samples(name)[0])


def figures(pairs: list[tuple[float, ...]]) -> list[str]:
    """The median of each side's milliseconds, and that of what the second adds to the first."""
    cost = statistics.median(second / first for first, second in pairs) - 1
    medians = [page.number(statistics.median(side)) for side in zip(*pairs, strict=True)]
    return [*medians, f"{cost:+.1%}" + (" (**missed**)" if cost > MOST_COST else "")]


def take_turns(workers: list[Worker], loaded: Model) -> list[tuple[float, ...]]:
    """The first worker gives the right answers."""
    rounds = []
    for _ in range(ROUNDS + 1):
        turns = [worker.turn(loaded.path, [loaded.inputs], SECONDS) for worker in workers]
        check(turns[1][1][0], turns[0][1][0])
        rounds.append(tuple(1e3 * statistics.median(times) for times, _ in turns))
    return rounds[1:]  # libraries compile during their first runs


def load_all(workers: list[Worker], engine: str, loaded: Model) -> None:
    """At once, as loading takes longer than timing."""

    def load(worker: Worker) -> None:
        worker.unload()
        worker.load(loaded.path, loaded.inputs, Options(free_shapes=True, plugin=engine))

    with ThreadPoolExecutor(len(workers)) as loaders:
        list(loaders.map(load, workers))


def compare(engine: str, counts: list[int], table: page.Table) -> str:
    """Returns the library's name and version."""
    library, titles = LIBRARIES[engine]
    with mock.patch.dict(os.environ, ENGINES[library].environment | SETTINGS):
        pairs = {count: [Worker(name, count) for name in (library, KILN)] for count in counts}
    workers = [worker for pair in pairs.values() for worker in pair]
    try:
        for title in titles:
            loaded = model(title)
            load_all(workers, engine, loaded)
            for threads, pair in pairs.items():
                table.row(f"`{engine}`", title, threads, *figures(take_turns(pair, loaded)))
    finally:
        for worker in workers:
            worker.close()
    return f"{library} {workers[0].version}"


def time_profiles(engine: str, title: str, threads: int) -> list[tuple[float, ...]]:
    arguments = [model(title).path, engine, threads, PROFILE_SECONDS]
    command = [str(each) for each in (BUILD / "bench" / "profiling", *arguments)]
    lines = subprocess.check_output(command, text=True).splitlines()
    return [tuple(map(float, line.split())) for line in lines]


def main(chosen: list[str]) -> None:
    os.environ["KILN_PLUGIN_PATH"] = str(BUILD / "plugins")
    counts = [threads for threads in THREADS if threads <= len(os.sched_getaffinity(0))]
    plugins = page.Table(["Engine", "Model"], ["Threads", "Direct, ms", "Plugin, ms", "Cost"])
    engines = [engine for engine in LIBRARIES if not chosen or engine in chosen]
    versions = [compare(engine, counts, plugins) for engine in engines]
    profiles = page.Table(["Engine", "Model"], ["Profile off, ms", "On, ms", "Cost"])
    for engine in PROFILED:
        for title in ["ResNet-50", "MiniLM"] if not chosen or engine in chosen else []:
            profiles.row(f"`{engine}`", title, *figures(time_profiles(engine, title, counts[-1])))
    if chosen:
        return
    method = page.bullets(
        f"**Plugins.** {page.cpu_name()}; {', '.join(versions)}. Batch 1, float32. The library "
        "and Kiln are each called from Python, in processes of their own on the same cores, with "
        f"the file's own free shapes. They take turns of at least {SECONDS} s for {ROUNDS} rounds, "
        f"and each turn's outputs must agree to {TOLERANCE:.0e}. ZenDNN's weight caches are off on "
        "both sides, as the plugin has them; with its own defaults, ZenDNN is faster.",
        f"**Profiles.** One process on {counts[-1]} threads runs the model through the C API with "
        f"and without a profile in turn, for {PROFILE_SECONDS} s. The other engines report one "
        "layer. OpenVINO's counters are always on, so the first table includes their cost.",
        f"**Cost** is the median over the rounds, and its target is at most {MOST_COST:.0%}.",
    )
    page.replace_part("bench-plugins", str(plugins), str(profiles), method)


if __name__ == "__main__":
    main(sys.argv[1:])
