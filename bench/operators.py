"""Times models of one node beside ONNX Runtime, and writes that part of docs/performance.md.

Given names of operators, such as `TopK 'Reduce*'`, it prints only those and leaves the page alone.
"""

import fnmatch
import os
import statistics
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

import kiln
import page
from engines import Runner, load_onnxruntime
from operator_cases import Case, Random, cases
from zoo import Arrays
from zoo.agreement import TOLERANCE, check_outputs

ROUNDS, TURN_SECONDS = 5, 0.003
LOSS = 0.9  # speeds from here to 1 are within the noise of so short a timing


@dataclass(frozen=True)
class Result:
    name: str
    kiln_us: float
    peer_us: float
    layers: list[kiln.Layer]

    @property
    def speed(self) -> float:
        return self.peer_us / self.kiln_us


def build(case: Case) -> tuple[onnx.ModelProto, Arrays]:
    rng = np.random.default_rng(0)
    names = ["" if given is None else f"x{i}" for i, given in enumerate(case.inputs)]
    inputs, constants = {}, []
    for name, given in zip(names, case.inputs, strict=True):
        if isinstance(given, np.ndarray):
            inputs[name] = given
        elif isinstance(given, Random) and not given.constant:
            inputs[name] = given.draw(rng)
        elif name:
            array = given.draw(rng) if isinstance(given, Random) else np.asarray(given)
            array = array.astype(np.float32) if array.dtype == np.float64 else array
            constants.append(numpy_helper.from_array(array, name))
    results = [f"y{i}" for i in range(case.outputs)]
    domain, _, op = case.op.rpartition(".")
    graph = helper.make_graph(
        [helper.make_node(op, names, results, domain=domain, **case.attributes)],
        op,
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in inputs.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in results],
        constants,
    )
    opsets = [helper.make_opsetid("", case.opset), helper.make_opsetid("ai.onnx.ml", 4)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10), inputs


def turn(run: Runner, inputs: Arrays) -> float:
    """The median microseconds of a call."""
    run(inputs)
    marks = [time.perf_counter()]
    while marks[-1] < marks[0] + TURN_SECONDS:
        run(inputs)
        marks.append(time.perf_counter())
    return 1e6 * float(np.median(np.diff(marks)))


def measure(case: Case, context: kiln.Context, path: Path) -> Result:
    proto, inputs = build(case)
    onnx.save(proto, path)
    model = kiln.Model(path, context)
    peer = load_onnxruntime(path, inputs, 1)[0]
    rounds = [(turn(model.run, inputs), turn(peer, inputs)) for _ in range(ROUNDS)]
    outputs = model.run(inputs)
    texts = {name: x.astype(str).astype(object) for name, x in outputs.items() if x.dtype == object}
    check_outputs(outputs | texts, peer(inputs))
    ours, theirs = map(statistics.median, zip(*rounds, strict=True))
    return Result(case.name, ours, theirs, model.profile(inputs)[1])


def measure_all(large: bool, patterns: list[str]) -> list[Result]:
    context, results = kiln.Context(1), []
    size = "large" if large else "small"
    with tempfile.TemporaryDirectory() as folder:
        for case in cases(large):
            if patterns and not any(fnmatch.fnmatchcase(case.op, each) for each in patterns):
                continue
            try:
                result = measure(case, context, Path(folder) / "node.onnx")
            except Exception as error:
                error.add_note(f"in the {size} case of {case.name}")
                raise
            steps = ", ".join(f"{x.kernel} {x.duration_ns / 1e3:.1f}" for x in result.layers)
            times = f"Kiln {result.kiln_us:7.1f} µs, ONNX Runtime {result.peer_us:7.1f}"
            print(f"{result.speed:6.2f}x {size} {case.name:34} {times}  ({steps})", flush=True)
            results.append(result)
    return results


def write_page(sizes: dict[str, list[Result]]) -> None:
    rows = [
        f"| Input | Cases | Kiln's speed, geometric mean | Below {LOSS}x | Slowest |",
        "|---|--:|--:|--:|---|",
    ]
    for size, results in sizes.items():
        losses = sorted((each for each in results if each.speed < LOSS), key=lambda x: x.speed)
        slowest = ", ".join(f"{each.name} {each.speed:.2f}x" for each in losses[:12])
        mean = statistics.geometric_mean(each.speed for each in results)
        rows.append(f"| {size} | {len(results)} | {mean:.2f}x | {len(losses)} | {slowest} |")
    operators = len({case.op for case in cases(False)})
    method = page.bullets(
        f"**Work.** {operators} ONNX operators in their common forms and types, each alone in a "
        "model: see `bench/operator_cases.py`. A typical small input has 512 elements, and a large "
        "one 400,000. Quantized, random, sequence and control operators are not timed here.",
        f"**Method.** {page.cpu_name()}, one thread. Kiln's speed is ONNX Runtime's time over "
        "Kiln's, for a whole call through the Python binding, so on small inputs it is mostly the "
        f"cost of a call. The two take turns of {TURN_SECONDS * 1e3:.0f} ms for {ROUNDS} rounds, "
        f"and a figure is the median. Floats must agree to {TOLERANCE:.0e}, and all else exactly.",
    )
    page.replace_part("bench-operators", "\n".join(rows), method)


def main(patterns: list[str]) -> None:
    onnxruntime.set_default_logger_severity(3)  # TensorScatter warns on every call
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    sizes = {"Small": measure_all(False, patterns), "Large": measure_all(True, patterns)}
    if not sizes["Small"]:
        sys.exit(f"no case is of an operator named {' or '.join(patterns)}")
    if not patterns:
        write_page(sizes)


if __name__ == "__main__":
    main(sys.argv[1:])
