"""Times Kiln on the same network in each format, and writes that part of docs/performance.md."""

import statistics
import subprocess
import sys
import time
from pathlib import Path

import kiln
import page
import zoo
from zoo import from_tensorflow
from zoo.agreement import TOLERANCE, check_outputs

ROUNDS, RUNS = 12, 3
FROM_PYTORCH = {
    "ONNX": "torchscript",
    "OpenVINO IR": "openvino-f32",
    "TorchScript": "traced",
    "`.pt2`": "pt2",
}


def onnx_twin(name: str) -> Path:
    """What tf2onnx makes of the SavedModel."""

    def convert(path: Path) -> None:
        command = [sys.executable, "-m", "tf2onnx.convert", "--opset=18", f"--output={path}"]
        source = from_tensorflow.model_file(name)
        subprocess.run([*command, f"--saved-model={source}"], check=True, capture_output=True)

    return zoo.cached(zoo.CACHE / "tensorflow" / f"{name}.onnx", convert)


def from_pytorch(name: str) -> tuple[dict[str, Path], zoo.Arrays]:
    files = {title: zoo.model_file(name, origin) for title, origin in FROM_PYTORCH.items()}
    return files, zoo.samples(name)[0]


def from_keras(name: str) -> tuple[dict[str, Path], zoo.Arrays]:
    files = {
        "ONNX": onnx_twin(name),
        "SavedModel": from_tensorflow.model_file(name),
        "Frozen graph": from_tensorflow.model_file(name, "frozen"),
    }
    return files, from_tensorflow.samples(name)[0][0]


def measure(files: dict[str, Path], inputs: zoo.Arrays) -> dict[str, float]:
    """The median milliseconds of each file, whose outputs must be those of the first."""
    context = kiln.Context(1)
    models = {title: kiln.Model(path, context) for title, path in files.items()}
    expected = models["ONNX"].run(inputs)
    times: dict[str, list[float]] = {title: [] for title in files}
    by_position = {f"input__{i}": array for i, array in enumerate(inputs.values())}
    for _ in range(ROUNDS):
        for title, model in models.items():
            is_pytorch = model.format in ("torchscript", "pt2")
            given = by_position if is_pytorch else inputs
            outputs = model.run(given)
            if is_pytorch:
                outputs = dict(zip(expected, outputs.values(), strict=True))
            check_outputs(outputs, expected)
            for _ in range(RUNS):
                start = time.perf_counter()
                model.run(given)
                times[title].append(time.perf_counter() - start)
    return {title: 1e3 * statistics.median(seconds) for title, seconds in times.items()}


def main() -> None:
    networks = {
        "ResNet-50, PyTorch": from_pytorch("resnet50"),
        "DistilBERT, PyTorch": from_pytorch("distilbert"),
        "ResNet-50, Keras": from_keras("resnet50"),
        "A small BERT, Keras": from_keras("bert"),
    }
    rows = ["| Network | Format | ms | Of its ONNX time |", "|---|---|--:|--:|"]
    for network, (files, inputs) in networks.items():
        times = measure(files, inputs)
        for title, ms in times.items():
            rows.append(f"| {network} | {title} | {ms:.3g} | {ms / times['ONNX']:.0%} |")
            print(rows[-1], flush=True)
    method = page.bullets(
        f"**Method.** {page.cpu_name()}, one thread, batch 1. The files take turns for {ROUNDS} "
        f"rounds of a warm-up and {RUNS} timed runs; a figure is the median. Each turn's outputs "
        f"must be within {TOLERANCE:.0e} of the ONNX file's, so the IR has float32 weights. "
        "Keras's networks became ONNX through tf2onnx; they differ from PyTorch's."
    )
    page.replace_part("bench-formats", "\n".join(rows), method)


if __name__ == "__main__":
    main()
