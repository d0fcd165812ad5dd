"""Times one piece of work on several engines, which take turns, and checks what they answer."""

import contextlib
import statistics
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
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


@dataclass
class Result:
    """Milliseconds per call."""

    title: str
    threads: int
    kiln: dict[str, float] = field(default_factory=dict)  # by format
    peers: dict[str, float] = field(default_factory=dict)  # those that ran, and were right
    dropped: set[str] = field(default_factory=set)  # peers that had only the first round
    error: float = 0  # Kiln's worst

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


@dataclass
class _Entrant:
    worker: Worker
    path: Path
    times: list[float] = field(default_factory=list)


class Turns(contextlib.ExitStack):
    """Keeps a process for each engine and thread count until it is closed."""

    def __init__(self, rounds: int, seconds: float) -> None:
        super().__init__()
        self.rounds, self.seconds = rounds, seconds
        self.workers: dict[tuple[str, int], Worker] = {}

    def worker(self, engine: str, threads: int) -> Worker:
        if (engine, threads) not in self.workers:
            self.workers[engine, threads] = Worker(engine, threads)
            self.callback(self.workers[engine, threads].close)
        return self.workers[engine, threads]

    def measure(self, case: Case, threads: int) -> Result:
        """A peer that fails is left out, unless it is the first. If Kiln fails, so does this."""
        result, reference = Result(case.title, threads), next(iter(case.peers))
        everyone = {
            name: _Entrant(self.worker(name, threads), path) for name, path in case.peers.items()
        }
        everyone |= {
            name: _Entrant(self.worker(KILN, threads), path) for name, path in case.files.items()
        }
        order, expected = list(everyone), []
        for number in range(self.rounds):
            calls = case.calls(number) if case.calls else [case.inputs]
            # Another pass would repeat the shapes.
            seconds = 0 if case.options.free_shapes else self.seconds
            for name in order.copy():
                entrant = everyone[name]
                try:
                    if number == 0:
                        entrant.worker.load(entrant.path, case.inputs, case.options)
                    times, outputs = entrant.worker.turn(entrant.path, calls, seconds)
                    if name == reference and (case.calls or number == 0):
                        expected = outputs
                    error = max(map(check, outputs, expected))
                except (Refused, AssertionError) as fault:
                    if name == reference or name in case.files:
                        raise SystemExit(f"{case.title}, {name}: {fault}") from None
                    print(f"{case.title}: no {name}: {str(fault).strip()[:200]!r}", file=sys.stderr)
                    entrant.times = []
                    order.remove(name)
                    continue
                entrant.times += times
                result.error = max(result.error, error if name in case.files else 0)
            if case.calls:
                continue  # the reference stays first, since each round has answers of its own
            if number == 0:
                best = {name: min(everyone[name].times) for name in order if name in case.peers}
                result.dropped = {n for n in best if best[n] > FAR_SLOWER * min(best.values())}
                order = [name for name in order if name not in result.dropped]
            order.append(order.pop(0))
        for name, entrant in everyone.items():
            entrant.worker.unload()
            if entrant.times:
                medians = result.kiln if name in case.files else result.peers
                medians[name] = 1e3 * statistics.median(entrant.times)
        return result

    def versions(self) -> str:
        found = {worker.engine: worker.version for worker in self.workers.values()}
        return ", ".join(f"{engine} {version}" for engine, version in found.items() if version)

    def method(self) -> str:
        return (
            f"The engines take turns for {self.rounds} rounds. A turn lasts at "
            f"least {self.seconds} s and one run, and its first run counts only if it is the only "
            f"one. A figure is the median. A peer that takes over {FAR_SLOWER} times as long as "
            "the fastest peer in the first round sits out the rest. Every turn's last outputs must "
            f"be within a relative L2 error of {TOLERANCE:.0e} of the reference's."
        )
