"""Trains the example model, and writes it and request.json beside this file.

The data is the copy that scikit-learn ships of "Optical Recognition of Handwritten Digits"
(E. Alpaydin and C. Kaynak, 1998, UCI Machine Learning Repository, CC BY 4.0): 1,797 images of
8x8 pixels, with ink from 0 to 16. It needs the packages of scripts/requirements/models.txt.
"""

import json
from pathlib import Path

import torch
from sklearn.datasets import load_digits
from torch import nn

HERE = Path(__file__).parent
HELD_OUT = 297
EPOCHS = 20


def network() -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(1, 16, 3, padding=1),
        nn.BatchNorm2d(16),
        nn.ReLU(),
        nn.Conv2d(16, 32, 3, padding=1),
        nn.BatchNorm2d(32),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Dropout(0.3),
        nn.Linear(32 * 4 * 4, 10),
    )


def train(net: nn.Module, images: torch.Tensor, digits: torch.Tensor) -> None:
    optimizer = torch.optim.AdamW(net.parameters(), lr=3e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, EPOCHS)
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(images)).chunk(30):
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(net(images[batch]), digits[batch])
            torch.autograd.backward(loss)
            optimizer.step()
        schedule.step()


def write_request(image: torch.Tensor) -> None:
    rows = ",\n".join("    " + ",".join(f"{ink:3.0f}" for ink in row) for row in image[0])
    outputs = json.dumps([{"name": "probabilities", "parameters": {"classification": 3}}])
    (HERE / "request.json").write_text(
        '{"inputs": [{"name": "image", "datatype": "FP32", "shape": [1, 1, 8, 8], "data": [\n'
        f'{rows}]}}],\n "outputs": {outputs}}}\n'
    )


def main() -> None:
    torch.manual_seed(0)
    data = load_digits()
    images = torch.tensor(data.images, dtype=torch.float32).unsqueeze(1)
    digits = torch.tensor(data.target)
    net = network()
    train(net, images[:-HELD_OUT], digits[:-HELD_OUT])

    model = nn.Sequential(net, nn.Softmax(dim=1)).eval()
    images, digits = images[-HELD_OUT:], digits[-HELD_OUT:]
    print(f"{(model(images).argmax(1) == digits).sum()} of {HELD_OUT} held-out digits are right")
    torch.onnx.export(
        model,
        (images,),
        HERE / "digits.onnx",
        input_names=["image"],
        output_names=["probabilities"],
        dynamic_axes={"image": {0: "batch"}, "probabilities": {0: "batch"}},
        dynamo=False,  # the newer exporter records this machine's paths in the file
    )
    write_request(images[digits == 7][0])


if __name__ == "__main__":
    main()
