"""Which CPUs and kernels the server computes with."""

import os
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from onnx import helper

from cli_models import model, tensor
from serving import json_request, serve_repository

WEIGHTS = np.random.default_rng(0).standard_normal((64, 48), np.float32)
X = np.random.default_rng(1).standard_normal((5, 64), np.float32)
ENDS = [tensor("x", np.float32, ["n", 64])], [tensor("y", np.float32, ["n", 48])]
FILES = {"m/1/model.onnx": model([helper.make_node("MatMul", ["x", "w"], ["y"])], *ENDS, w=WEIGHTS)}
CPUS = sorted(os.sched_getaffinity(0))[:2]
TWO_NODES = {"HWLOC_SYNTHETIC": f"package:2 [numa] pu:1(indexes={CPUS[0]},{CPUS[-1]})"}


def serve(program, folder, *flags, cpus=CPUS, **environment):
    """The server inherits this thread's CPUs. A `preexec_fn` can hang beside gRPC's threads."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cpus)
    try:
        return serve_repository(program, folder, FILES, *flags, env=os.environ | environment)
    finally:
        os.sched_setaffinity(0, before)


def is_worker(task):
    try:
        return (task / "comm").read_text() == "kiln-worker\n"
    except (FileNotFoundError, ProcessLookupError):  # the thread that loaded the models has ended
        return False


def worker_cpus(server):
    tasks = Path(f"/proc/{server.process.pid}/task").iterdir()
    return sorted(sorted(os.sched_getaffinity(int(task.name))) for task in filter(is_worker, tasks))


def packed_bytes(server):
    return int(re.search(r'kind="packed"\} (\d+)', server.scrape())[1])


def check_answers(server):
    with ThreadPoolExecutor(4) as pool:
        for reply in pool.map(lambda _: server.post("m", json_request(x=X)), range(40)):
            np.testing.assert_allclose(reply.outputs()["y"]["data"], (X @ WEIGHTS).flat, atol=1e-4)


def test_each_node_has_its_workers_and_its_weights(kiln_program, tmp_path):
    assert len(CPUS) == 2, "this test needs two cores"
    with serve(kiln_program, tmp_path, "--ignore-numa", **TWO_NODES) as server:
        assert worker_cpus(server) == [CPUS, CPUS]
        one_copy = packed_bytes(server)
    with serve(kiln_program, tmp_path, **TWO_NODES) as server:
        assert "on 2 threads of 2 NUMA nodes" in server.log
        assert worker_cpus(server) == [[cpu] for cpu in CPUS]
        assert packed_bytes(server) == 2 * one_copy > 0
        check_answers(server)


def test_stays_on_the_node_that_it_is_confined_to(kiln_program, tmp_path):
    with serve(kiln_program, tmp_path, cpus=CPUS[-1:], **TWO_NODES) as server:
        assert "NUMA" not in server.log
        assert worker_cpus(server) == [CPUS[-1:]] * 2


@pytest.mark.parametrize("isa", ["", "reference"])
def test_tuned_kernels_can_be_turned_off(kiln_program, tmp_path, isa):
    with serve(kiln_program, tmp_path, KILN_MAX_ISA=isa) as server:
        assert ("set KILN_MAX_ISA=reference" in server.log) == (not isa)
        assert ("float32 with reference kernels" in server.log) == bool(isa)
        assert (packed_bytes(server) == 0) == bool(isa)
        check_answers(server)
