"""Measures the examples of docs/tuning.md, and writes them into that page."""

import json
import os
import statistics
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

import engines
import page
import zoo
from zoo.agreement import relative_error

PAGE = page.PAGE.with_name("tuning.md")
KILN = page.PAGE.parent.parent / "build" / "kiln"
SECONDS = 0.4  # of each trial
CNN_BOUND_MS, ENCODER_BOUND_MS, TOKENS = 15, 25, 8
PRECISION_ROUNDS, PRECISION_RUNS = 6, 5

Report = dict[str, Any]


def kiln(*arguments: object, **variables: str) -> str:
    """What the program prints. A sweep that misses its bound still reports its trials."""
    command = [str(KILN), *map(str, arguments), "--threads=2"]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, env=os.environ | variables)
    if done.returncode and not ("--sweep" in command and done.stdout.endswith("}\n")):
        raise SystemExit(f"{' '.join(command)} failed")
    return done.stdout


def sweep(model: Path, bound_ms: float, *options: str, **variables: str) -> Report:
    fixed = ["--sweep", f"--p99={bound_ms}", f"--seconds={SECONDS}", "--json"]
    report: Report = json.loads(kiln("bench", model, *fixed, *options, **variables))
    return report


def trial(report: Report, threads: int, instances: int, batch: int, clients: int) -> list[str]:
    """Requests per second, median and p99, unless the sweep stopped short of that trial."""
    for setting in report["settings"]:
        key = setting["threads_per_run"], setting["instances"], setting["batch"]
        for figures in setting["trials"]:
            if (*key, figures["concurrency"]) == (threads, instances, batch, clients):
                return [page.number(figures[k]) for k in ("requests_per_s", "median_ms", "p99_ms")]
    return ["not reached", "", ""]


def load_table(*words: str) -> page.Table:
    return page.Table(list(words), ["Clients", "Requests/s", "Median, ms", "p99, ms"])


def write(part: str, *paragraphs: object) -> None:
    page.replace_part("bench-tuning", *map(str, paragraphs), page=PAGE, part=part)


def threads_and_instances(cnn: Report) -> None:
    table = load_table("Threads for each run")
    for clients in 1, 2:
        for threads in 2, 1:
            table.row(threads, clients, *trial(cnn, threads, 2, 1, clients))
    write("threads", "MobileNetV2, with two instances:", table)
    table = load_table("Instances")
    for clients in 1, 2:
        for instances in 1, 2:
            table.row(instances, clients, *trial(cnn, 2, instances, 1, clients))
    write("instances", "MobileNetV2, with two threads for each run:", table)


def batching(cnn: Report, encoder: Report) -> None:
    table = load_table("Model", "Largest batch")
    for title, report, loads in [
        ("MobileNetV2", cnn, [(1, 2), (4, 2), (4, 4)]),
        (f"MiniLM, {TOKENS} tokens", encoder, [(1, 2), (4, 2), (4, 8), (16, 32)]),
    ]:
        for batch, clients in loads:
            table.row(title, batch, clients, *trial(report, 2, 1, batch, clients))
    write("batching", "One instance, with two threads:", table)


def best_config(encoder: Report) -> None:
    asked = f"For MiniLM on {TOKENS} tokens, with `--p99 {ENCODER_BOUND_MS}`,"
    if not (best := encoder["best"]):
        write("a sweep", f"{asked} no setting met the bound.")
        return
    default = max(trial["requests_per_s"] for trial in encoder["settings"][0]["trials"])
    write(
        "a sweep",
        f"{asked} it chose:",
        f"```\n{best['config']}```",
        f"That served {page.number(best['requests_per_s'])} requests a second with a p99 of "
        f"{page.number(best['p99_ms'])} ms. With the default threads and\ninstances and no "
        f"batching, the most was {page.number(default)}.",
    )


def numa(model: Path, one_set: Report) -> None:
    """hwloc is told that each CPU is a node. The threads are then bound as they would be there."""
    nodes = f"node:{max(os.sched_getaffinity(0)) + 1} pu:1"
    two_sets = sweep(model, CNN_BOUND_MS, HWLOC_SYNTHETIC=nodes)
    if (one_set["numa_nodes"], two_sets["numa_nodes"]) != (1, 2):
        raise SystemExit("the first two CPUs must be on one NUMA node")
    table = load_table("Threads")
    for clients in 1, 2:
        table.row("Free, in one pool", clients, *trial(one_set, 2, 2, 1, clients))
        table.row("Pinned, in two pools", clients, *trial(two_sets, 2, 2, 1, clients))
    write("NUMA", "MobileNetV2, with the default threads and instances:", table)


def precision() -> None:
    import openvino

    path, inputs = zoo.model_file("resnet50"), zoo.samples("resnet50")[0]
    settings = {"INFERENCE_NUM_THREADS": 2, "ENABLE_HYPER_THREADING": True}
    untold = openvino.Core().compile_model(path, "CPU", settings)
    chosen = untold.get_property("INFERENCE_PRECISION_HINT").get_type_name()
    pinned, version = engines.load_openvino(path, inputs, 2)
    runners: dict[tuple[str, str], engines.Runner] = {
        ("Kiln", "f32"): engines.load_kiln(path, inputs, 2)[0],
        (f"OpenVINO {version}", "f32"): pinned,
        (f"OpenVINO {version}, left to choose", chosen): lambda arrays: {"": untold(arrays)[0]},
    }
    (expected,) = engines.load_onnxruntime(path, inputs, 1)[0](inputs).values()
    times: dict[tuple[str, str], list[float]] = {key: [] for key in runners}
    for _ in range(PRECISION_ROUNDS):
        for key, run in runners.items():
            run(inputs)
            for _ in range(PRECISION_RUNS):
                start = time.perf_counter()
                run(inputs)
                times[key].append(1e3 * (time.perf_counter() - start))
    table = page.Table(["Engine", "Computes in"], ["Median, ms", "Error"])
    for key, run in runners.items():
        (got,) = run(inputs).values()
        error = relative_error(np.asarray(got), expected)
        table.row(*key, page.number(statistics.median(times[key])), f"{error:.1e}")
    write(
        "precision",
        f"ResNet-50 on one photo, in {PRECISION_ROUNDS} turns of {PRECISION_RUNS} runs. The error "
        "is the relative L2 distance from\nONNX Runtime's float32 output.",
        table,
    )


def trace(model: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "trace.json"
        kiln("explain", model, f"--trace={file}")
        slices = [e for e in json.loads(file.read_text())["traceEvents"] if e["cat"] == "layer"]
    span = max(s["ts"] + s["dur"] for s in slices) - min(s["ts"] for s in slices)
    table = page.Table(["Track", "Longest bar"], ["Its time, µs", "Bars", "Busy"])
    for number, (thread, bars) in enumerate(Counter(s["tid"] for s in slices).items(), 1):
        own = [s for s in slices if s["tid"] == thread]
        longest = max(own, key=lambda s: s["dur"])
        args = longest["args"]
        what = f"`{args['kernel']}`" if "kernel" in args else f"A chain of {args['layers']} layers"
        busy = sum(s["dur"] for s in own) / span
        table.row(f"Thread {number}", what, page.number(longest["dur"]), bars, f"{busy:.0%}")
    write("a trace", f"MobileNetV2's timeline spans {page.number(span / 1e3)} ms:", table)


def main() -> None:
    cpus = sorted(os.sched_getaffinity(0))[:2]
    if len(cpus) < 2:
        raise SystemExit("the examples need two CPUs")
    os.sched_setaffinity(0, cpus)
    os.environ["KILN_WEIGHT_CACHE"] = "off"
    mobilenet = zoo.model_file("mobilenet_v2")
    cnn = sweep(mobilenet, CNN_BOUND_MS)
    minilm = zoo.model_file("minilm", "published")
    encoder = sweep(minilm, ENCODER_BOUND_MS, f"--shape=input_ids=1,{TOKENS}")
    best_config(encoder)
    threads_and_instances(cnn)
    batching(cnn, encoder)
    numa(mobilenet, cnn)
    precision()
    trace(mobilenet)
    method = page.bullets(
        f"**Machine.** Two CPUs of {page.cpu_name()}, with {cnn['isa']} kernels.",
        f"**Loads.** Each row is one trial of `kiln bench --sweep --seconds {SECONDS}`, on "
        "generated inputs with a batch of 1. Such short trials show the trend; their p99 is rough.",
    )
    write("the method", method)


if __name__ == "__main__":
    main()
