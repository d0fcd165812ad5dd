"""Sketches of convolutional networks."""

import numpy as np

from sketch import Sketch

SIZES = ({"batch": 1, "height": 8, "width": 12}, {"batch": 2, "height": 12, "width": 8})


class ImageSketch(Sketch):
    def image(self, channels=8):
        return self.input("batch", channels, "height", "width")

    def conv(self, x, kernel=3, channels=(8, 8), bias=True, **attributes):
        """Keeps the size of its image, unless `pads` is given. `channels` is (in, out)."""
        if "auto_pad" not in attributes:
            attributes.setdefault("pads", [kernel // 2] * 4)
        inputs = channels[0] // attributes.get("group", 1)
        weights = self.weights(channels[1], inputs, kernel, kernel)
        return self.Conv(x, weights, *([self.weights(channels[1])] if bias else []), **attributes)

    def batch_norm(self, x, channels=8):
        variance = self.rng.uniform(0.5, 2, channels).astype(np.float32)
        lists = (self.normal(channels) for _ in range(3))
        return self.BatchNormalization(x, *lists, variance, epsilon=1e-3)

    def layers(self, *outputs, sizes=SIZES):
        return super().layers(*outputs, sizes=sizes)

    def steps(self, *outputs, sizes=SIZES):
        """The operators that ran, all of them tuned, but for those that touch no element."""
        layers = [
            x for x in self.layers(*outputs, sizes=sizes) if x.kernel != "view" and x.op != "Dims"
        ]
        assert not [(x.op, x.reason) for x in layers if x.kernel == "reference"]
        return [layer.op for layer in layers]

    def work(self, *outputs, sizes=SIZES):
        """The same without conversions of layout, as one string."""
        return " ".join(op for op in self.steps(*outputs, sizes=sizes) if op != "Transpose")

    def transposes(self, *outputs, sizes=SIZES):
        return self.steps(*outputs, sizes=sizes).count("Transpose")
