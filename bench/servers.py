"""A server on one core, frozen except during its turns."""

import contextlib
import http.client
import json
import os
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

HOST = "127.0.0.1"
START_SECONDS = 60


def free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server((HOST, 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in sockets]


def pinned(core: int, *command: object) -> list[str]:
    return ["taskset", "--cpu-list", str(core), *map(str, command)]


class Process:
    def __init__(self, command: list[str], is_ready: Callable[[], bool]) -> None:
        with tempfile.TemporaryFile("w+") as log:
            self._process = subprocess.Popen(command, stdout=log, stderr=log)
            if not self._wait_until(is_ready):
                self.close()
                log.seek(0)
                raise SystemExit(f"{' '.join(command)} did not start:\n{log.read()}")
        self._process.send_signal(signal.SIGSTOP)

    def _wait_until(self, is_ready: Callable[[], bool]) -> bool:
        deadline = time.monotonic() + START_SECONDS
        while self._process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(ConnectionError):
                if is_ready():
                    return True
            time.sleep(0.1)
        return False

    @contextlib.contextmanager
    def awake(self) -> Iterator[None]:
        self._process.send_signal(signal.SIGCONT)
        try:
            yield
        finally:
            self._process.send_signal(signal.SIGSTOP)

    def cpu_seconds(self) -> float:
        """User and system time, of all threads."""
        fields = Path(f"/proc/{self._process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def close(self) -> None:
        self._process.kill()
        self._process.wait()


class Server(Process):
    """Kiln or Triton, which take the same flags."""

    def __init__(self, core: int, program: Path, repository: Path, *flags: str) -> None:
        self.ports = dict(zip(("http", "grpc", "metrics"), free_ports(3), strict=True))
        command = pinned(core, program, f"--model-repository={repository}", *flags)
        for kind, port in self.ports.items():
            command += [f"--{kind}-address={HOST}", f"--{kind}-port={port}"]
        super().__init__(command, lambda: self.request("GET", "/v2/health/ready")[0].status == 200)
        with self.awake():
            self.version: str = json.loads(self.request("GET", "/v2")[1])["version"]

    def request(
        self, method: str, path: str, body: bytes = b"", headers: dict[str, str] | None = None
    ) -> tuple[http.client.HTTPResponse, bytes]:
        connection = http.client.HTTPConnection(HOST, self.ports["http"], timeout=START_SECONDS)
        with contextlib.closing(connection):
            connection.request(method, path, body, headers or {})
            response = connection.getresponse()
            return response, response.read()
