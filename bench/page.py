"""The pages with figures, of which each benchmark replaces only its own marked parts."""

import math
import re
import textwrap
from pathlib import Path

PAGE = Path(__file__).resolve().parent.parent / "docs" / "performance.md"


def cpu_name() -> str:
    fields = dict(re.findall(r"^(.+?)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    if "model name" in fields:
        return f"{fields['model name']} (family {fields['cpu family']}, model {fields['model']})"
    return f"Arm implementer {fields['CPU implementer']}, part {fields['CPU part']}"


def is_amd() -> bool:
    return "AuthenticAMD" in Path("/proc/cpuinfo").read_text()


def number(value: float) -> str:
    """With at least three digits, and no exponent."""
    return f"{value:,.{max(0, 2 - math.floor(math.log10(value)))}f}"


def speed(ratio: float) -> str:
    return f"{ratio:.2f}x" + (" (**slower**)" if ratio < 1 else "")


def target(ratio: float, least: float) -> str:
    return f"{least:g}x" + (" (**missed**)" if ratio < least else "")


class Table:
    """A Markdown table that prints itself as it grows. Columns of words come before figures."""

    def __init__(self, words: list[str], figures: list[str]) -> None:
        self.lines: list[str] = []
        self.row(*words, *figures)
        self.row(*["---"] * len(words), *["--:"] * len(figures))

    def row(self, *cells: object) -> None:
        self.lines.append(f"| {' | '.join(map(str, cells))} |")
        print(self.lines[-1], flush=True)

    def __str__(self) -> str:
        return "\n".join(self.lines)


def bullets(*points: str) -> str:
    return "\n".join(textwrap.fill(f"- {point}", 100, subsequent_indent="  ") for point in points)


def replace_part(target: str, *paragraphs: str, page: Path = PAGE, part: str = "") -> None:
    """`target` is the make target that the part's mark names, and `part` one of several."""
    writes = f"writes {part}" if part else "writes"
    begin, end = f"<!-- `make {target}` {writes} from here -->", "<!-- to here -->"
    before, rest = page.read_text("utf-8").split(begin)
    after = rest.split(end, 1)[1]
    page.write_text(before + "\n\n".join([begin, *paragraphs, end]) + after, "utf-8")
    print(f"Wrote {page}.")
