"""Writes snake.onnx: a dense layer, and then the operator that snake.c adds."""

from pathlib import Path

import onnx

MODEL = """
<ir_version: 10, opset_import: ["": 18, "com.example": 1]>
snake (float[batch, 2] x) => (float[batch, 3] y)
<float[2, 3] weights = {1, 0, 0.5, 0, 1, -0.5}>
{
    [dense] hidden = MatMul(x, weights)
    [activation] y = com.example.Snake <alpha = 2.0> (hidden)
}
"""

onnx.save(onnx.parser.parse_model(MODEL), Path(__file__).with_name("snake.onnx"))
