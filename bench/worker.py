"""An engine in a process of its own, which is frozen except during its turns."""

import mmap
import os
import re
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import Any

from engines import ENGINES, PLAIN, Options, Runner
from zoo import CACHE, Arrays


class Refused(Exception):
    """The engine failed or answered wrongly."""


def _memory(field: str) -> int:
    found = re.findall(rf"^{field}:\s+(\d+) kB", Path("/proc/self/status").read_text(), re.M)
    return 1024 * int(found[0])


def _touch_free_memory(size: int) -> None:
    """A virtual machine may have handed it to its host, which is slow to give it back."""
    with mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE) as memory:
        memory.madvise(mmap.MADV_HUGEPAGE)
        for at in range(0, size, mmap.PAGESIZE):
            memory[at] = 1


class _Host:
    """The process's side. Worker describes the methods."""

    def __init__(self, engine: str, threads: int) -> None:
        self.engine, self.threads = ENGINES[engine], threads
        self.models: dict[Path, tuple[Runner, int]] = {}

    def load(self, path: Path, inputs: Arrays, options: Options) -> str:
        run, version = self.engine.load(path, inputs, self.threads, options)
        self.models[path] = run, options.callers
        self.callers = ThreadPoolExecutor(options.callers)
        run(inputs)
        return version

    def unload(self) -> None:
        self.models.clear()

    def turn(self, path: Path, calls: list[Arrays], seconds: float) -> Any:
        run, callers = self.models[path]
        each: Any = self.callers.map if callers > 1 else map
        times: list[float] = []
        end = time.perf_counter() + seconds
        while not times or time.perf_counter() < end:
            start = time.perf_counter()
            outputs = list(each(run, calls))
            times.append((time.perf_counter() - start) / len(calls))
        return times[1:] or times, outputs

    def first_answer(self, path: Path, inputs: Arrays, options: Options) -> Any:
        _touch_free_memory(4 * path.stat().st_size)
        Path("/proc/self/clear_refs").write_text("5")  # the peak starts again from here
        before, start = _memory("VmRSS"), time.perf_counter()
        run = self.engine.load(path, inputs, self.threads, options)[0]
        outputs = run(inputs)
        seconds = time.perf_counter() - start
        for _ in range(2):
            run(inputs)
        outputs = {name: array.copy() for name, array in outputs.items()}
        del run  # with nothing left that holds its model, Kiln finishes writing its cache
        return seconds, _memory("VmHWM") - before, outputs


class Worker:
    """It runs on the first `threads` cores. Models are known by their paths."""

    def __init__(self, engine: str, threads: int) -> None:
        if threads > len(os.sched_getaffinity(0)):
            raise SystemExit(f"this needs {threads} cores, and the process may use fewer")
        self.engine, self.version = engine, ""
        venv = ENGINES[engine].venv
        python = CACHE.parent / venv / "bin" / "python" if venv else Path(sys.executable)
        counts = dict.fromkeys(["OMP_NUM_THREADS", "TVM_NUM_THREADS"], str(threads))
        cores = ",".join(map(str, sorted(os.sched_getaffinity(0))[:threads]))
        self._pipe, theirs = Pipe()
        with theirs:
            arguments = [__file__, engine, str(threads), str(theirs.fileno())]
            self._process = subprocess.Popen(
                ["setpriv", "--pdeathsig=KILL", "taskset", "-c", cores, python, *arguments],
                env=os.environ | counts | ENGINES[engine].environment,
                pass_fds=[theirs.fileno()],
                stdout=subprocess.DEVNULL,
            )

    def load(self, path: Path, inputs: Arrays, options: Options = PLAIN) -> None:
        """Loads a model, and runs it once."""
        self.version = self._ask("load", path, inputs, options)

    def unload(self) -> None:
        self._ask("unload")

    def turn(
        self, path: Path, calls: list[Arrays], seconds: float
    ) -> tuple[list[float], list[Arrays]]:
        """Passes through the calls until `seconds` are over. Returns each pass's seconds per call,
        and the last pass's outputs. The first of several passes is a warm-up, and is left out."""
        times, outputs = self._ask("turn", path, calls, seconds)
        return times, outputs

    def first_answer(
        self, path: Path, inputs: Arrays, options: Options
    ) -> tuple[float, int, Arrays]:
        """The seconds from a file to its first outputs, the peak growth of resident memory in
        bytes over that and two more runs, and those outputs."""
        seconds, growth, outputs = self._ask("first_answer", path, inputs, options)
        return seconds, growth, outputs

    def close(self) -> None:
        self._process.kill()
        self._process.wait()

    def _ask(self, *request: Any) -> Any:
        self._process.send_signal(signal.SIGCONT)
        try:
            self._pipe.send(request)
            fault, result = self._pipe.recv()
        except (EOFError, ConnectionError):
            raise Refused(f"the process of {self.engine} has ended") from None
        self._process.send_signal(signal.SIGSTOP)  # idle pools spin, which would slow the next
        if fault:
            raise Refused(f"{self.engine} failed: {fault}")
        return result


def _serve(host: _Host, pipe: Connection) -> None:
    while True:
        method, *arguments = pipe.recv()
        try:
            pipe.send((None, getattr(host, method)(*arguments)))
        except Exception as fault:
            pipe.send((f"{type(fault).__name__}: {fault}", None))


if __name__ == "__main__":
    _serve(_Host(sys.argv[1], int(sys.argv[2])), Connection(int(sys.argv[3])))
