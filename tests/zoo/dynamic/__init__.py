"""ONNX models whose branches, loops or sizes depend on data. exports.py lists them."""

from pathlib import Path

from .. import CACHE, cached

DETECTORS = ("faster_rcnn", "mask_rcnn", "retinanet", "ssdlite")


def model_file(name: str) -> Path:
    def write(path: Path) -> None:
        from .exports import WRITERS  # slow: imports the frameworks

        WRITERS[name](path)

    return cached(CACHE / name / "torchscript.onnx", write)
