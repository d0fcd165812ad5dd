"""What the oneDNN plugin adds to the times that oneDNN's own log reports.

Runs with the log alternate with profiled ones, and each call counts with its median.
"""

import argparse
import ctypes
import os
import re
import tempfile

import numpy as np

import kiln
import zoo

MODELS = {"resnet50": "dynamo", "mobilenet_v2": "torchscript", "minilm": "published"}
ROUNDS = 25
CALL = re.compile(rb",exec,cpu,.*,([\d.e-]+)$", re.MULTILINE)


def logged_ms(model: kiln.Model, inputs: dict[str, np.ndarray]) -> list[float]:
    onednn = ctypes.CDLL("libdnnl-kiln.so")  # the plugin has loaded it
    terminal = os.dup(1)
    with tempfile.TemporaryFile() as log:
        os.dup2(log.fileno(), 1)
        onednn.dnnl_set_verbose(1)
        model.run(inputs)
        onednn.dnnl_set_verbose(0)
        os.dup2(terminal, 1)
        os.close(terminal)
        log.seek(0)
        return [float(time) for time in CALL.findall(log.read())]


def profiled_ms(model: kiln.Model, inputs: dict[str, np.ndarray]) -> list[float]:
    layers = model.profile(inputs)[1]
    return [layer.duration_ns / 1e6 for layer in layers if layer.provider == "onednn"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=0)
    context = kiln.Context(parser.parse_args().threads)
    for name, origin in MODELS.items():
        model = kiln.Model(zoo.model_file(name, origin), context, engine="onednn")
        inputs = zoo.samples(name)[0]
        model.run(inputs)
        rounds = [(logged_ms(model, inputs), profiled_ms(model, inputs)) for _ in range(ROUNDS)]
        theirs, ours = (np.median(times, axis=0) for times in zip(*rounds, strict=True))
        print(
            f"{name} on {context.threads} threads: {len(theirs)} calls take {theirs.sum():.3f} ms"
            f" in oneDNN's log and {ours.sum():.3f} ms as layers"
            f" ({ours.sum() / theirs.sum() - 1:+.1%})",
            flush=True,
        )


if __name__ == "__main__":
    main()
