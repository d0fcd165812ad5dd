"""Times deepctr's DeepFM at batch 128, as a SavedModel and as an ONNX file without the hashing."""

import argparse
import statistics
from collections import defaultdict

import page
from engines import KILN, OPENVINO, ORT, TENSORFLOW
from turns import Turns, check
from zoo import recommenders


class BareCalls:
    """Each engine on each file that it reads, checked against what TensorFlow answers."""

    def __init__(self, turns: Turns, threads: int) -> None:
        saved = recommenders.saved_model("deepfm"), recommenders.calls("deepfm")[0].inputs
        twin = recommenders.deepfm_as_onnx()
        cases = {f"{each}, SavedModel": (each, *saved) for each in (KILN, TENSORFLOW)}
        cases |= {f"{each}, ONNX": (each, *twin) for each in (KILN, ORT, OPENVINO)}
        self._cases, self._turns, self._threads = cases, turns, threads
        self._times: dict[str, list[float]] = defaultdict(list)
        for engine, path, inputs in cases.values():
            turns.worker(engine, threads).load(path, inputs)
        (self.expected,) = turns.worker(TENSORFLOW, threads).turn(saved[0], [saved[1]], 0)[1]

    def take_turns(self) -> None:
        for name, (engine, path, inputs) in self._cases.items():
            worker = self._turns.worker(engine, self._threads)
            times, (outputs,) = worker.turn(path, [inputs], self._turns.seconds)
            check(outputs, self.expected)
            self._times[name].append(1e3 * statistics.median(times))

    def milliseconds(self) -> dict[str, float]:
        return {name: statistics.median(times) for name, times in self._times.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=6)
    arguments = parser.parse_args()
    table = page.Table(["Engine and file"], ["Threads", "ms"])
    for threads in arguments.threads:
        with Turns(arguments.rounds, seconds=0.4) as turns:
            bare = BareCalls(turns, threads)
            for _ in range(turns.rounds):
                bare.take_turns()
        for name, milliseconds in bare.milliseconds().items():
            table.row(name, threads, page.number(milliseconds))


if __name__ == "__main__":
    main()
