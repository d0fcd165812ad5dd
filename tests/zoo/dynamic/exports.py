"""How each model with control flow is exported. All but DistilGPT-2 have seeded random weights."""

import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import onnx
import torch
from torch import Tensor, nn
from torch.jit._script import script

from . import model_file

GPT2_LAYERS, GPT2_HEADS, GPT2_HEAD_SIZE = 6, 12, 64


def export(
    module: Any, example: dict[str, Tensor], outputs: list[str], axes: Any, path: Path
) -> None:
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            module.eval(),
            tuple(example.values()),
            path,
            input_names=list(example),
            output_names=outputs,
            dynamic_axes=axes,
            opset_version=17,
            dynamo=False,
        )


class CachedDecoder(nn.Module):
    """DistilGPT-2, with its keys and values as plain tensors."""

    def __init__(self) -> None:
        super().__init__()
        import transformers

        self.net = transformers.GPT2LMHeadModel.from_pretrained("distilbert/distilgpt2")
        self.new_cache = transformers.DynamicCache

    def forward(self, ids: Tensor, mask: Tensor, positions: Tensor, *past: Tensor) -> Any:
        cache = self.new_cache()
        for layer in range(len(past) // 2):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        result = self.net(ids, attention_mask=mask, position_ids=positions, past_key_values=cache)
        return result.logits, *(x for layer in cache.layers for x in (layer.keys, layer.values))


def write_decoder(path: Path, past_length: int = 5) -> None:
    parts = [f"{layer}.{kind}" for layer in range(GPT2_LAYERS) for kind in ("key", "value")]
    example = {
        "input_ids": torch.ones(2, 3, dtype=torch.int64),
        "attention_mask": torch.ones(2, past_length + 3, dtype=torch.int64),
        "position_ids": torch.arange(past_length, past_length + 3).repeat(2, 1),
    }
    axes = {name: {0: "batch", 1: "length"} for name in [*example, "logits"]}
    axes["attention_mask"][1] = "total"
    for part in parts:
        axes[f"present.{part}"] = {0: "batch", 2: "total"}
        if past_length:
            example[f"past.{part}"] = torch.zeros(2, GPT2_HEADS, past_length, GPT2_HEAD_SIZE)
            axes[f"past.{part}"] = {0: "batch", 2: "past"}
    export(CachedDecoder(), example, ["logits", *(f"present.{p}" for p in parts)], axes, path)


def write_merged_decoder(path: Path) -> None:
    """The decoders with and without a past as the branches of one If, sharing their weights."""
    write_decoder(path, past_length=0)
    first, later = onnx.load(path), onnx.load(model_file("distilgpt2"))
    weights: dict[tuple[bytes, tuple[int, ...]], onnx.TensorProto] = {}

    def branch(graph: onnx.GraphProto, prefix: str) -> onnx.GraphProto:
        names = {info.name: info.name for info in graph.input} | {"": ""}
        for tensor in graph.initializer:
            own, tensor.name = tensor.name, prefix + tensor.name
            names[own] = weights.setdefault((tensor.raw_data, tuple(tensor.dims)), tensor).name
        for node in graph.node:
            for listed in (node.input, node.output):
                listed[:] = [names.get(name, prefix + name) for name in listed]
        outputs = [onnx.ValueInfoProto(name=prefix + o.name, type=o.type) for o in graph.output]
        return onnx.helper.make_graph(graph.node, prefix, [], outputs)

    choice = onnx.helper.make_node(
        "If",
        ["use_cache_branch"],
        [info.name for info in later.graph.output],
        "choice",
        then_branch=branch(later.graph, "later/"),
        else_branch=branch(first.graph, "first/"),
    )
    flag = onnx.helper.make_tensor_value_info("use_cache_branch", onnx.TensorProto.BOOL, [1])
    graph = onnx.helper.make_graph(
        [choice], "merged", [*later.graph.input, flag], later.graph.output, list(weights.values())
    )
    onnx.save(
        onnx.helper.make_model(
            graph, opset_imports=later.opset_import, ir_version=later.ir_version
        ),
        path,
    )


class GreedyDecoder(nn.Module):
    """A recurrent cell that is fed its own choices, until `steps` or until every row says 0."""

    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(50, 64)
        self.mix, self.gate, self.head = nn.Linear(128, 64), nn.Linear(128, 64), nn.Linear(64, 50)

    def forward(self, state: Tensor, steps: Tensor) -> tuple[Tensor, Tensor]:
        token = torch.ones(state.size(0), dtype=torch.int64)
        scores: list[Tensor] = []
        step = 0
        while step < int(steps) and bool(token.max() > 0):
            both = torch.cat([self.embedding(token), state], 1)
            gate = torch.sigmoid(self.gate(both))
            state = gate * state + (1 - gate) * torch.tanh(self.mix(both))
            if bool(state.sum() > 0):
                state = state * 0.5
            scores.append(self.head(state))
            token = scores[-1].argmax(1)
            step += 1
        return torch.stack(scores), state


def write_scripted_loop(path: Path) -> None:
    torch.manual_seed(0)
    example = {"first": torch.zeros(2, 64), "steps": torch.tensor(3)}
    export(script(GreedyDecoder()), example, ["scores", "last"], {"first": {0: "batch"}}, path)


class OneImage(nn.Module):
    def __init__(self, net: nn.Module, outputs: list[str]) -> None:
        super().__init__()
        self.net, self.outputs = net, outputs

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        found = self.net([image])[0]
        return tuple(found[name] for name in self.outputs)


def detector(name: str) -> nn.Module:
    from torchvision.models import detection

    if name == "ssdlite":
        net: nn.Module = detection.ssdlite320_mobilenet_v3_large(
            weights_backbone=None, num_classes=4, detections_per_img=20, topk_candidates=30
        )
        return net
    backbone = detection.backbone_utils.resnet_fpn_backbone(
        backbone_name="resnet18", weights=None, norm_layer=nn.BatchNorm2d
    )
    sizes = {"num_classes": 4, "min_size": 128, "max_size": 192}
    if name == "retinanet":
        net = detection.RetinaNet(backbone, **sizes, detections_per_img=20, topk_candidates=30)
    else:
        kind = detection.MaskRCNN if name == "mask_rcnn" else detection.FasterRCNN
        net = kind(backbone, **sizes, rpn_post_nms_top_n_test=30, box_detections_per_img=10)
    return net


def write_detector(name: str, path: Path) -> None:
    from ..entries import _calibrate

    torch.manual_seed(0)
    net = detector(name)
    # As they are made, the heads give every box almost the same score.
    for key, layer in net.named_modules():
        if isinstance(layer, nn.Conv2d | nn.Linear) and not key.startswith("backbone"):
            nn.init.normal_(layer.weight, 0, layer.weight[0].numel() ** -0.5)
    outputs = ["boxes", "labels", "scores", *(["masks"] if name == "mask_rcnn" else [])]
    module, image = OneImage(net, outputs).eval(), torch.rand(3, 120, 160)
    _calibrate(net.get_submodule("backbone"), {"x": torch.randn(2, 3, 128, 128).numpy()})
    axes = {"image": {1: "height", 2: "width"}} | {output: {0: "found"} for output in outputs}
    export(module, {"image": image}, outputs, axes, path)


WRITERS: dict[str, Callable[[Path], None]] = {
    "distilgpt2": write_decoder,
    "distilgpt2_merged": write_merged_decoder,
    "scripted_loop": write_scripted_loop,
    **{
        name: partial(write_detector, name)
        for name in ("faster_rcnn", "mask_rcnn", "retinanet", "ssdlite")
    },
}
