"""The zoo's ONNX files as ONNX Runtime's own tools optimize and quantize them."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from . import Arrays, cached, samples


def _variant(source: Path, variant: str) -> Path:
    return source.with_name(f"{source.stem}.{variant}.onnx")


def fused(source: Path, model_type: str) -> Path:
    """By onnxruntime.transformers.optimizer."""

    def write(path: Path) -> None:
        from onnxruntime.transformers import optimizer

        optimizer.optimize_model(str(source), model_type).save_model_to_file(str(path))

    return cached(_variant(source, "fused"), write)


def saved_by_session(source: Path, level: str = "EXTENDED") -> Path:
    def write(path: Path) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        levels = onnxruntime.GraphOptimizationLevel
        options.graph_optimization_level = getattr(levels, f"ORT_ENABLE_{level}")
        options.optimized_model_filepath = str(path)
        onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])

    return cached(_variant(source, level.lower()), write)


class _Calibration:
    def __init__(self, inputs: list[Arrays]) -> None:
        self.inputs: Iterator[Arrays] = iter(inputs)

    def get_next(self) -> Arrays | None:
        return next(self.inputs, None)


def quantize(source: Path, path: Path, form: str, inputs: list[Arrays], **options: Any) -> None:
    """`form` is "QDQ", "QOperator", "dynamic" or "4bit". The first two calibrate on `inputs`."""
    from onnxruntime import quantization

    if form == "dynamic":
        floats = {"DefaultTensorType": 1}
        quantization.quantize_dynamic(source, path, extra_options=floats, **options)
    elif form == "4bit":
        from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

        quantizer = MatMulNBitsQuantizer(str(source), **options)
        quantizer.process()
        quantizer.model.save_model_to_file(str(path))
    else:
        chosen = quantization.QuantFormat[form]
        quantization.quantize_static(source, path, _Calibration(inputs), chosen, **options)


def quantized(name: str, source: Path, form: str, **options: Any) -> Path:
    """`source` is a file of the zoo's model `name`."""
    return cached(
        _variant(source, form),
        lambda path: quantize(source, path, form, samples(name)[:1], **options),
    )
