"""Usage: python -m fuzz.corpus FOLDER PARSER

Writes the seeds of one parser into FOLDER, in the form that model.c reads.
"""

import importlib
import io
import sys
import tempfile
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path

# The module of seeds/ that writes each parser's models, among others.
MODULES = {
    "onnx": "onnx",
    "graphdef": "tensorflow",
    "savedmodel": "tensorflow",
    "openvino": "openvino",
    "torchscript": "pytorch",
    "pt2": "pytorch",
}
MAIN_SUFFIXES = (".onnx", ".xml", "saved_model.pb", "saved_model.pbtxt")


def bundle(files: Iterable[tuple[str, bytes]]) -> bytes:
    return b"".join(f"\n--kiln-file {name}\n".encode() + data for name, data in files)


def forms(model: Path) -> Iterator[bytes]:
    """An archive is fuzzed both as it is and by its members."""
    if model.is_dir():
        paths = sorted(path for path in model.rglob("*") if path.is_file())
        paths.sort(key=lambda path: not path.name.endswith(MAIN_SUFFIXES))
        yield bundle((str(path.relative_to(model)), path.read_bytes()) for path in paths)
        return
    data = model.read_bytes()
    yield data
    if data.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            names = [name for name in archive.namelist() if not name.endswith(".debug_pkl")]
            yield b"--kiln-zip" + bundle((name, archive.read(name)) for name in names)


def parser_of(model: Path, module: str) -> str:
    if module == "tensorflow":
        return "savedmodel" if model.is_dir() else "graphdef"
    if module == "pytorch":
        return "pt2" if model.suffix == ".pt2" else "torchscript"
    return module


def write(corpus: Path, parser: str) -> None:
    module = MODULES[parser]
    corpus.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        importlib.import_module(f"fuzz.seeds.{module}").write(Path(folder))
        for model in sorted(Path(folder).iterdir()):
            if parser_of(model, module) == parser:
                for index, data in enumerate(forms(model)):
                    (corpus / f"{model.name}-{index}").write_bytes(data)


if __name__ == "__main__":
    write(Path(sys.argv[1]), sys.argv[2])
