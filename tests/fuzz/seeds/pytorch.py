"""The small programs that the PyTorch importers are tested on, in each form."""

import importlib
import sys
from pathlib import Path

# Export is slow, so it gets the programs that differ most.
EXPORTED = {"shapes", "indexing", "writes", "convolutions", "storages", "higher_order", "recurrent"}


def write(folder: Path) -> None:
    sys.path.append(str(Path(__file__).parents[2] / "models"))
    for name, case in importlib.import_module("pytorch_cases").CASES.items():
        for form in case.forms:
            if form in ("traced", "scripted"):
                case.save(form, folder / f"{name}-{form}.pt")
            elif form == "exported" and name in EXPORTED:
                case.save(form, folder / f"{name}.pt2")
