"""Real photos and sentences, prepared as each kind of model expects them."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import skimage.data
import sklearn.datasets
from numpy.typing import NDArray
from PIL import Image, ImageOps
from transformers import AutoTokenizer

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

    def calibration(self) -> Arrays:
        return {"pixel_values": self.pixels(self.size)}


@dataclass(frozen=True)
class Sentences:
    tokenizer: str = "google-bert/bert-base-uncased"
    names: tuple[str, ...] = ("input_ids", "attention_mask")
    free_axes: ClassVar[dict[int, str]] = {0: "batch", 1: "sequence"}

    def samples(self) -> list[Arrays]:
        """128 tokens with no padding; a padded batch; a few tokens; a long, padded pair."""
        tokenizer = AutoTokenizer.from_pretrained(self.tokenizer)
        passage = " ".join(SENTENCES)
        batches = [([passage], 128), (SENTENCES[:3], 64), (SENTENCES[1:2], 64)]
        batches.append(([passage, SENTENCES[3]], 157))
        options = {"padding": True, "truncation": True, "return_token_type_ids": True}
        encoded = [tokenizer(texts, max_length=limit, **options) for texts, limit in batches]
        return [{name: np.array(batch[name], np.int64) for name in self.names} for batch in encoded]

    def calibration(self) -> Arrays:
        return self.samples()[1]
