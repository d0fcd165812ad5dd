"""Times Kiln beside its peers on many more models, formats and shapes. Without arguments, it
rewrites that part of docs/performance.md."""

import argparse
import statistics

import page
from turns import Result, Turns
from wide_cases import FAMILIES, ROUNDS

TARGET_MEAN = 1.3


def speeds_of(results: list[Result]) -> dict[str, float]:
    return {f"{r.title}, {file}": r.speed(file) for r in results for file in r.kiln}


def mean_of(results: list[Result]) -> float:
    """A case counts once, in however many formats it comes."""
    mean = statistics.geometric_mean
    return mean(mean(map(result.speed, result.kiln)) for result in results)


def summary(families: dict[str, list[Result]]) -> str:
    table = page.Table(["Family", "Worst"], ["Its speed", "Mean speed", "Cases", "Files"])
    everything = [result for results in families.values() for result in results]
    for family, results in (families | {"**All**": everything}).items():
        speeds = speeds_of(results)
        worst = min(speeds, key=speeds.__getitem__)
        mean = page.speed(mean_of(results))
        table.row(family, worst, page.speed(speeds[worst]), mean, len(results), len(speeds))
    return str(table)


def losses(families: dict[str, list[Result]]) -> str:
    points = [
        f"{result.title}, behind {result.fastest_peer}: {', '.join(slower)}."
        for results in families.values()
        for result in results
        if (slower := [f"{f} {result.speed(f):.2f}x" for f in result.kiln if result.speed(f) < 1])
    ]
    return f"Every loss:\n\n{page.bullets(*points)}" if points else "Kiln lost no case."


def method(turns: Turns) -> str:
    return page.bullets(
        f"**Machine and versions.** {page.cpu_name()}; {turns.versions()}.",
        "**Work.** `bench/wide_cases.py` lists it, and the run prints every file's time. Models "
        "run on one thread, and the last three families on two. Most networks are the tests' own: "
        "cut down, with seeded random weights. Means are geometric, and a case counts once however "
        f"many formats it has. The targets are 1x for each file and {TARGET_MEAN}x for the mean.",
        "**Peers.** Kiln's time on each format of a network is set against the fastest peer's on "
        "that network. ONNX Runtime and OpenVINO run the ONNX file, but only the first runs trees, "
        "tables and the loop. TensorFlow runs SavedModels, with oneDNN and with zentf, and "
        "OpenVINO their frozen graphs. The reference is ONNX Runtime, or else TensorFlow with "
        "oneDNN. Peers are told the shapes, "
        "unless those change. For requests at once, ONNX Runtime runs each on its caller's thread, "
        "OpenVINO has the throughput hint, and the figure is the time per request.",
        f"**Timing and checking.** {turns.method()} Where shapes change, a turn is one pass "
        "through shapes that no engine has seen, so planning counts.",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="only cases whose name or family holds one")
    words = parser.parse_args().words
    families: dict[str, list[Result]] = {}
    table = page.Table(["Case", "Fastest peer"], ["Its ms", "Kiln, ms", "Kiln's speed"])
    with Turns(ROUNDS, seconds=0.02) as turns:
        for family, (threads, case_of, names) in FAMILIES.items():
            for name in names.split():
                if words and not any(word in f"{family} {name}" for word in words):
                    continue
                result = turns.measure(case_of(name), threads)
                families.setdefault(family, []).append(result)
                peer = result.fastest_peer
                for file, milliseconds in result.kiln.items():
                    times = map(page.number, (result.peers[peer], milliseconds))
                    table.row(
                        f"{result.title}, {file}", peer, *times, page.speed(result.speed(file))
                    )
    if not families:
        parser.error("no case matches")
    print()
    parts = summary(families), losses(families)
    print(f"\n{parts[1]}")
    if not words:
        page.replace_part("bench-wide", *parts, method(turns))


if __name__ == "__main__":
    main()
