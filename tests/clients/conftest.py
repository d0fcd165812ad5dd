"""Other people's clients, which scripts/setup.sh puts into the cache, and one server for them."""

import subprocess

import onnx.parser
import pytest

import zoo
from serving import PATIENCE, serve_repository

CACHE = zoo.CACHE.parent
CONDA = CACHE / "clients-conda"
GLIBC = CONDA / "x86_64-conda-linux-gnu" / "sysroot" / "lib64"

COMMANDS = {
    "amdinfer_python": [CACHE / "amdinfer-venv" / "bin" / "python"],
    "grpcurl": [CONDA / "bin" / "grpcurl"],
    "kserve_python": [CACHE / "kserve-venv" / "bin" / "python"],
    "perf_analyzer": [
        GLIBC / "ld-linux-x86-64.so.2",
        "--library-path",
        f"{GLIBC}:{CONDA / 'lib'}",
        CACHE / "clients-wheels" / "perf_analyzer" / "bin" / "perf_analyzer",
    ],
    "promtool": [CACHE / "promtool" / "usr" / "bin" / "promtool"],
}


def graph(text):
    return onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 17]> model {text}')


def port(kind, name, datatype="FP32", dims=4):
    return f'{kind} {{ name: "{name}" data_type: TYPE_{datatype} dims: [{dims}] }}\n'


FLOATS = port("input", "x") + port("output", "y")
FILES = {
    "double/1/model.onnx": graph("(float[n,4] x) => (float[n,4] y) { y = Add(x, x) }"),
    "double/config.pbtxt": 'backend: "onnxruntime" max_batch_size: 8 dynamic_batching {}' + FLOATS,
    "echo/1/model.onnx": graph("(string[n] x) => (string[n] y) { y = Identity(x) }"),
    "total/1/model.onnx": graph(
        """(float[n,4] x, float[n,4] before) => (float[n,4] y, float[n,4] after) {
            y = Add(x, before)
            after = Identity(y)
        }"""
    ),
    "total/config.pbtxt": FLOATS
    + """backend: "onnxruntime" max_batch_size: 8
        sequence_batching {
          max_sequence_idle_microseconds: 60000000
          oldest { max_candidate_sequences: 64 }
          state {
            input_name: "before" output_name: "after" data_type: TYPE_FP32 dims: [4]
            initial_state { name: "zeros" data_type: TYPE_FP32 dims: [4] zero_data: true }
          }
        }""",
    "quadruple/1/.keep": "",
    "quadruple/config.pbtxt": FLOATS
    + """platform: "ensemble" max_batch_size: 8
        ensemble_scheduling { step: [
          { model_name: "double" model_version: -1
            input_map { key: "x" value: "x" } output_map { key: "y" value: "twice" } },
          { model_name: "double" model_version: -1
            input_map { key: "x" value: "twice" } output_map { key: "y" value: "y" } }
        ] }""",
}


@pytest.fixture(scope="session")
def server(kiln_program, tmp_path_factory):
    root = tmp_path_factory.mktemp("models")
    with serve_repository(kiln_program, root, FILES, "--allow-client-shm=true") as running:
        yield running


@pytest.fixture(scope="session")
def tool():
    """Runs one of COMMANDS, checks its exit status, and returns the finished process."""

    def run(name, *arguments, status=0, **options):
        if not COMMANDS[name][-1].exists():
            pytest.fail(f"{COMMANDS[name][-1]} is missing; `make test-clients` installs it")
        command = [*COMMANDS[name], *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, **options)
        assert done.returncode == status, done.stdout + done.stderr
        return done

    return run
