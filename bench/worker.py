"""An engine in a process of its own, which is frozen except during its turns."""

import multiprocessing
import os
import signal
import time
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from engines import ENGINES, OTHER_ENGINES
from zoo import Arrays

LEAST_RUNS = 3


def _serve(pipe: Connection, engine: str, path: Path, inputs: Arrays, threads: int) -> None:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads])
    run, version = (ENGINES | OTHER_ENGINES)[engine](path, inputs, threads)
    pipe.send(version)
    while True:
        inputs, seconds = pipe.recv()
        outputs = run(inputs)  # refills the caches, and wakes the engine's threads
        times: list[float] = []
        end = time.perf_counter() + seconds
        while seconds and (len(times) < LEAST_RUNS or time.perf_counter() < end):
            start = time.perf_counter()
            outputs = run(inputs)
            times.append(time.perf_counter() - start)
        pipe.send((times, outputs))


class Worker:
    def __init__(self, engine: str, path: Path, inputs: Arrays, threads: int) -> None:
        spawn = multiprocessing.get_context("spawn")
        self.engine = engine
        self._pipe, theirs = spawn.Pipe()
        self._process = spawn.Process(target=_serve, args=(theirs, engine, path, inputs, threads))
        self._process.start()
        theirs.close()
        self.version: str = self._receive_and_freeze()

    def turn(self, inputs: Arrays, seconds: float) -> tuple[list[float], Arrays]:
        """Warms up, times runs for `seconds`, and returns their times and the last outputs."""
        self._signal(signal.SIGCONT)
        self._pipe.send((inputs, seconds))
        times, outputs = self._receive_and_freeze()
        return times, outputs

    def close(self) -> None:
        self._process.kill()
        self._process.join()

    def _receive_and_freeze(self) -> Any:
        try:
            reply = self._pipe.recv()
        except EOFError:
            raise RuntimeError(f"the process of {self.engine} failed") from None
        self._signal(signal.SIGSTOP)  # idle thread pools spin, which would slow the next engine
        return reply

    def _signal(self, number: int) -> None:
        assert self._process.pid
        os.kill(self._process.pid, number)
