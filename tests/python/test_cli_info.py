"""What `kiln info MODEL` prints must work when it is pasted."""

import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

from cli_models import embedder, identity, save
from serving import PATIENCE, Server, serve_repository

EXAMPLE = Path(__file__).parents[2] / "examples" / "digits"
AWKWARD = 'it\'s "a" `b` $(c) \\n %s !\n é'


def paste(printed, server, shell="sh"):
    """Runs the last line against `server`, and returns the first output."""
    line = printed.splitlines()[-1]
    assert line.count("localhost:8000") == 1
    line = line.replace("localhost:8000", f"{server.host}:{server.port}")
    no_proxy = {"PATH": os.environ["PATH"]}
    reply = subprocess.check_output([shell, "-c", line], env=no_proxy, timeout=PATIENCE)
    assert b'"outputs"' in reply, reply
    return json.loads(reply)["outputs"][0]


@pytest.mark.parametrize(
    ("dtype", "declared", "name", "data"),
    [
        ("float32", ["batch", 3, 224, 224], "x", [0.5] * (3 * 224 * 224)),
        ("float16", [], "x", [0.5]),
        ("bool", [2], AWKWARD, [True] * 2),
        ("int32", [40], AWKWARD, [1] * 40),
    ],
    ids=["image", "scalar", "awkward-short", "awkward-long"],
)
def test_the_curl_line_works(cli, kiln_program, tmp_path, dtype, declared, name, data):
    path = save(identity(dtype, declared, name), tmp_path / "it's 100% {new}?.onnx")
    printed = cli("info", path).stdout
    with Server(kiln_program, path) as server:
        for shell in "sh", "bash":
            assert paste(printed, server, shell)["data"] == data


def test_the_config_works(cli, kiln_program, tmp_path):
    path = save(embedder(), tmp_path / "text.onnx")
    printed = cli("info", path, "--shape=input_ids=2,3").stdout
    assert "  input_ids       int64  [batch, sequence]\n" in printed
    config = printed.split("\n\n")[-3]
    assert "input_ids" in config
    files = {"text/config.pbtxt": config, "text/1/model.onnx": embedder()}
    with serve_repository(kiln_program, tmp_path / "models", files) as server:
        output = paste(printed, server)
    assert (output["shape"], output["data"]) == ([2, 3], [20.5] * 6)


def test_an_input_of_any_shape_needs_the_option(cli, tmp_path):
    path = save(identity("float32", None), tmp_path / "any.onnx")
    assert "give one with --shape" in cli("info", path).stdout
    assert '"shape":[2,2]' in cli("info", path, "--shape=2,2").stdout


def test_make_run_recognises_the_digit_and_keeps_serving(kiln_program):
    command = [EXAMPLE / "serve.sh", kiln_program, "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            next(line for line in process.stdout if line.startswith("$ curl"))
            reply = next(process.stdout)
            assert process.poll() is None
        finally:
            process.send_signal(signal.SIGINT)
        process.stdout.read()
    assert process.returncode == 0
    probability, digit = json.loads(reply)["outputs"][0]["data"][0].split(":")
    assert digit == "7"
    assert float(probability) > 0.9
