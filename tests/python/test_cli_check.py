"""kiln check."""

import re

import numpy as np
import pytest
from onnx import helper

from cli_models import model, tensor
from repository_files import constant, ensemble, folder
from serving import serve_repository, write_files

GOOD = constant(1)
ENDS = [tensor("x", np.float32, [1, 3])], [tensor("y", np.float32, [1, 3])]
CUSTOM = model([helper.make_node("Frobnicate", ["x"], ["y"])], *ENDS)

# For each name: its files, its verdict, and what must be said.
CASES = {
    "good": (folder("good", GOOD), "runs", ""),
    "chain": (ensemble("chain", "good", "noisy"), "runs", ""),
    "noisy": (folder("noisy", GOOD, '\nruntime: "x"'), "runs", "line 2: setting 'runtime' has no"),
    "typo": (
        folder("typo", GOOD, "\n\nmax_batchsize: 0"),
        "has an error",
        "config.pbtxt: line 3: unknown field 'max_batchsize'; write: max_batch_size: 0",
    ),
    "precision": (
        folder(
            "precision", GOOD, 'parameters { key: "kiln.precision" value { string_value: "f9" }}'
        ),
        "has an error",
        "line 1: there is no precision 'f9'",
    ),
    "resize ": (folder("resize ", GOOD), "runs", ""),
    "spaced": (
        ensemble("spaced", "resize"),
        "has an error",
        'no model "resize", but has "resize "',
    ),
    "self": (ensemble("self", "self"), "has an error", "a step of itself"),
    "ping": (ensemble("ping", "pong"), "has an error", "form a cycle"),
    "pong": (ensemble("pong", "ping"), "has an error", "form a cycle"),
    "custom": (folder("custom", CUSTOM), "needs a plugin", "make plugin-onnxruntime"),
    "script": ({"script/1/model.pt": b"text"}, "has an error", "format is not recognised"),
    "keras": ({"keras/1/model.h5": b"\x89HDF\r\n"}, "has an error", "it is a Keras file"),
    "saved": ({"saved/1/model.graphdef": b""}, "has an error", "it is empty"),
    "python": ({"python/config.pbtxt": 'backend: "python"'}, "unsupported", "code to the client"),
    "plan": ({"plan/1/model.plan": b""}, "unsupported", "the plan was built from"),
    "dali": ({"dali/config.pbtxt": 'backend: "dali"'}, "unsupported", "resize in the client"),
    "on_python": (ensemble("on_python", "python"), "unsupported", 'model "python" failed to load'),
}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    files = {path: content for case in CASES.values() for path, content in case[0].items()}
    return write_files(tmp_path_factory.mktemp("models"), files)


@pytest.fixture(scope="module")
def report(cli, root):
    done = cli("check", root, status=1)
    assert "4 of 18 models run; 9 with an error, 1 needing a plugin, 4 unsupported" in done.stderr
    found = re.findall(rf"^{re.escape(str(root))}/(.*): (.*)\n((?:  .*\n)*)", done.stdout, re.M)
    return {name: (verdict, details) for name, verdict, details in found}


@pytest.mark.parametrize("name", CASES)
def test_verdicts(report, name):
    _, verdict, words = CASES[name]
    assert report[name][0] == verdict
    assert words in report[name][1]
    assert len(report[name][1].splitlines()) == bool(words)


def test_the_server_says_the_same(kiln_program, root, report):
    with serve_repository(kiln_program, root, {}) as server:
        for name, (_, details) in report.items():
            if name not in ("ping", "pong"):  # a cycle is told from where it was entered
                assert details.strip().removeprefix("warning: ") in server.log
        assert "with 4 models; 14 failed to load" in server.log


def test_exit_statuses(cli, tmp_path):
    assert "no model to check" in cli("check", tmp_path, status=1).stderr
    assert "1 of 1 models run" in cli("check", write_files(tmp_path, folder("m", GOOD))).stdout
    cli("check", tmp_path, "--disable-auto-complete-config", status=1)
    assert "copy the repository" in cli("check", "s3://bucket/models", status=1).stderr
    assert "kiln check DIR" in cli("check", status=1).stderr


def test_one_models_folder(cli, root):
    assert "/chain: runs\n\n1 of 1 models run" in cli("check", root / "chain").stdout
    assert "/good: runs\n\n1 of 1 models run" in cli("check", f"{root}/good/").stdout
    assert "write: max_batch_size: 0" in cli("check", root / "typo", status=1).stdout


@pytest.mark.parametrize("name", ["config.pbtxt.txt", "Config.pbtxt", "1/config.pbtxt"])
def test_a_config_that_is_not_read_is_reported(cli, tmp_path, name):
    write_files(tmp_path, folder("m", GOOD) | {f"m/{name}": "max_batch_size: 0"})
    assert f"warning: '{name}' is not read; a config belongs in" in cli("check", tmp_path).stdout
