"""`kiln bench --sweep`, and what its config lines do in a real server. Nothing here is timed."""

import json
import re
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pytest

from cli_models import embedder, identity, save
from onnx_text import parse
from scheduling import Callers, gated, gated_inputs
from serving import PATIENCE, serve_repository

DIGITS = Path(__file__).parents[2] / "examples" / "digits" / "digits.onnx"
ANY_LATENCY, NO_LATENCY = "--p99=3600000", "--p99=0.000001"


@pytest.fixture
def sweep(cli, tmp_path):
    """Each client sends one request."""

    def run(model, *options, threads=2, bound=ANY_LATENCY, status=0):
        path = model if isinstance(model, Path) else save(model, tmp_path / "model.onnx")
        fixed = ["--sweep", bound, "--seconds=0", f"--threads={threads}"]
        done = cli("bench", path, *fixed, *options, status=status)
        return json.loads(done.stdout) if "--json" in options else done

    return run


def by_setting(report):
    return {(s["threads_per_run"], s["instances"], s["batch"]): s for s in report["settings"]}


def loads(report):
    return {key: [t["concurrency"] for t in s["trials"]] for key, s in by_setting(report).items()}


def test_each_setting_meets_a_rising_load(sweep):
    tried = loads(sweep(DIGITS, "--json", threads=3))
    assert list(tried) == [(*way, n) for way in [(3, 3), (3, 1), (1, 3)] for n in (1, 4, 16, 64)]
    assert tried[3, 1, 1] == [1, 2]
    assert tried[1, 3, 1] == [1, 2, 3, 6]
    assert tried[1, 3, 16] == [24, 48, 96]
    stated = re.search(r"Up to (\d+) trials of 0 s in 12 settings", sweep(DIGITS, threads=3).stdout)
    assert int(stated[1]) == sum(map(len, tried.values()))


def test_the_best_has_the_most_requests_among_those_within_the_bound(kiln_program):
    """Wherever a machine's trials fall about this bound."""
    for bound in 0.3, 3600000:
        command = ["bench", DIGITS, "--sweep", f"--p99={bound}", "--seconds=0.002", "--threads=1"]
        done = subprocess.run([kiln_program, *command, "--json"], capture_output=True)
        report = json.loads(done.stdout)
        trials = [s | t for s in report["settings"] for t in s["trials"]]
        assert all(t["requests"] >= t["concurrency"] for t in trials)
        assert all(1 <= t["mean_batch"] <= t["batch"] for t in trials)
        assert all(0 < t["median_ms"] <= t["p99_ms"] for t in trials)
        within = [t for t in trials if t["p99_ms"] <= bound]
        best = max(within, key=lambda t: t["requests_per_s"], default=None)
        if best:
            del best["trials"]
            best["flags"] = "--threads 1"
        assert (report["best"], done.returncode) == (best, 0 if best else 1)


def test_a_bound_that_nothing_meets_ends_each_climb_and_names_the_lowest_p99(sweep):
    report = sweep(DIGITS, "--json", bound=NO_LATENCY, status=1)
    assert report["best"] is None
    assert all(tried == ([1] if key[2] == 1 else []) for key, tried in loads(report).items())
    done = sweep(DIGITS, bound=NO_LATENCY, status=1)
    lowest = re.search(r"no setting keeps the p99 within .* the lowest was (\S+ \S+),", done.stderr)
    assert re.search(rf"{lowest[1]} +too slow", done.stdout)
    assert "config.pbtxt" not in done.stdout


def test_the_printed_lines_are_those_of_the_best_row(sweep, kiln_program, tmp_path):
    text = sweep(DIGITS, "--batch=3").stdout
    threads, instances, batch = re.search(r"(?m)^ *(\d+) +(\d+) +(\d+) .* best$", text).groups()
    lines = text[text.index("# config.pbtxt") :]
    flags = lines.splitlines()[0].partition("kiln serve")[2].split()
    files = {"m/1/model.onnx": DIGITS.read_bytes(), "m/config.pbtxt": lines}
    with serve_repository(kiln_program, tmp_path, files, *flags) as server:
        config = server.get("/v2/models/m/config").json()
        assert "no effect" not in server.log
    assert config["max_batch_size"] == 3 * int(batch)
    assert ("dynamic_batching" in config) == (batch != "1")
    assert [group["count"] for group in config["instance_group"]] == [int(instances)]
    assert config["parameters"] == {"intra_op_thread_count": {"string_value": threads}}


@pytest.mark.parametrize(
    ("setting", "batches"), [((2, 1, 1), {1: 6}), ((2, 1, 4), {4: 1, 2: 1}), ((1, 2, 16), {6: 1})]
)
def test_a_server_with_those_lines_runs_so_many_instances_and_such_batches(
    sweep, kiln_program, tmp_path, setting, batches
):
    np.save(tmp_path / "size.npy", gated_inputs()["size"])
    report = sweep(gated(layers=1), "--json", f"--input=size={tmp_path}/size.npy")
    files = {"m/1/model.onnx": gated(), "m/config.pbtxt": by_setting(report)[setting]["config"]}
    with serve_repository(kiln_program, tmp_path / "models", files) as server:
        callers = Callers(server, "http")
        with callers.occupying("m", instances=setting[1]):
            waiting = [callers.enqueue("m", gated_inputs(value)) for value in range(6)]
        assert [future.result(PATIENCE).as_numpy("y").item() for future in waiting] == [*range(6)]
        assert callers.batches("m") == batches


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (identity("float32", [2, 3]), "no input has a free first axis"),
        (parse(18, "(float[n, 3] x) => (float[n, 3] y) { y = Softmax<axis = 0>(x) }"), "Softmax"),
    ],
)
def test_a_model_that_cannot_be_batched_says_why(sweep, model, reason):
    assert re.search(f"Batching is not tried: .*{reason}", sweep(model).stdout)
    report = sweep(model, "--json")
    assert reason in report["unbatched"]
    assert list(by_setting(report)) == [(2, 2, 1), (2, 1, 1), (1, 2, 1)]
    assert report["best"]["config"].startswith("max_batch_size: 0\n")


def test_the_given_shapes_engine_and_outputs_reach_the_config(sweep):
    report = sweep(embedder(), "--json", "--shape=input_ids=5,7", "--engine=fastest", threads=1)
    assert [item["shape"] for item in report["inputs"]] == [[5, 7]] * 3
    config = by_setting(report)[1, 1, 4]["config"]
    assert config.startswith("max_batch_size: 20\n")
    assert 'key: "kiln.engine" value { string_value: "kiln" }' in config
    two = identity("float32", ["n", 2], copies=("y", 'z"\n'))
    config = sweep(two, "--json", '--output=z"\n', threads=1)["best"]["config"]
    assert re.findall("output .*", config) == [
        r'output { name: "z\"\012" data_type: TYPE_FP32 dims: [2] }'
    ]


def test_an_input_that_only_the_command_line_declares_is_batched_and_listed(sweep, tmp_path):
    module = b"\x80\x02c__torch__\nM\n)\x81}b."
    code = "class M(Module):\n  def forward(self, x: Tensor):\n    return torch.relu(x)\n"
    with zipfile.ZipFile(tmp_path / "model.pt", "w") as file:
        for name, data in {
            "data.pkl": module,
            "constants.pkl": b").",
            "code/__torch__.py": code,
        }.items():
            file.writestr(f"m/{name}", data)
    np.save(tmp_path / "x.npy", np.ones((2, 5), np.float32))
    report = sweep(tmp_path / "model.pt", "--json", f"--input={tmp_path}/x.npy", threads=1)
    config = by_setting(report)[1, 1, 4]["config"]
    assert config.startswith("max_batch_size: 8\n")
    assert 'input { name: "x" data_type: TYPE_FP32 dims: [5] }' in config


def test_a_request_that_fails_ends_the_sweep_with_its_error(sweep, tmp_path):
    np.save(tmp_path / "ids.npy", np.full((1, 4), 99))
    assert "99" in sweep(embedder(), f"--input=input_ids={tmp_path}/ids.npy", status=1).stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--sweep"], "--sweep and --p99 go together"),
        (["--p99=5"], "--sweep and --p99 go together"),
        (["--sweep", "--p99=5", "--url=unused"], "takes no --url"),
        (["--sweep", "--p99=5", "--concurrency=4"], "need a running server"),
    ],
)
def test_options_that_do_not_fit_are_refused(cli, options, message):
    assert message in cli("bench", DIGITS, *options, status=1).stderr
