"""`tensorflow_model_server`: its flags, its files, and models that come and go."""

import os
import re
import struct
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from onnx_text import parse
from scheduling import AN_HOUR, ENDLESS, gated, wait_until
from server_models import affine
from serving import PATIENCE, Server, write_files
from tfserving import (
    FLOAT,
    INT64,
    client_of,
    config_file,
    entry,
    field,
    refused,
    saved_model,
    serve_folders,
    tensor,
)

OFTEN = "--file_system_poll_wait_seconds=0.02"
AHEAD = "--allow_version_labels_for_unavailable_models"


@pytest.fixture(scope="module")
def program(build_dir):
    return build_dir / "tensorflow_model_server"


@pytest.fixture
def fails(program):
    """What the program prints as it gives up."""

    def run(*arguments):
        command = [program, "--host=127.0.0.1", "--port=0", *arguments]
        done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
        assert done.returncode, done.stdout
        assert "gRPC on" not in done.stdout + done.stderr
        return done.stdout + done.stderr

    return run


def versions(base, *numbers):
    """Each version answers 0 with its own number."""
    return write_files(base, {f"{n}/model.onnx": affine(["n"], int(n)) for n in numbers})


def answer(client, path):
    reply = client.post(f"{path}:predict", {"inputs": [0]})
    return reply.json()["outputs"][0] if reply.status == 200 else None


def test_flags(program, tmp_path):
    flags = [f"--model_base_path={versions(tmp_path, 1)}", "--ssl_config_file="]
    flags += ["--xla_cpu_compilation_enabled=true", "--grpc_max_threads=4", "--enable_profiler"]
    environment = os.environ | {"TF_ENABLE_KDNN_OPTS": "0"}
    with client_of(program, *flags, env=environment) as client:
        assert answer(client, "default") == 1
        log = client.server.log
        assert "--xla_cpu_compilation_enabled is not needed" in log
        assert log.count("--grpc_max_threads has no effect") == 1
        assert "with reference kernels" in log
        assert f"Running gRPC ModelServer at 127.0.0.1:{client.server.grpc_port} ..." in log
        assert log.index("version 1: loaded") < log.index("gRPC on")


def test_refusals(fails, tmp_path):
    base = f"--model_base_path={versions(tmp_path / 'm', 1)}"
    assert "nothing to serve" in fails()
    for flag in "--ssl_config_file=f", "--use_alts_credentials", "--grpc_socket_path=s":
        assert "is a security setting" in fails(base, flag)
    assert "needs --enable_batching" in fails(base, "--batching_parameters_file=f")
    assert "only local folders" in fails("--model_base_path=s3://bucket/m")
    versions(tmp_path / "m", "01")
    assert "are both version 1" in fails(base)


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("", "expected model_config_list"),
        ("model_config_list {\n config { nme: 'm' } }", "line 2"),
        ("model_config_list { config {\n name: ${NAME} } }", "${NAME}"),
        ("model_config_list { config { name: 'm' } }", "model 'm': it has no base_path"),
        (config_file(m=("/m", "} config { name: 'm' base_path: '/n'")), "multiple times"),
        (config_file(m=("/m", "version_labels { key: 'a-b' value: 1 }")), "label 'a-b'"),
        (config_file(m=("/m", "version_labels { key: 'a' value: 1 }")), AHEAD),
    ],
)
def test_faulty_config_files(fails, tmp_path, text, error):
    write_files(tmp_path, {"models.config": text})
    assert error in fails(f"--model_config_file={tmp_path / 'models.config'}")


@pytest.mark.parametrize("exists", [True, False])
def test_versions_come_and_go(program, tmp_path, exists):
    base = tmp_path if exists else tmp_path / "later"
    with client_of(program, "--model_name=m", f"--model_base_path={base}", OFTEN) as client:
        assert "waits for a version" in client.server.log
        assert client.post("m:predict", {"inputs": [0]}).status == 404
        versions(base, 0)
        wait_until(lambda: answer(client, "m") == 0)

        whole = affine(["n"], 2).SerializeToString()
        write_files(base, {"copy/model.onnx": whole[:-9]})
        (base / "copy").rename(base / "02")
        wait_until(lambda: client.states("m") == {2: "END", 0: "AVAILABLE"})
        assert answer(client, "m") == 0
        (failed,) = client.server.get("/v1/models/m/versions/2").json()["model_version_status"]
        assert "truncated" in failed["status"]["error_message"]
        write_files(base, {"02/model.onnx": whole})
        wait_until(lambda: client.states("m") == {2: "AVAILABLE", 0: "END"})
        assert (answer(client, "m"), answer(client, "m/versions/0")) == (2, None)


def test_a_saved_model_as_the_base_path(program, tmp_path):
    write_files(tmp_path, {"saved_model.pb": saved_model(serving_default="Neg")})
    with Server(program, f"--model_base_path={tmp_path}") as server:
        assert "that is a SavedModel itself" in server.log


def test_a_taken_port_names_its_flag(program, fails, tmp_path):
    base = f"--model_base_path={versions(tmp_path, 1)}"
    with Server(program, base) as server:
        assert "choose another with --port" in fails(base, f"--port={server.grpc_port}")


def test_policies_labels_and_a_changing_file(program, tmp_path):
    base, path = versions(tmp_path / "m", 1, 2, 3), tmp_path / "models.config"
    pinned = "model_version_policy { specific { versions: 1 versions: 2 } }"
    stable = "version_labels {{ key: 'stable', value: {} }}".format
    write_files(
        tmp_path,
        {
            path.name: "\ufeff# Saved on Windows\r\n"
            + config_file(
                pinned=(base, pinned + stable(1)),
                two=(base, "model_version_policy: { latest: { num_versions: 2 } }"),
                every=(base, "model_version_policy { all {} }"),
            )
        },
    )
    flags = f"--model_config_file={path}", "--model_config_file_poll_wait_seconds=1", AHEAD
    with client_of(program, *flags) as client:
        served = [list(client.states(name)) for name in ("pinned", "two", "every")]
        assert served == [[2, 1], [3, 2], [3, 2, 1]]
        assert (answer(client, "pinned"), answer(client, "pinned/labels/stable")) == (2, 1)
        assert list(client.states("pinned/labels/stable")) == [1]

        path.write_text(config_file(pinned=(base, pinned + stable(3))))
        client.server.wait_for("not currently available for inference")
        assert (answer(client, "two"), answer(client, "pinned/labels/stable")) == (3, 1)
        path.write_text(config_file(pinned=(base, pinned + stable(2)), new=base))
        wait_until(lambda: answer(client, "new") == 3)
        assert (answer(client, "two"), answer(client, "pinned/labels/stable")) == (None, 2)
        assert client.server.log.count("Model pinned, version 1: loaded") == 1


def test_reload_replaces_the_list(program, tmp_path):
    one, two = versions(tmp_path / "one", 1), tmp_path / "two"
    write_files(two, {"1/model.onnx": affine(["n"], 7)})
    with client_of(program, "--model_name=a", f"--model_base_path={one}", OFTEN) as client:
        assert client.reload(a=two, b=one).status.error_code == 0
        assert (answer(client, "a"), answer(client, "b")) == (7, 1)
        with refused("FAILED_PRECONDITION", "model 'c' failed to load"):
            client.reload(b=one, c=write_files(tmp_path / "bad", {"1/model.onnx": b"?"}))
        assert (client.states("a"), answer(client, "b")) == ({1: "END"}, 1)
        with refused("INVALID_ARGUMENT", "expected model_config_list"):
            client.call("HandleReloadConfigRequest")


def test_explicit_mode_confines_reloads(kiln_program, tmp_path):
    root, allowed = tmp_path / "root", versions(tmp_path / "allowed", 2)
    outside = versions(tmp_path / "allowed-not", 3)
    versions(root / "own", 1)
    (allowed / "link").symlink_to(outside)
    flags = "--model-control-mode=explicit", "--load-model=own", f"--allow-model-path={allowed}"
    with client_of(kiln_program, f"--model-repository={root}", *flags) as client:
        for path in outside, allowed / "link", allowed / ".." / outside.name:
            with refused("PERMISSION_DENIED", "--allow-model-path"):
                client.reload(m=path)
        with refused("INVALID_ARGUMENT", "the repository has a model 'own' too"):
            client.reload(own=allowed)
        client.reload(m=allowed, again=root / "own")
        assert [answer(client, name) for name in ("m", "again", "own")] == [2, 1, 1]


LOOKUP = parse(
    18,
    "(int64[n, length] ids, float scale) => (float[n] y) {"
    "  rows = Gather(table, ids)"
    "  sums = ReduceSum<keepdims = 0>(rows, axes)"
    "  y = Mul(sums, scale)"
    "}",
    table=np.arange(10, dtype=np.float32),
    axes=np.int64([1]),
)
PLAIN_LOOKUP = parse(
    18,
    "(int64[n, length] ids) => (float[n, length] y) { y = Gather(table, ids) }",
    table=np.arange(10, dtype=np.float32),
)


def batching(root, text):
    write_files(root, {"batching.txt": text})
    return "--enable_batching", f"--batching_parameters_file={root / 'batching.txt'}"


def batch_sizes(client, model):
    (statistics,) = client.server.get(f"/v2/models/{model}/stats").json()["model_stats"]
    return [batch["batch_size"] for batch in statistics["batch_stats"]]


def together(client, path, *bodies):
    with ThreadPoolExecutor(len(bodies)) as pool:
        return list(pool.map(lambda body: client.post(path, body), bodies))


def test_a_bad_index_fails_alone_in_a_batch(build_dir, tmp_path):
    text = f"max_batch_size {{ value: 3 }} batch_timeout_micros {{ value: {AN_HOUR // 2} }}"
    files = {
        "m/1/model.onnx": PLAIN_LOOKUP,
        "signs/1/saved_model.pb": saved_model(a="Neg", b="Abs"),
    }
    with serve_folders(build_dir, tmp_path, files, *batching(tmp_path, text)) as client:
        replies = together(client, "m:predict", *({"instances": [[i]]} for i in (1, 2, 3)))
        assert [reply.json()["predictions"] for reply in replies] == [[[1]], [[2]], [[3]]]
        assert batch_sizes(client, "m") == [3]
        first, bad, last = together(client, "m:predict", *({"inputs": [[i]]} for i in (1, 10, 3)))
        assert (first.json(), last.json()) == ({"outputs": [[1]]}, {"outputs": [[3]]})
        assert "'ids'" in bad.error(400)
        assert client.ask("m:predict", inputs=[[4]] * 5) == {"outputs": [[4]] * 5}

        bodies = [{"inputs": [2], "signature_name": name} for name in "ababab"]
        replies = together(client, "signs:predict", *bodies)
        assert [reply.json()["outputs"] for reply in replies] == [[-2], [2]] * 3
        assert batch_sizes(client, "signs") == [3]


def test_batching_changes_no_answer(build_dir, tmp_path):
    text = """max_batch_size { value: 8 } batch_timeout_micros { value: 5000 }
        max_enqueued_batches { value: 100 } num_batch_threads { value: 2 }
        allowed_batch_sizes: 4 allowed_batch_sizes: 8 pad_variable_length_inputs: true"""
    files = {"m/1/model.onnx": LOOKUP, "plain/1/model.onnx": PLAIN_LOOKUP}
    with serve_folders(build_dir, tmp_path, files, *batching(tmp_path, text)) as client:
        assert "padding can change answers" in client.server.log
        cases = [(length, scale) for length in (1, 2, 3) for scale in (1, 2)] * 2
        bodies = [{"inputs": {"ids": [[5] * length], "scale": scale}} for length, scale in cases]
        got = [reply.json()["outputs"] for reply in together(client, "m:predict", *bodies)]
        assert got == [[5 * length * scale] for length, scale in cases]
        bodies = [{"instances": [[length] * length]} for length, _ in cases]
        got = [reply.json()["predictions"] for reply in together(client, "plain:predict", *bodies)]
        assert got == [body["instances"] for body in bodies]
        for rows in 10, 2, 10:
            ids = [[i] for i in range(rows)]
            assert client.ask("plain:predict", instances=ids) == {"predictions": ids}


def test_deadlines(build_dir, tmp_path):
    files = {"m/1/model.onnx": gated()}
    with serve_folders(build_dir, tmp_path, files, "--rest_api_timeout_in_ms=30") as client:
        slow = {"inputs": {"x": [[1]], "size": [ENDLESS, ENDLESS]}}
        assert "deadline" in client.post("m:predict", slow).error(504)
        inputs = {"x": tensor([[1]]), "size": tensor([ENDLESS] * 2, INT64, "int64_val")}
        with refused("DEADLINE_EXCEEDED", ""):
            client.call("Predict", timeout=0.05, model_spec={"name": "m"}, inputs=inputs)


def masked_crc(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    crc ^= 0xFFFFFFFF
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def warm_up_record(name):
    x = entry(2, name, field(1, FLOAT), field(2, field(2, field(1, 3))))
    log = field(6, field(1, field(1, field(1, "another name"), field(3, "size")), x))
    size = struct.pack("<Q", len(log))
    return size + masked_crc(size) + log + masked_crc(log)


def test_warm_up_records(program, fails, tmp_path):
    records, base = "1/assets.extra/tf_serving_warmup_requests", f"--model_base_path={tmp_path}"
    write_files(tmp_path, {"1/saved_model.pb": saved_model(serving_default="Neg", size="Abs")})
    write_files(tmp_path, {records: warm_up_record("x") * 2})
    with Server(program, base) as server:
        assert "replayed 2 warm-up records" in server.log
        assert (
            server.get("/v2/models/default/stats").json()["model_stats"][0]["last_inference"] == 0
        )
    for content, error in [
        (warm_up_record("x")[:-1], "record 1 is damaged"),
        (warm_up_record("x") + warm_up_record("z"), "record 2: model 'default' has no input 'z'"),
        (warm_up_record("x") * 1001, "more than 1000 records"),
    ]:
        write_files(tmp_path, {records: content})
        assert error in fails(base)
    with Server(program, base, "--enable_model_warmup=false") as server:
        assert "replayed" not in server.log


def test_monitoring_and_tensor_content(build_dir, tmp_path):
    files = {
        "m/1/model.onnx": affine(["n"]),
        "monitoring.txt": 'prometheus_config { enable: 1, path: "/stats" }',
    }
    flags = f"--monitoring_config_file={tmp_path / 'monitoring.txt'}"
    as_content = "--enable_serialization_as_tensor_content"
    with serve_folders(build_dir, tmp_path, files, flags, as_content) as client:
        output = client.predict("m", {"x": tensor([2])}).outputs["y"]
        assert (output.tensor_content, output.float_val) == (np.float32(3).tobytes(), [])
        assert [answer(client, name) for name in ("m", "m", "nobody")] == [2, 2, None]
        client.post("m:predict", {})
        text = client.server.get("/stats").body.decode()
    series = dict(re.findall(r"^:tensorflow:serving:(\S+) (\S+)$", text, re.MULTILINE))
    assert series['request_count{model_name="m",status="OK"}'] == "3"
    assert series['request_count{model_name="m",status="INVALID_ARGUMENT"}'] == "1"
    assert series['request_count{model_name="",status="NOT_FOUND"}'] == "1"
    assert series['request_latency_count{model_name="m",API="Predict",entrypoint="REST"}'] == "2"
    runtime = 'runtime_latency_bucket{model_name="m",API="Predict",runtime="TF1",le="+Inf"}'
    assert series[runtime] == "3"
    assert "kiln_model_memory_bytes" in text
