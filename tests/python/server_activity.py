"""What the operating system sees a server do."""

import re
import time
from pathlib import Path

import pytest

from serving import PATIENCE


def resident_bytes(server):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.search(r"VmRSS:\s*(\d+) kB", status)[1]) * 1024


def cpu_ticks(server):
    fields = Path(f"/proc/{server.process.pid}/stat").read_text().rpartition(")")[2].split()
    return int(fields[11]) + int(fields[12])


def wait_until(server, working):
    deadline = time.monotonic() + PATIENCE / 4
    while time.monotonic() < deadline:
        before = cpu_ticks(server)
        time.sleep(0.3)
        if (cpu_ticks(server) > before) == working:
            return
    pytest.fail(f"the server is still {'idle' if working else 'working'}")
