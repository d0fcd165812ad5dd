"""docs/performance.md, of which each benchmark replaces only its own marked part."""

import re
import textwrap
from pathlib import Path

PAGE = Path(__file__).resolve().parent.parent / "docs" / "performance.md"


def cpu_name() -> str:
    fields = dict(re.findall(r"^(.+?)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    if "model name" in fields:
        return f"{fields['model name']} (family {fields['cpu family']}, model {fields['model']})"
    return f"Arm implementer {fields['CPU implementer']}, part {fields['CPU part']}"


def bullets(*points: str) -> str:
    return "\n".join(textwrap.fill(f"- {point}", 100, subsequent_indent="  ") for point in points)


def replace_part(target: str, *paragraphs: str) -> None:
    """`target` is the make target that the part's mark names."""
    begin, end = f"<!-- `make {target}` writes from here -->", "<!-- to here -->"
    before, rest = PAGE.read_text("utf-8").split(begin)
    after = rest.split(end, 1)[1]
    PAGE.write_text(before + "\n\n".join([begin, *paragraphs, end]) + after, "utf-8")
    print(f"Wrote {PAGE}.")
