"""The table of the models that have targets, with its method and chart."""

import math
import statistics
from pathlib import Path

import page
from engines import KILN, ORT
from turns import Result, Turns

COLOURS = ["#d9531e", "#4d6a8a", "#a9b8c6", "#6b8f71", "#c9b458"]


class Table(page.Table):
    def __init__(self, peers: list[str]) -> None:
        self.peers = peers
        self.results: list[Result] = []
        times = [f"{engine}, ms" for engine in [KILN, *peers]]
        super().__init__(["Model"], ["Threads", *times, "Kiln's speed", "Target", "Kiln's error"])

    def add(self, result: Result, target: float) -> None:
        self.results.append(result)
        times = {peer: page.number(ms) for peer, ms in result.peers.items()}
        times |= {peer: f"({times[peer]})" for peer in result.dropped}
        self.row(
            result.title,
            result.threads,
            page.number(result.kiln["ONNX"]),
            *(times.get(peer, "") for peer in self.peers),
            page.speed(result.speed()),
            page.target(result.speed(), target),
            f"{result.error:.0e}",
        )

    def add_mean(self, title: str, threads: int, target: float) -> None:
        mean = statistics.geometric_mean(r.speed() for r in self.results if r.threads == threads)
        blanks = [""] * (1 + len(self.peers))
        self.row(f"**{title}**", threads, *blanks, page.speed(mean), page.target(mean, target), "")


def method(turns: Turns) -> str:
    return page.bullets(
        f"**Machine and versions.** {page.cpu_name()}; {turns.versions()}.",
        "**Work.** Float32, with the same weights and inputs for every engine: real photos of "
        "224x224 unless stated, real text, or 128 random clicks with their ids already hashed. "
        "Only DistilBERT's text has padding: about half of its tokens are real. DenseNet-121, "
        "MobileNetV2, the super-resolution net and DeepFM have seeded random weights; the others "
        "are trained.",
        "**Settings.** Every engine is called through its Python binding. The peers are told the "
        "input's shape when they load; Kiln is not. ONNX Runtime has all graph optimizations on. "
        "OpenVINO has the latency hint, and is pinned to float32. PyTorch's network is frozen and "
        "compiled by AOTInductor, with zentorch's pass. The others read the same ONNX file.",
        "**The other peers.** TVM's figures are not its best: without a search by MetaSchedule, "
        "which is too slow for this benchmark, it runs plain loops, so it gets only the two "
        "smallest models. DeepFM is not a PyTorch network. TensorFlow reads none of these files, "
        "so it runs among the [other models](#other-models), with and without zentf.",
        "**Timing and checking.** Each engine has its own process, on the same cores, and is "
        f"frozen while another runs. {turns.method()} The reference is {ORT}. A time in brackets "
        "is from the trial alone, and the error is Kiln's worst.",
    )


def draw_chart(path: Path, table: Table) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    rows, engines = table.results, [KILN, *table.peers]
    counts = sorted({row.threads for row in rows})
    figure = Figure(figsize=(9, 1.2 + 0.65 * len(rows) / len(counts)), layout="constrained")
    panels = figure.subplots(1, len(counts), sharex=True, sharey=True, squeeze=False)[0]
    height = 0.8 / len(engines)
    for axes, threads in zip(panels, counts, strict=True):
        shown = [row for row in rows if row.threads == threads]
        for index, engine in enumerate(engines):
            places = [place - 0.4 + (index + 0.5) * height for place in range(len(shown))]
            times = [(row.peers | {KILN: row.kiln["ONNX"]}).get(engine, math.inf) for row in shown]
            speeds = [min(row.peers.values()) / ms for row, ms in zip(shown, times, strict=True)]
            bars = axes.barh(places, speeds, height, color=COLOURS[index % len(COLOURS)])
            bars.set_label(engine if threads == counts[0] else "")
            if engine == KILN:
                axes.bar_label(bars, fmt="%.2fx", padding=3, fontsize=9)
        axes.set_yticks(range(len(shown)), [row.title for row in shown])
        axes.set_ylim(len(shown) - 0.5, -0.5)
        axes.set_title(f"{threads} thread{'s' * (threads > 1)}")
        axes.set_xlabel("Speed relative to the fastest peer")
        axes.axvline(1, color="#444", linewidth=0.8, linestyle=":")
        axes.spines[["top", "right"]].set_visible(False)
        axes.margins(x=0.15)
    figure.legend(loc="outside upper center", ncols=len(engines), frameon=False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "kiln"}):
        figure.savefig(path, metadata={"Date": None})


def write(table: Table, turns: Turns) -> None:
    chart = page.PAGE.with_suffix(".svg")
    draw_chart(chart, table)
    page.replace_part(
        "bench-models",
        f"![Speed of each engine relative to the fastest peer]({chart.name})",
        "Kiln's speed is the fastest peer's time over Kiln's.",
        str(table),
        method(turns),
    )
