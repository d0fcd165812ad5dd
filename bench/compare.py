"""Times Kiln beside its peers on the models that have targets. Without arguments, it rewrites that
part of docs/performance.md."""

import argparse
import sys
from dataclasses import dataclass

import numpy as np

import page
import report
import zoo
from engines import KILN, OPENVINO, ORT, PYTORCH, TVM
from turns import Case, Turns
from zoo import recommenders
from zoo.agreement import TOLERANCE, relative_error


@dataclass(frozen=True)
class Model:
    title: str
    targets: tuple[float, float]  # for one thread, and for more
    without_add_pipes: float | None = None  # the target where paired products cannot pay


# By the zoo's name, with "-16" for its batch.
MODELS = {
    "resnet50": Model("ResNet-50", (1.4, 1.4)),
    "resnet50-16": Model("ResNet-50, batch 16", (1.4, 1.4)),
    "densenet121": Model("DenseNet-121", (1.4, 1.4)),
    "densenet121-16": Model("DenseNet-121, batch 16", (1.4, 1.4)),
    "mobilenet_v2": Model("MobileNetV2", (1.15, 1.15), 1.0),
    "super_resolution": Model("Super-resolution, 360x640", (2.2, 2.2)),
    "minilm": Model("MiniLM-L6, 128 tokens", (1.25, 1.25), 1.05),
    "bert_base": Model("BERT-base, 128 tokens", (1.25, 1.25), 1.05),
    "distilbert-16": Model("DistilBERT, 16 padded sentences", (2, 2)),
    "deepfm": Model("DeepFM, batch 128", (1.3, 1.7)),
}
MEAN = Model("Geometric mean", (1.5, 1.5), 1.35)
PEERS = {"ort": ORT, "openvino": OPENVINO, "pytorch": PYTORCH, "tvm": TVM}
SMALL_ENOUGH_FOR_TVM = {"deepfm", "mobilenet_v2"}


def target(model: Model, threads: int) -> float:
    if model.without_add_pipes and not page.is_amd():
        return model.without_add_pipes
    return model.targets[threads > 1]


def case_of(key: str, engines: list[str]) -> Case:
    name, _, batch = key.partition("-")
    if name == "deepfm":
        path, inputs = recommenders.deepfm_as_onnx()
    else:
        path = zoo.model_file(name, "published" if name == "minilm" else "torchscript")
        inputs = zoo.batch(name) if batch else zoo.samples(name)[0]
    unfit = {PYTORCH: name == "deepfm", TVM: name not in SMALL_ENOUGH_FOR_TVM}
    peers = {each: path for each in engines if not unfit.get(each)}
    if PYTORCH in peers:
        peers[PYTORCH] = zoo.model_file("minilm_source" if name == "minilm" else name, "pt2")
    return Case(MODELS[key].title, {"ONNX": path}, peers, inputs)


def require_dependence(turns: Turns, case: Case, threads: int) -> None:
    """Agreement proves nothing if the outputs hardly depend on the inputs."""
    worker, path = turns.worker(KILN, threads), case.files["ONNX"]
    mirrored = {name: np.ascontiguousarray(x[..., ::-1]) for name, x in case.inputs.items()}
    worker.load(path, case.inputs)
    usual, other = worker.turn(path, [case.inputs, mirrored], 0)[1]
    worker.unload()
    for name in usual:
        if relative_error(other[name], usual[name]) < 10 * TOLERANCE:
            raise SystemExit(f"{case.title}: output {name!r} hardly depends on the input")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=", ".join(MODELS))
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=list(PEERS))
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=6)
    arguments = parser.parse_args()
    if unknown := set(arguments.models) - MODELS.keys():
        parser.error(f"no model is named {', '.join(unknown)}; choose from {', '.join(MODELS)}")

    table = report.Table([PEERS[peer] for peer in arguments.peers])
    with Turns(arguments.rounds, seconds=0.25) as turns:
        for key in arguments.models or MODELS:
            case = case_of(key, table.peers)
            if not case.peers:
                parser.error(f"none of those peers runs {key}")
            require_dependence(turns, case, max(arguments.threads))
            for threads in arguments.threads:
                table.add(turns.measure(case, threads), target(MODELS[key], threads))
    if not arguments.models:
        for threads in arguments.threads:
            table.add_mean(MEAN.title, threads, target(MEAN, threads))
    if len(sys.argv) == 1:
        report.write(table, turns)


if __name__ == "__main__":
    main()
