"""The latency benchmark's table, method and chart."""

from dataclasses import dataclass
from pathlib import Path

import page
from engines import ENGINES, KILN, REFERENCE
from zoo.agreement import TOLERANCE

COLOURS = ["#d9531e", "#4d6a8a", "#a9b8c6", "#6b8f71", "#c9b458"]


@dataclass(frozen=True)
class Row:
    """The dicts are by engine."""

    title: str
    threads: int
    milliseconds: dict[str, float]
    errors: dict[str, float]
    versions: dict[str, str]

    def speed(self, engine: str) -> float:
        """The fastest peer's time over this engine's."""
        best_peer = min(time for name, time in self.milliseconds.items() if name != KILN)
        return best_peer / self.milliseconds[engine]


def table_head(engines: list[str]) -> str:
    titles = ["Model", "Threads", *(f"{e}, ms" for e in engines), "Kiln's speed", "Kiln's error"]
    return f"| {' | '.join(titles)} |\n|---|{'--:|' * (len(titles) - 1)}"


def table_row(row: Row) -> str:
    times = [f"{time:.{2 if time < 10 else 1}f}" for time in row.milliseconds.values()]
    speed = f"{row.speed(KILN):.2f}x" + (" (slower)" if row.speed(KILN) < 1 else "")
    cells = [row.title, str(row.threads), *times, speed, f"{row.errors[KILN]:.0e}"]
    return f"| {' | '.join(cells)} |"


def method(rows: list[Row], rounds: int, seconds: float) -> str:
    versions = ", ".join(f"{engine} {version}" for engine, version in rows[0].versions.items())
    points = [
        f"**Machine and versions.** {page.cpu_name()}; {versions}.",
        "**Work.** Float32, with the same ONNX file and the same inputs for every engine: one real "
        "photo or text, or 128 random clicks for DeepFM. Photos are 224x224 unless stated, and "
        "texts have no padding. DenseNet-121, "
        "MobileNetV2, the super-resolution net and DeepFM have seeded random weights; the others "
        "are trained.",
        "**Settings.** Every engine is called through its Python binding. The peers are told the "
        "input's shape when they load; Kiln is not. ONNX Runtime has all graph optimizations on. "
        "OpenVINO has the latency hint, and is pinned to float32.",
        "**Timing.** Each engine has its own process, on the same cores, and is frozen while "
        f"another runs. They take turns in rotating order for {rounds} rounds. A turn is a warm-up "
        f"run and then at least {seconds} s of timed runs. A figure is the median of those runs.",
        "**Checking.** The last outputs of every turn must be within a relative L2 error of "
        f"{TOLERANCE:.0e} of those of {REFERENCE}. The table gives Kiln's worst.",
    ]
    return page.bullets(*points)


def draw_chart(path: Path, rows: list[Row]) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    counts = sorted({row.threads for row in rows})
    figure = Figure(figsize=(9, 1.2 + 0.55 * len(rows) / len(counts)), layout="constrained")
    panels = figure.subplots(1, len(counts), sharex=True, sharey=True, squeeze=False)[0]
    height = 0.8 / len(ENGINES)
    for axes, threads in zip(panels, counts, strict=True):
        shown = [row for row in rows if row.threads == threads]
        for index, engine in enumerate(ENGINES):
            places = [place - 0.4 + (index + 0.5) * height for place in range(len(shown))]
            speeds = [row.speed(engine) for row in shown]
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
    figure.legend(loc="outside upper center", ncols=len(ENGINES), frameon=False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "kiln"}):
        figure.savefig(path, metadata={"Date": None})


def write(rows: list[Row], rounds: int, seconds: float) -> None:
    chart = page.PAGE.with_suffix(".svg")
    draw_chart(chart, rows)
    page.replace_part(
        "bench-models",
        f"![Speed of each engine relative to the fastest peer]({chart.name})",
        "Kiln's speed is the fastest peer's time over Kiln's.",
        "\n".join([table_head(list(ENGINES)), *map(table_row, rows)]),
        method(rows, rounds, seconds),
    )
