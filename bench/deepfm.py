"""Times deepctr's DeepFM at batch 128, as a SavedModel and as an ONNX file without the hashing."""

import argparse
import contextlib

from compare import take_turns
from engines import ENGINES, KILN
from worker import Worker
from zoo import Arrays, recommenders


def start_workers(stack: contextlib.ExitStack, threads: int) -> dict[str, tuple[Worker, Arrays]]:
    """Each engine on each file that it reads, with the inputs of that file."""
    saved = recommenders.saved_model("deepfm"), recommenders.calls("deepfm")[0].inputs
    cases = {f"{each}, SavedModel": (each, *saved) for each in (KILN, "TensorFlow")}
    cases |= {f"{each}, ONNX": (each, *recommenders.deepfm_as_onnx()) for each in ENGINES}
    return {
        name: (stack.enter_context(contextlib.closing(Worker(*case, threads))), case[2])
        for name, case in cases.items()
    }


def measure(threads: int, rounds: int) -> dict[str, float]:
    """The median milliseconds of each engine's bare call, checked against TensorFlow's answer."""
    expected = recommenders.calls("deepfm")[0].outputs
    with contextlib.ExitStack() as stack:
        return take_turns(start_workers(stack, threads), expected, rounds)[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=6)
    arguments = parser.parse_args()
    print("| Engine and file | Threads | ms |\n|---|--:|--:|")
    for threads in arguments.threads:
        for name, milliseconds in measure(threads, arguments.rounds).items():
            print(f"| {name} | {threads} | {milliseconds:.3f} |", flush=True)


if __name__ == "__main__":
    main()
