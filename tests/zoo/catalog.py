"""Every model that tests and benchmarks use. To add one, add an entry."""

from dataclasses import replace
from itertools import pairwise
from typing import Any

import timm
import torchvision
import transformers
from torch import nn

from .entries import Exported, Published
from .inputs import Inputs, Photos, Sentences, Sounds, Transcripts

HIDDEN = ("last_hidden_state",)
POOLED = ("last_hidden_state", "pooler_output")
BERT_INPUTS = ("input_ids", "attention_mask", "token_type_ids")
SMALL: dict[str, Any] = {
    "hidden_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "intermediate_size": 256,
}
PHOTOS, SENTENCES = Photos(), Sentences()
SMALL_PHOTOS = Photos((128, 128))
ANY_PHOTOS = Photos((128, 160), other_size=(97, 75))


def pretrained(
    name: str, head: str, inputs: Inputs, outputs: tuple[str, ...] = ("logits",)
) -> Exported:
    auto_class = getattr(transformers, head)
    return Exported(lambda: auto_class.from_pretrained(name), inputs, outputs, trained=True)


def from_torchvision(
    name: str, inputs: Photos = SMALL_PHOTOS, output: str = "logits", **options: Any
) -> Exported:
    return Exported(lambda: torchvision.models.get_model(name, **options), inputs, (output,))


def from_timm(name: str, inputs: Photos = SMALL_PHOTOS, **options: Any) -> Exported:
    return Exported(lambda: timm.create_model(name, **options), inputs)


def from_transformers(
    name: str,
    inputs: Inputs = SENTENCES,
    outputs: tuple[str, ...] = HIDDEN,
    **config: Any,
) -> Exported:
    def network() -> Any:
        model_class = getattr(transformers, name)
        return model_class(model_class.config_class(**config))

    return Exported(network, inputs, outputs)


def super_resolution() -> nn.Module:
    """Doubles a picture's size with six convolutions and a pixel shuffle."""
    layers: list[nn.Module] = [nn.Conv2d(3, 32, 5, padding=2)]
    for before, after in pairwise([32, 32, 32, 32, 32, 12]):
        convolution = nn.Conv2d(before, after, 3, padding=1)
        nn.init.kaiming_normal_(convolution.weight)
        layers += [nn.ReLU(), convolution]
    return nn.Sequential(*layers, nn.PixelShuffle(2))


def small_swin(block: Any = None, downsample: Any = None) -> Exported:
    options = {"block": block, "downsample_layer": downsample} if block else {}
    swin = torchvision.models.SwinTransformer
    return Exported(lambda: swin([4, 4], 48, [2, 2], [2, 4], [7, 7], **options), SMALL_PHOTOS)


def small_maxvit() -> Any:
    return torchvision.models.MaxVit((128, 128), 32, 4, [32, 64], [1, 1], 16, 0.0)


class Tagger(nn.Module):
    """Labels each token with two bidirectional recurrent layers."""

    def __init__(self, cell: type[nn.LSTM | nn.GRU]) -> None:
        super().__init__()
        self.embedding = nn.Embedding(30522, 64)
        self.layers = cell(64, 128, num_layers=2, batch_first=True, bidirectional=True)
        self.head = nn.Linear(256, 9)

    def forward(self, input_ids: Any) -> Any:
        return self.head(self.layers(self.embedding(input_ids))[0])


def whisper() -> Any:
    return transformers.WhisperForConditionalGeneration.from_pretrained(WHISPER)


class WhisperDecoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        whole = whisper()
        self.decoder, self.head = whole.model.decoder, whole.proj_out

    def forward(self, input_ids: Any, **heard: Any) -> Any:
        return self.head(self.decoder(input_ids, use_cache=False, **heard).last_hidden_state)


WHISPER = "openai/whisper-tiny"
TOKENS = Sentences(names=("input_ids",))
SST2 = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
MINILM = "Xenova/all-MiniLM-L6-v2"
IMAGE_CLASSIFIER = "AutoModelForImageClassification"

# Checked by `make test-full`.
CORE: dict[str, Exported | Published] = {
    "minilm": Published(MINILM, Sentences(MINILM, BERT_INPUTS)),
    "resnet50": pretrained("microsoft/resnet-50", IMAGE_CLASSIFIER, PHOTOS),
    "densenet121": from_torchvision("densenet121", PHOTOS),
    "mobilenet_v2": from_torchvision("mobilenet_v2", PHOTOS),
    "distilbert": pretrained(SST2, "AutoModelForSequenceClassification", Sentences(SST2)),
    "vit_base": pretrained(
        "google/vit-base-patch16-224", IMAGE_CLASSIFIER, Photos(mean=(0.5,) * 3, std=(0.5,) * 3)
    ),
}

# Checked by `make test-long`. Most are cut down to a few narrow layers.
SWEEP: dict[str, Exported | Published] = {
    "super_resolution": Exported(
        super_resolution, Photos((360, 640), (45, 67), (0,) * 3, (1,) * 3), ("upscaled",)
    ),
    "bert_base": pretrained(
        "google-bert/bert-base-uncased", "AutoModel", Sentences(names=BERT_INPUTS), POOLED
    ),
    "minilm_source": pretrained(
        "sentence-transformers/all-MiniLM-L6-v2",
        "AutoModel",
        Sentences(MINILM, BERT_INPUTS),
        HIDDEN,
    ),
    "detr": pretrained(
        "facebook/detr-resnet-50",
        "AutoModelForObjectDetection",
        Photos((320, 416), other_size=(193, 225)),
        ("logits", "pred_boxes"),
    ),
    "whisper_encoder": Exported(
        lambda: whisper().model.encoder, Sounds(WHISPER), HIDDEN, trained=True
    ),
    "whisper_decoder": Exported(
        WhisperDecoder,
        Transcripts(WHISPER),
        trained=True,
        origins=("dynamo",),
        fixed_length=("encoder_hidden_states",),
    ),
    "lstm": Exported(lambda: Tagger(nn.LSTM), TOKENS),
    "gru": Exported(lambda: Tagger(nn.GRU), TOKENS),
    "torchvision_resnet50": from_torchvision("resnet50", PHOTOS),
    "efficientnet_b0": from_torchvision("efficientnet_b0"),
    "mobilenet_v3": from_torchvision("mobilenet_v3_small", ANY_PHOTOS),
    "shufflenet_v2": from_torchvision("shufflenet_v2_x0_5"),
    "squeezenet": from_torchvision("squeezenet1_1"),
    "regnet_y": from_torchvision("regnet_y_400mf"),
    "googlenet": from_torchvision("googlenet", aux_logits=False, init_weights=False),
    "inception_v3": from_torchvision(
        "inception_v3", Photos((139, 139)), aux_logits=False, init_weights=False
    ),
    "lraspp": from_torchvision(
        "lraspp_mobilenet_v3_large", ANY_PHOTOS, "out", weights_backbone=None
    ),
    "deeplab_v3": from_torchvision(
        "deeplabv3_mobilenet_v3_large", output="out", weights_backbone=None
    ),
    "torchvision_vit": Exported(
        lambda: torchvision.models.VisionTransformer(128, 16, 2, 4, 96, 256), SMALL_PHOTOS
    ),
    "swin": small_swin(),
    "swin_v2": small_swin(
        torchvision.models.swin_transformer.SwinTransformerBlockV2,
        torchvision.models.swin_transformer.PatchMergingV2,
    ),
    "maxvit": Exported(small_maxvit, SMALL_PHOTOS),
    "resnext": from_timm("resnext50_32x4d", layers=(1, 1, 1, 1)),
    "resnest": from_timm("resnest14d"),
    "convnext": from_timm("convnext_atto", depths=(1, 1, 2, 1)),
    "convnext_v2": from_timm("convnextv2_atto", depths=(1, 1, 2, 1)),
    "tf_efficientnet_lite": from_timm("tf_efficientnet_lite0"),
    "ghostnet": from_timm("ghostnet_050"),
    "deit": from_timm("deit_tiny_distilled_patch16_224", PHOTOS, depth=2),
    "mobilevit": from_timm("mobilevit_xxs"),
    "poolformer": from_timm("poolformer_s12"),
    "mlp_mixer": from_timm("mixer_s32_224", PHOTOS),
    "roberta": from_transformers(
        "RobertaModel", Sentences("FacebookAI/roberta-base"), POOLED, **SMALL
    ),
    "mpnet": from_transformers(
        "MPNetModel", Sentences("sentence-transformers/all-mpnet-base-v2"), **SMALL
    ),
    "albert": from_transformers("AlbertModel", Sentences(names=BERT_INPUTS), POOLED, **SMALL),
    "electra": from_transformers("ElectraForTokenClassification", outputs=("logits",), **SMALL),
    "deberta_v2": from_transformers(
        "DebertaV2Model",
        vocab_size=30522,
        relative_attention=True,
        position_buckets=32,
        pos_att_type=["p2c", "c2p"],
        **SMALL,
    ),
    "t5_encoder": replace(
        from_transformers(
            "T5EncoderModel",
            Sentences("google-t5/t5-small"),
            d_model=96,
            d_kv=24,
            d_ff=256,
            num_layers=2,
            num_heads=4,
        ),
        origins=("torchscript",),  # the dynamo exporter fails to decompose its attention
    ),
    "modernbert": from_transformers("ModernBertModel", local_attention=16, **SMALL),
    "clip_text": from_transformers(
        "CLIPTextModel", outputs=POOLED, max_position_embeddings=160, eos_token_id=102, **SMALL
    ),
    "clip_vision": from_transformers("CLIPVisionModel", PHOTOS, POOLED, **SMALL),
    "dinov2": from_transformers("Dinov2Model", PHOTOS, POOLED, image_size=518, **SMALL),
    "segformer": from_transformers(
        "SegformerForSemanticSegmentation", SMALL_PHOTOS, ("logits",), depths=[1, 1, 1, 1]
    ),
}

MODELS = CORE | SWEEP
