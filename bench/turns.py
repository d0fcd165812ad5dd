"""Times one piece of work on several engines, which take turns, and checks what they answer."""

import contextlib
import statistics
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from engines import KILN, PLAIN, Options
from worker import Refused, Worker
from zoo import Arrays
from zoo.agreement import TOLERANCE, check_outputs

FAR_SLOWER = 1.5


@dataclass(frozen=True)
class Case:
    """All its files hold the same network and weights."""

    title: str
    files: dict[str, Path]  # Kiln's, by format
    peers: dict[str, Path]  # by engine; the first gives the right answers
    inputs: Arrays
    options: Options = PLAIN
    calls: Callable[[int], list[Arrays]] | None = None  # those of a round, if not just `inputs`


@dataclass(frozen=True)
class Result:
    title: str
    threads: int
    kiln: dict[str, float]  # milliseconds per call, by format
    peers: dict[str, float]  # the same, by engine
    dropped: set[str]  # the peers that had only the trial
    error: float  # Kiln's worst

    @property
    def fastest_peer(self) -> str:
        return min(self.peers, key=self.peers.__getitem__)

    def speed(self, file: str = "ONNX") -> float:
        return self.peers[self.fastest_peer] / self.kiln[file]


def check(outputs: Arrays, expected: Arrays) -> float:
    """Some formats and engines keep only the order of outputs, not their names."""
    if outputs.keys() != expected.keys():
        outputs = dict(zip(expected, outputs.values(), strict=True))
    return check_outputs(outputs, expected)


class _Entrant:
    """An engine with one of a case's files loaded."""

    def __init__(self, name: str, worker: Worker, path: Path, case: Case) -> None:
        self.name, self.worker, self.path = name, worker, path
        self.times: list[float] = []
        self.error = 0.0
        worker.load(path, case.inputs, case.options)

    def turn(self, calls: list[Arrays], seconds: float, expected: list[Arrays]) -> list[Arrays]:
        """Returns the right answers: `expected`, or its own if there are none yet."""
        times, outputs = self.worker.turn(self.path, calls, seconds)
        try:
            self.error = max([self.error, *map(check, outputs, expected)])
        except AssertionError as fault:
            raise Refused(f"{self.worker.engine} is wrong on {self.path}: {fault}") from None
        self.times += times
        return expected or outputs

    def milliseconds(self) -> float:
        return 1e3 * statistics.median(self.times)


class Turns(contextlib.ExitStack):
    """Keeps a process for each engine and thread count until it is closed."""

    def __init__(self, rounds: int, seconds: float) -> None:
        super().__init__()
        self.rounds, self.seconds = rounds, seconds
        self.workers: dict[tuple[str, int], Worker] = {}
        self.left_out: list[str] = []

    def worker(self, engine: str, threads: int) -> Worker:
        if (engine, threads) not in self.workers:
            self.workers[engine, threads] = Worker(engine, threads)
            self.callback(self.workers[engine, threads].close)
        return self.workers[engine, threads]

    def measure(self, case: Case, threads: int) -> Result:
        peers, expected = self._try_peers(case, threads)
        worker = self.worker(KILN, threads)
        kilns = [_Entrant(name, worker, path, case) for name, path in case.files.items()]
        if case.calls:
            dropped = []
            self._take_turns_on_calls(case, peers + kilns)
        else:
            limit = FAR_SLOWER * min(min(peer.times) for peer in peers)
            dropped = [peer for peer in peers if min(peer.times) > limit]
            order = kilns + [peer for peer in peers if peer not in dropped]
            for entrant in order:
                entrant.times = []
            for _ in range(self.rounds):
                for entrant in order:
                    entrant.turn([case.inputs], self.seconds, expected)
                order.append(order.pop(0))
        for entrant in kilns + peers:
            entrant.worker.unload()
        return Result(
            case.title,
            threads,
            {each.name: each.milliseconds() for each in kilns},
            {each.name: each.milliseconds() for each in peers},
            {each.name for each in dropped},
            max(each.error for each in kilns),
        )

    def _try_peers(self, case: Case, threads: int) -> tuple[list[_Entrant], list[Arrays]]:
        """Those that run the case and agree with the first, and its answer."""
        peers: list[_Entrant] = []
        expected: list[Arrays] = []
        for name, path in case.peers.items():
            try:
                peer = _Entrant(name, self.worker(name, threads), path, case)
                expected = peer.turn([case.inputs], self.seconds, expected)
                peers.append(peer)
            except Refused as fault:
                if not peers:
                    raise
                print(f"Left out: {str(fault)[:300]!r}", file=sys.stderr)
                self.left_out.append(f"{name} on {case.title}")
        return peers, expected

    def _take_turns_on_calls(self, case: Case, order: list[_Entrant]) -> None:
        """The reference stays first, since each round may have answers of its own."""
        assert case.calls
        seconds = 0 if case.options.free_shapes else self.seconds  # a second pass would repeat them
        for entrant in order:
            entrant.times = []
        for calls in map(case.calls, range(self.rounds)):
            expected: list[Arrays] = []
            for entrant in order:
                expected = entrant.turn(calls, seconds, expected)

    def versions(self) -> str:
        found = {worker.engine: worker.version for worker in self.workers.values()}
        return ", ".join(f"{engine} {version}" for engine, version in found.items() if version)

    def method(self) -> str:
        left_out = "; ".join(dict.fromkeys(self.left_out))
        return (
            f"In a trial turn, a peer that takes over {FAR_SLOWER} times as long as the fastest "
            f"peer drops out. The rest take turns with Kiln for {self.rounds} rounds. A turn lasts "
            f"at least {self.seconds} s and one run, and its first run counts only if it is the "
            "only one. A figure is the median. Every turn's last outputs must be within a relative "
            f"L2 error of {TOLERANCE:.0e} of the reference's."
        ) + (f" Left out for failing or disagreeing: {left_out}." if left_out else "")
