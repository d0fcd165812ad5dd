"""The zoo's ONNX files and SavedModels, and more of torchvision, converted by OpenVINO.

They are kept in $XDG_CACHE_HOME/kiln-dev/models/openvino/. For the catalog's own networks, straight
from PyTorch, ask `model_file` for the origin "openvino".
"""

from collections.abc import Callable
from pathlib import Path

from . import CACHE, cached, from_tensorflow, model_file


def _saved(name: str, write: Callable[[Path], None]) -> Path:
    def fill(folder: Path) -> None:
        folder.mkdir()
        write(folder / "model.xml")

    return cached(CACHE / "openvino" / name, fill) / "model.xml"


def _converted(name: str, source: Callable[[], Path], compress: bool = True) -> Path:
    def write(path: Path) -> None:
        import openvino

        openvino.save_model(openvino.convert_model(source()), path, compress_to_fp16=compress)

    return _saved(name if compress else f"{name}-f32", write)


def of_onnx(name: str, compress: bool = True) -> Path:
    """Unless it is compressed to float16, it has the ONNX file's weights."""
    return _converted(f"onnx-{name}", lambda: model_file(name), compress)


def of_tensorflow(name: str) -> Path:
    return _converted(f"tensorflow-{name}", lambda: from_tensorflow.model_file(name))


def of_torchvision(name: str) -> Path:
    """Its input is `pixel_values`, of any batch of 128x128 pictures."""

    def write(path: Path) -> None:
        from .catalog import from_torchvision

        from_torchvision(name).write("openvino", path)

    return _saved(f"torchvision-{name}", write)
