"""The server benchmark's table and method."""

from dataclasses import dataclass

import page
from load import Turn
from zoo.agreement import TOLERANCE

TABLE_HEAD = """\
| Request | In flight | Server | Requests/s | p99, ms | CPU per request, µs | Kiln's speed |
|---|--:|---|--:|--:|--:|--:|"""


@dataclass(frozen=True)
class Row:
    title: str
    in_flight: int
    kiln: Turn
    peer_name: str
    peer: Turn


def _figure(value: float) -> str:
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"


def _cells(turn: Turn) -> str:
    figures = turn.per_second, 1e3 * turn.p99_seconds, 1e6 * turn.cpu_seconds
    return " | ".join(map(_figure, figures))


def table_rows(row: Row) -> str:
    speed = row.kiln.per_second / row.peer.per_second
    return (
        f"| {row.title} | {row.in_flight} | Kiln | {_cells(row.kiln)} | {speed:.2f}x |\n"
        f"| | | {row.peer_name} | {_cells(row.peer)} | |"
    )


def write(rows: list[Row], rounds: int, seconds: float) -> None:
    busiest = max(turn.sender_share for row in rows for turn in (row.kiln, row.peer))
    method = page.bullets(
        f"**Machine.** {page.cpu_name()}. The server is pinned to one core, and h2load, which "
        f"sends the load over loopback, to another. h2load used at most {busiest:.0%} of its core.",
        "**Work.** The rows without a model's name run an identity model, so they measure the "
        "server alone. Triton's Python client makes each request's body. HTTP has a connection for "
        "each request in flight, and gRPC one for every four.",
        "**Triton.** This is the program in the `nvidia-pytriton` wheel, which has no ONNX "
        "backend. It runs `bench/triton_identity.c`, a C backend that only copies the input. For "
        "each row, a trial picks its fastest of six settings: a plain config, dynamic batching or "
        "two instances, with 1 or 8 HTTP threads. Kiln runs an ONNX file with the plain config.",
        "**MobileNetV2.** Requests are not batched. The baseline is `kiln bench` on the server's "
        "core, with one request at a time; its CPU figure is its mean latency.",
        f"**Timing.** After a warm-up, the servers take turns of about {seconds:g} s in "
        f"alternating order for {rounds} rounds, and each is frozen while another runs. A figure "
        "is the median of the rounds. CPU time is user and system time, of all threads.",
        "**Checking.** Each turn starts with a reply that must equal the input, or for MobileNetV2 "
        f"be within {TOLERANCE:.0e} of ONNX Runtime's output. Every reply under load must have "
        "status 200, and their sizes must add up to that reply's size times their number.",
    )
    page.replace_part(
        "bench-server",
        "Kiln's speed is its requests per second over those of the line below it.",
        "\n".join([TABLE_HEAD, *map(table_rows, rows)]),
        method,
    )
