"""Checks that each folder of src/ includes only what docs/architecture.md allows it to."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ENGINE = ["graph", "kernels", "ops", "passes", "runtime"]
LOADERS = ["steps", "import", "cache"]
PROGRAM = ["serve", "net", "protocol", "tools", "cli"]
LAYERS = ["kiln", "base", *ENGINE, "formats", *LOADERS, *PROGRAM]

INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)/')


def objection(layer: str, included: str) -> str | None:
    if included == "..":
        return "name a header by its path from src/"
    if included not in LAYERS:
        return None
    if LAYERS.index(included) > LAYERS.index(layer):
        return f"{layer}/ may not include {included}/, a later layer"
    if layer in PROGRAM and included in ENGINE + LOADERS:
        return f"{layer}/ reaches the engine only through kiln.h and base/"
    return None


def faults(source: Path) -> Iterator[str]:
    for path in sorted(source.rglob("*")):
        if path.suffix not in {".c", ".cc", ".h"}:
            continue
        layer = path.relative_to(source).parts[0]
        if layer not in LAYERS:
            yield f"{path}: {layer} is not one of the layers in {Path(__file__).name}"
            continue
        for number, line in enumerate(path.read_text("utf-8").splitlines(), 1):
            if (match := INCLUDE.match(line)) and (why := objection(layer, match[1].split("/")[0])):
                yield f"{path}:{number}: {why}"


if __name__ == "__main__":
    sys.exit("\n".join(faults(Path(sys.argv[1] if len(sys.argv) > 1 else "src"))) or None)
