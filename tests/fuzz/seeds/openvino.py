"""Small IR models: one for each version of each operator, and a loop with a branch in it."""

from pathlib import Path
from typing import Any

import numpy as np

import zoo  # noqa: F401 (turns OpenVINO's telemetry off before it is imported)


def _control_flow() -> Any:
    from openvino import Model
    from openvino import opset13 as ops

    def floats(*shape: int) -> Any:
        return ops.parameter(shape, np.float32)

    x, first, part, state = floats(2, 4), floats(2, 1), floats(2, 1), floats(2, 1)
    count = ops.parameter([], np.int64)
    branch = ops.if_op(ops.less(count, 1).output(0))
    inner = floats(2, 1), floats(2, 1)
    results = (
        ops.result(ops.relu(inner[0])),
        ops.result(ops.add(inner[1], np.ones((2, 1), np.float32))),
    )
    branch.set_then_body(Model([results[0]], [inner[0]]))
    branch.set_else_body(Model([results[1]], [inner[1]]))
    branch.set_input(part.output(0), *inner)
    following = ops.add(branch.set_output(*results), state)

    loop = ops.loop(ops.constant(4), ops.constant(True))
    loop.set_function(Model([ops.less(count, 2), following], [count, part, state]))
    loop.set_special_body_ports([0, 0])
    loop.set_sliced_input(part, x.output(0), 0, 1, 1, -1, 1)
    loop.set_merged_input(state, first.output(0), following.output(0))
    joined = loop.get_concatenated_slices(following.output(0), 0, 1, 1, -1, 1)
    return Model([ops.result(joined)], [x, first])


def write(folder: Path) -> None:
    import openvino

    from zoo.openvino_layers import CASES

    cases = {f"{case.type}-{case.opset}": case for case in CASES}
    for index, (name, case) in enumerate(cases.items()):
        case.save(folder / name / "model.xml", free=index % 4 == 0)
    openvino.save_model(_control_flow(), folder / "control" / "model.xml")
