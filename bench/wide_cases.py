"""The work of the wide table: the models without a target of their own, and other shapes."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

import zoo
from engines import OPENVINO, ORT, TENSORFLOW, ZENTF, Options
from turns import Case
from zoo import Arrays, classical, dynamic, from_tensorflow, recommenders, to_openvino

ROUNDS = 3
# Also timed from the dynamo exporter, as a .pt2 file and as TorchScript.
IN_EVERY_FORMAT = "resnet50 distilbert roberta deberta_v2 modernbert clip_text dinov2 deit"
PYTORCH_FORMATS = {"ONNX by dynamo": "dynamo", ".pt2": "pt2", "TorchScript": "traced"}
VARYING = Options(free_shapes=True)


def of_onnx(
    title: str, path: Path, inputs: Arrays, peers: tuple[str, ...] = (ORT, OPENVINO)
) -> Case:
    return Case(title, {"ONNX": path}, dict.fromkeys(peers, path), inputs)


def of_zoo(name: str) -> Case:
    if name == "whisper_decoder":  # only this exporter takes it
        return of_onnx(name, zoo.model_file(name, "dynamo"), zoo.samples(name)[0])
    case = of_onnx(name, zoo.model_file(name), zoo.samples(name)[0])
    case.files["IR"] = to_openvino.of_onnx(name, compress=False)
    if name in IN_EVERY_FORMAT.split():
        case.files.update({title: zoo.model_file(name, o) for title, o in PYTORCH_FORMATS.items()})
    return case


def of_keras(name: str) -> Case:
    saved, frozen = (from_tensorflow.model_file(name, form) for form in from_tensorflow.FILES)
    peers = {TENSORFLOW: saved, ZENTF: saved, OPENVINO: frozen}
    files = {"SavedModel": saved, "frozen graph": frozen}
    return Case(f"TensorFlow's {name}", files, peers, from_tensorflow.samples(name)[0][0])


def of_recommender(name: str) -> Case:
    saved, inputs = recommenders.saved_model(name), recommenders.calls(name)[0].inputs
    return Case(name, {"SavedModel": saved}, {TENSORFLOW: saved, ZENTF: saved}, inputs)


def of_detector(name: str) -> Case:
    if name not in dynamic.DETECTORS:
        return of_zoo(name)
    image = np.random.default_rng(0).random((3, 120, 160), np.float32)
    return of_onnx(name, dynamic.model_file(name), {"image": image})


def of_classifier(key: str) -> Case:
    name, rows = key.split(":")
    inputs = {"X": classical.rows()[: int(rows)]}
    return of_onnx(f"{name}, batch {rows}", classical.model_file(name), inputs, (ORT,))


def gpt2_inputs(past: int, new: int) -> Arrays:
    random = np.random.default_rng(past)
    parts = [f"past.{layer}.{kind}" for layer in range(6) for kind in ("key", "value")]
    return {
        "input_ids": random.integers(0, 20_000, (1, new)),
        "attention_mask": np.ones((1, past + new), np.int64),
        "position_ids": np.arange(past, past + new)[None],
    } | {part: random.standard_normal((1, 12, past, 64), np.float32) for part in parts}


def of_decoder(name: str) -> Case:
    if name == "scripted_loop":
        first = np.random.default_rng(0).standard_normal((3, 64), np.float32)
        return of_onnx(
            name, dynamic.model_file(name), {"first": first, "steps": np.array(200)}, (ORT,)
        )
    case = of_onnx(f"{name}, a token at a time", dynamic.model_file(name), gpt2_inputs(63, 1))

    def tokens(number: int) -> list[Arrays]:
        return [gpt2_inputs(64 + 8 * number + i, 1) for i in range(8)]

    return replace(case, options=VARYING, calls=tokens)


def sentences(rows: int, length: int) -> Arrays:
    """MiniLM's passage, repeated or cut to fit."""
    return {name: np.resize(ids, (rows, length)) for name, ids in zoo.samples("minilm")[0].items()}


def sized(name: str, rows: int) -> Case:
    if name == "minilm":
        return of_onnx("minilm, 32 tokens", zoo.model_file(name, "published"), sentences(rows, 32))
    if name == "deepfm":
        path, inputs = recommenders.deepfm_as_onnx()
    else:
        path, inputs = zoo.model_file(name), zoo.batch("resnet50")
    return of_onnx(name, path, {n: np.resize(x, (rows, *x.shape[1:])) for n, x in inputs.items()})


def in_batch(key: str) -> Case:
    name, rows = key.split(":")
    case = sized(name, int(rows))
    return replace(case, title=f"{case.title}, batch {rows}")


def with_new_lengths(longest: str) -> Case:
    def calls(number: int) -> list[Arrays]:
        """Spread over the range, and unlike those of any other round."""
        lengths = np.linspace(8, int(longest) - ROUNDS + 1, 12).astype(int) + number
        return [sentences(1, length) for length in np.random.default_rng(0).permutation(lengths)]

    title, path = f"minilm, 8 to {longest} tokens", zoo.model_file("minilm", "published")
    return replace(of_onnx(title, path, sentences(1, 7)), options=VARYING, calls=calls)


def at_once(name: str) -> Case:
    case = sized(name, 128 if name == "deepfm" else 1)
    calls = [case.inputs] * (256 if name == "deepfm" else 16)
    title = f"{case.title}, 4 callers"
    return replace(case, title=title, options=Options(callers=4), calls=lambda _: calls)


# Each with its thread count, the maker of its cases, and their names.
FAMILIES: dict[str, tuple[int, Callable[[str], Case], str]] = {
    "Convolutional": (1, of_zoo, """resnet50 efficientnet_b0 mobilenet_v3 shufflenet_v2 squeezenet
        regnet_y googlenet inception_v3 resnext resnest convnext convnext_v2 tf_efficientnet_lite
        ghostnet"""),
    "Vision transformers": (1, of_zoo, """vit_base torchvision_vit swin swin_v2 maxvit deit
        mobilevit poolformer mlp_mixer clip_vision dinov2"""),
    "Text encoders": (1, of_zoo, """distilbert roberta mpnet albert electra deberta_v2 t5_encoder
        modernbert clip_text"""),
    "Detection": (1, of_detector, "detr faster_rcnn mask_rcnn retinanet ssdlite"),
    "Segmentation": (1, of_zoo, "lraspp deeplab_v3 segformer"),
    "Speech": (1, of_zoo, "whisper_encoder whisper_decoder"),
    "Recurrent": (1, of_zoo, "lstm gru"),
    "Decoders": (1, of_decoder, "distilgpt2 scripted_loop"),
    "Trees and tables": (1, of_classifier, """xgboost:1 xgboost:1000 random_forest:1
        random_forest:1000 logistic:1 logistic:1000 svc:100 neighbours:100"""),
    "TensorFlow's networks": (1, of_keras, """resnet50 squeezenet bert bert_session minilm
        minilm_session convnext_tiny densenet121 efficientnet_b0 efficientnet_v2_b0 inception_v3
        mobilenet mobilenet_v2 mobilenet_v3_small nasnet_mobile resnet50_v2 xception"""),
    "Recommenders": (1, of_recommender, " ".join(recommenders.MODELS)),
    "Batches of 1 to 64": (2, in_batch, """resnet50:4 mobilenet_v2:4 mobilenet_v2:16 mobilenet_v2:64
        minilm:1 minilm:4 minilm:16 minilm:64 deepfm:1 deepfm:8 deepfm:64"""),
    "A new length on every call": (2, with_new_lengths, "64 512"),
    "Requests at once": (2, at_once, "mobilenet_v2 minilm deepfm"),
}  # fmt: skip
