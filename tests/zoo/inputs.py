"""Real photos and sentences, prepared as each kind of model expects them."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import skimage.data
import sklearn.datasets
import torch
from numpy.typing import NDArray
from PIL import Image, ImageOps
from transformers import AutoFeatureExtractor, AutoModel, AutoTokenizer

from . import Arrays

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)

SENTENCES = [
    "A warm, funny film that earns every one of its two hours.",
    "Dull.",
    "The plot goes nowhere, the jokes fall flat, and even the café scenes in Zürich look cheap.",
    "How long does a stoneware bowl need to cool before the kiln can be opened?",
    "The 7:45 train was cancelled again, so I walked the 3.2 km to the office in the rain.",
    "Bees keep their hive near 35 degrees by fanning their wings in summer "
    "and shivering in winter.",
    "Please send the signed contract by Friday, or tell us which clauses still worry you.",
    "Nobody in the village could remember a year in which the river had frozen so early.",
    "Stir the onions until they turn golden, then add the rice and a ladle of hot stock.",
    "She opened the telescope's dome at midnight and waited for the clouds to pass.",
]

# Padded to the longest, about half of their tokens are real.
REVIEWS = [
    "I went in expecting a routine sequel and came out two hours later with wet cheeks, a sore "
    "stomach from laughing, and a firm plan to drag every one of my friends to the next showing, "
    "whether or not they ever liked the first one.",
    "The lead actor mumbles his way through a script that deserved to be left in the drawer.",
    "Beautifully shot, but I could not have cared less about anyone in it.",
    "For the first hour it is a sharp, patient thriller; then the twin brother turns up, and "
    "everything that had been built so carefully falls over in about five minutes.",
    "My daughter asked to watch it again before the credits had finished.",
    "The soundtrack does most of the work, and it is loud enough to make sure that you notice, "
    "even in the scenes where two people are only making tea.",
    "A small, kind story about a baker and her neighbours, told without a single false note.",
    "Not worth the price of the parking.",
    "It is rare for a documentary about accounting to keep an audience on the edge of their "
    "seats, but this one finds its villains early and never lets them out of its sight.",
    "Half of the jokes were in the trailer, and the other half should have been cut.",
    "The two sisters are so convincing together that I looked up afterwards whether the "
    "actresses are related.",
    "Three directors are credited, and you can tell to the minute where each of them gave up and "
    "handed the camera to the next.",
    "Slow at first, though the last scene on the ferry makes up for all of the waiting.",
    "I have read the novel four times and was ready to hate every change, yet the new ending is "
    "braver than the old one, and the coast has never looked so cold or so lovely.",
    "Clever, quick and just the right length for a rainy Sunday afternoon.",
    "By the time the monster finally appeared, the man next to me had been asleep for twenty "
    "minutes, and I envied him.",
]


def photos() -> list[Image.Image]:
    """The colour photos that scikit-image and scikit-learn ship. A cat and an espresso lead."""
    names = ["chelsea", "coffee", "astronaut", "rocket", "hubble_deep_field", "retina"]
    arrays = [getattr(skimage.data, name)() for name in names]
    arrays[3:3] = sklearn.datasets.load_sample_images().images
    return [Image.fromarray(array) for array in arrays]


@dataclass(frozen=True)
class Photos:
    """With `other_size`, the model's height and width are free, as well as its batch."""

    size: tuple[int, int] = (224, 224)
    other_size: tuple[int, int] | None = None
    mean: tuple[float, ...] = IMAGENET_MEAN
    std: tuple[float, ...] = IMAGENET_STD

    @property
    def free_axes(self) -> dict[int, str]:
        return {0: "batch", 2: "height", 3: "width"} if self.other_size else {0: "batch"}

    def pixels(self, size: tuple[int, int]) -> NDArray[Any]:
        fitted = np.stack([np.asarray(ImageOps.fit(photo, size[::-1])) for photo in photos()])
        scaled = (fitted / 255 - self.mean) / self.std
        return np.ascontiguousarray(scaled.transpose(0, 3, 1, 2), np.float32)

    def samples(self) -> list[Arrays]:
        usual, other = self.pixels(self.size), self.pixels(self.other_size or self.size)
        return [{"pixel_values": batch} for batch in (usual[:1], other[1:4], other[4:6])]

    def batch(self) -> Arrays:
        """Each photo and its mirror image."""
        pixels = self.pixels(self.size)
        return {"pixel_values": np.concatenate([pixels, pixels[..., ::-1]])}

    def calibration(self) -> Arrays:
        return {"pixel_values": self.pixels(self.size)}


@dataclass(frozen=True)
class Sentences:
    tokenizer: str = "google-bert/bert-base-uncased"
    names: tuple[str, ...] = ("input_ids", "attention_mask")
    free_axes: ClassVar[dict[int, str]] = {0: "batch", 1: "sequence"}

    def encode(self, *batches: tuple[list[str], int]) -> list[Arrays]:
        """Each batch of texts, cut to its limit and padded to the longest."""
        tokenizer = AutoTokenizer.from_pretrained(self.tokenizer)
        options = {"padding": True, "truncation": True, "return_token_type_ids": True}
        encoded = [tokenizer(texts, max_length=limit, **options) for texts, limit in batches]
        return [{name: np.array(batch[name], np.int64) for name in self.names} for batch in encoded]

    def samples(self) -> list[Arrays]:
        """128 tokens with no padding; a padded batch; a few tokens; a long, padded pair."""
        passage = " ".join(SENTENCES)
        pair = [passage, SENTENCES[3]]
        return self.encode(([passage], 128), (SENTENCES[:3], 64), (SENTENCES[1:2], 64), (pair, 157))

    def batch(self) -> Arrays:
        return self.encode((REVIEWS, 128))[0]

    def calibration(self) -> Arrays:
        return self.samples()[1]


@dataclass(frozen=True)
class Sounds:
    """Synthetic vowels, since no package ships speech, through a model's own feature extractor."""

    model: str
    free_axes: ClassVar[dict[int, str]] = {0: "batch"}

    def features(self, count: int) -> NDArray[Any]:
        time = np.arange(4 * 16000) / 16000
        clips = []
        for voice in range(1, count + 1):
            phase = 2 * np.pi * 90 * voice * (time + 0.02 * np.sin(3 * voice * time))
            buzz = sum(np.sin(k * phase) / k for k in range(1, 12))
            clips.append(0.2 * buzz * np.sin(2 * voice * time) ** 2)
        extractor = AutoFeatureExtractor.from_pretrained(self.model)
        return np.array(extractor(clips, sampling_rate=16000)["input_features"], np.float32)

    def samples(self) -> list[Arrays]:
        features = self.features(3)
        return [{"input_features": batch} for batch in (features[:1], features[1:])]

    def calibration(self) -> Arrays:
        return self.samples()[1]


@dataclass(frozen=True)
class Transcripts:
    """For a speech model's decoder: the tokens so far, and what its encoder made of Sounds."""

    model: str
    free_axes: ClassVar[dict[int, str]] = {0: "batch", 1: "sequence"}

    def samples(self) -> list[Arrays]:
        encoder = AutoModel.from_pretrained(self.model).encoder.requires_grad_(False)
        heard = encoder(torch.from_numpy(Sounds(self.model).features(3))).last_hidden_state.numpy()
        tokens = AutoTokenizer.from_pretrained(self.model)(SENTENCES[3:6])["input_ids"]
        return [
            {
                "input_ids": np.array([row[:length] for row in tokens[rows]], np.int64),
                "encoder_hidden_states": heard[rows],
            }
            for rows, length in [(slice(0, 1), 16), (slice(1, 3), 9), (slice(2, 3), 1)]
        ]

    def calibration(self) -> Arrays:
        return self.samples()[1]


Inputs = Photos | Sentences | Sounds | Transcripts
