"""Triton's command line, under either of the program's names."""

import re
import signal
import socket
import subprocess

import pytest

from management import Client
from server_models import affine
from serving import FREE_PORTS, PATIENCE, Server, write_files

GOOD = {"m/1/model.onnx": affine(["n", 2])}
BAD = {"bad/1/model.onnx": b"not a model"}


@pytest.fixture
def triton(build_dir):
    return build_dir / "tritonserver"


@pytest.fixture
def models(tmp_path):
    return f"--model-repository={write_files(tmp_path / 'models', GOOD)}"


def failure(program, *arguments, status=1):
    start = ["serve"] if program.name == "kiln" else []
    command = [program, *start, "--host=127.0.0.1", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stderr


def test_a_triton_deployments_command_line(triton, tmp_path):
    flags = f"""--model-repo {write_files(tmp_path, GOOD)} --allow-gpu-metrics false --log-info ON
        --strict-model-config=False --backend-directory=/opt/tritonserver/backends --grpc-use-ssl 0
        --cuda-memory-pool-byte-size=0:1024 --http-thread-count 16 --log-verbose=2
        --log-verbose=true
        --backend-config=onnxruntime,enable-global-threadpool=1 --http-max-input-size=8589934592
        --backend-config default-max-batch-size=7 --cache-config=redis,password=hunter2
        --trace-config mode=opentelemetry --metrics-interval-ms=0.5"""
    with Server(triton, *flags.split()) as server:
        client = Client(server, "grpc")
        assert client.get_server_metadata()["name"] == "triton"
        assert client.get_model_config("m")["config"]["max_batch_size"] == 7
        assert client.logging(log_error=False)["log_verbose_level"] == 1
        assert "--allow-client-shm" in client.refusal(
            "UNIMPLEMENTED", "unregister_system_shared_memory"
        )
        assert f"Started GRPCInferenceService at 127.0.0.1:{server.grpc_port}" in server.log
    assert re.findall(r"^W\d{4} .*\] --(.*) has no effect", server.log, re.M) == [
        "allow-gpu-metrics",
        "backend-directory",
        "cuda-memory-pool-byte-size",
        "http-thread-count",
        "metrics-interval-ms",
        "backend-config onnxruntime,enable-global-threadpool",
        "cache-config redis,password",
    ]
    assert "'opentelemetry' is not supported" in server.log
    assert "hunter2" not in server.log


@pytest.mark.parametrize(
    "flag",
    [
        "--grpc-use-ssl=true",
        "--grpc-use-ssl-mutual=1",
        "--grpc-server-cert=secret.pem",
        "--grpc-server-key=secret.pem",
        "--grpc-root-cert=secret.pem",
        "--grpc-restricted-protocol=health:key=secret",
        "--http-restricted-api=model-repository:key=secret",
    ],
)
def test_a_security_flag_stops_the_server(kiln_program, triton, models, flag):
    for program in kiln_program, triton:
        error = failure(program, models, flag)
        assert f"{flag.split('=')[0]} is a security setting" in error
        assert "secret" not in error


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        ("--grpc-use-sll=true", 2, "did you mean --grpc-use-ssl?\nTry 'tritonserver --help'"),
        ("--model=x", 2, "unknown option '--model'"),
        ("--exit-on-error=maybe", 2, "takes true, false"),
        ("--grpc-port=65536", 2, "from 0 to 65535"),
        ("--model-control-mode=manual", 1, "takes none, poll or explicit"),
        ("--log-format=json", 1, "--log-format: the log formats are"),
        ("--log-verbose=loud", 1, "takes a whole number, not 'loud'"),
        ("--log-file=/", 1, "cannot write the log to '/'"),
        ("--trace-config=rate", 1, "--trace-config takes [GROUP,]KEY=VALUE"),
        ("--trace-config=rate=often", 1, "not 'often'"),
        ("--cache-config=local,size=1MB", 1, "size takes a whole number, not '1MB'"),
        ("--metrics-config=summary_quantiles=2:0.1", 1, "not '2:0.1'"),
        ("--allow-http=off --allow-grpc=off", 1, "no client could call"),
    ],
)
def test_a_bad_flag_is_named(triton, models, flags, status, message):
    assert message in failure(triton, models, *flags.split(), status=status)


def test_help_under_tritons_name(triton):
    assert subprocess.check_output([triton, "--help"], text=True).startswith("Usage: tritonserver ")
    done = subprocess.run([triton], capture_output=True, text=True)
    assert done.returncode == 1
    assert "--model-repository DIR" in done.stderr


def test_what_a_bad_model_does_follows_the_name_and_the_flags(kiln_program, triton, tmp_path):
    models = f"--model-repository={write_files(tmp_path, GOOD | BAD)}"
    assert "failed to load all models" in failure(triton, models, *FREE_PORTS)
    assert "--exit-on-error" in failure(kiln_program, models, *FREE_PORTS, "--exit-on-error")
    for program, flags, ready in [
        (triton, ["--exit-on-error=false"], False),
        (triton, ["--exit-on-error=false", "--strict-readiness=false"], True),
        (kiln_program, [], True),
        (kiln_program, ["--strict-readiness", "true"], False),
    ]:
        with Server(program, models, *flags, until="1 failed to load") as server:
            assert server.client.is_server_ready() == server.grpc_client.is_server_ready() == ready
            assert ("Kiln is ready" in server.log) == ready
            assert server.client.is_model_ready("m")


def test_each_service_has_its_address_and_can_be_left_out(kiln_program, models):
    flags = "--http-address=127.0.0.2", "--grpc-address=127.0.0.3", "--id=mine"
    with Server(kiln_program, models, *flags) as server:
        assert "gRPC on 127.0.0.3:" in server.log
        assert "Metrics on http://127.0.0.2:" in server.log
        assert server.get("/v2").json()["name"] == "mine"
    with Server(kiln_program, models, "--allow-http=false", "--allow-metrics", "false") as server:
        socket.create_connection(("127.0.0.1", server.grpc_port)).close()
        assert "http://" not in server.log


def test_only_a_port_that_nobody_asked_for_gives_way(kiln_program, triton, models):
    host = "127.0.83.1"  # on which no other test listens
    flags = [models, f"--host={host}", "--http-port=0"]
    command = [kiln_program, "serve", *flags]
    with Server(kiln_program, *flags) as holder:
        taken = f"--grpc-port={holder.port}"
        assert "choose another with --grpc-port" in failure(kiln_program, *flags, taken)

    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    servers, logs = [], []
    try:
        for _ in range(2):
            servers.append(subprocess.Popen(command, **options))
            logs.append("")
            for line in servers[-1].stdout:
                logs[-1] += line
                if "is ready" in line:
                    break
        assert f"port 8001 of {host} is in use" in failure(triton, *flags)
    finally:
        for server in servers:
            server.terminate()
            server.communicate(timeout=PATIENCE)
    assert [server.returncode for server in servers] == [0, 0]
    for port, flag in (8001, "--grpc-port"), (8002, "--metrics-port"):
        assert f"{host}:{port}" in logs[0] or f"port {port} of {host} is in use" in logs[0]
        assert re.search(f"warning: port {port} .* will take a free one; {flag}", logs[1])


def test_the_log_can_go_to_a_file_and_leave_levels_out(triton, tmp_path):
    log = tmp_path / "log"
    log.write_text("earlier\n")
    flags = [f"--model-repository={write_files(tmp_path / 'models', BAD)}", *FREE_PORTS]
    flags += [f"--log-file={log}", "--log-format=ISO8601", "--rate-limit=off"]
    for silenced, letters in ("info", {"W", "E"}), ("warning", {"I", "E"}), ("error", {"I", "W"}):
        before = log.read_text()
        assert "model 'bad'" not in failure(triton, *flags, f"--log-{silenced}=false")
        lines = log.read_text().removeprefix(before).splitlines()
        assert {line.split()[1] for line in lines} == letters


def test_the_exit_timeout_bounds_the_wait_for_a_request(triton, models):
    with Server(triton, models, "--exit-timeout-secs=0") as server, server.socket() as stalled:
        lines = ["POST /v2/models/m/infer HTTP/1.1", "Content-Length: 9", "Expect: 100-continue"]
        stalled.sendall("\r\n".join([*lines, "", ""]).encode())
        assert stalled.recv(100).startswith(b"HTTP/1.1 100")
        server.process.send_signal(signal.SIGTERM)
        assert server.process.wait(25) == 0  # sooner than the default of 30 seconds
