"""Three small PyTorch models, each with the same model in NumPy, from which the grader calibrates its tolerance."""

import math

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from optimumai.kernels.grading.tasks.task import Task


class Block(nn.Module):
    def __init__(self, width=32, heads=4):
        super().__init__()
        self.heads = heads
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.project = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, x):
        parts = self.qkv(self.norm1(x)).chunk(3, -1)
        q, k, v = (part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in parts)
        mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.project(mixed.transpose(1, 2).flatten(2))
        return x + self.down(functional.gelu(self.up(self.norm2(x)), approximate="tanh"))


def mlp():
    return nn.Sequential(nn.Linear(784, 128), nn.ReLU(), nn.Linear(128, 10))


def cnn():
    norm = nn.BatchNorm2d(8)
    for values in (norm.running_mean, norm.running_var, norm.weight.data, norm.bias.data):
        values.uniform_(0.2, 1)
    first = nn.Conv2d(3, 8, 3, padding=1), norm, nn.ReLU(inplace=True), nn.MaxPool2d(2)
    second = nn.Conv2d(8, 16, 3, stride=2, padding=1), nn.SiLU(), nn.AdaptiveAvgPool2d(1)
    return nn.Sequential(*first, *second, nn.Flatten(), nn.Linear(16, 10))


def _linear(x, p, name):
    return x @ p[f"{name}.weight"].T + p[f"{name}.bias"]


def _conv(x, p, name, stride):
    size = x.shape[-1]
    x = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)])
    shifted = [x[:, :, i : i + size : stride, j : j + size : stride] for i in range(3) for j in range(3)]
    patches = np.stack(shifted, 2).reshape(len(x), -1, *shifted[0].shape[2:]).transpose(0, 2, 3, 1)
    weight = p[f"{name}.weight"]
    return (patches @ weight.reshape(len(weight), -1).T + p[f"{name}.bias"]).transpose(0, 3, 1, 2)


def _norm(x, p, name):
    centred = x - x.mean(-1, keepdims=True)
    return (
        centred / np.sqrt((centred**2).mean(-1, keepdims=True) + 1e-5) * p[f"{name}.weight"]
        + p[f"{name}.bias"]
    )


def mlp_in_numpy(x, p):
    return _linear(np.maximum(_linear(x, p, "0"), 0), p, "2")


def cnn_in_numpy(x, p):
    mean, var, weight, bias = (
        p[f"1.{n}"][:, None, None] for n in ("running_mean", "running_var", "weight", "bias")
    )
    x = np.maximum((_conv(x, p, "0", 1) - mean) / np.sqrt(var + 1e-5) * weight + bias, 0)
    x = _conv(x.reshape(len(x), 8, 6, 2, 6, 2).max((3, 5)), p, "4", 2)
    return _linear((x / (1 + np.exp(-x))).mean((2, 3)), p, "8")


def block_in_numpy(x, p):
    batch, tokens, _ = x.shape
    q, k, v = _linear(_norm(x, p, "norm1"), p, "qkv").reshape(batch, tokens, 3, 4, 8).transpose(2, 0, 3, 1, 4)
    scores = np.where(np.tri(tokens, dtype=bool), q @ k.swapaxes(-1, -2) / math.sqrt(8), -np.inf)
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    mixed = weights / weights.sum(-1, keepdims=True) @ v
    x = x + _linear(mixed.transpose(0, 2, 1, 3).reshape(x.shape), p, "project")
    h = _linear(_norm(x, p, "norm2"), p, "up")
    return x + _linear(0.5 * h * (1 + np.tanh(math.sqrt(2 / math.pi) * (h + 0.044715 * h**3))), p, "down")


MODELS = {
    "mlp": (mlp, mlp_in_numpy, (32, 784)),
    "cnn": (cnn, cnn_in_numpy, (2, 3, 12, 12)),
    "transformer": (Block, block_in_numpy, (2, 40, 32)),
}


class Example:
    """A model, an input, and the grader's verdict on an output."""

    def __init__(self, name):
        make, in_numpy, shape = MODELS[name]
        torch.manual_seed(0)
        self.model = make().eval()
        weights = {key: value.double().numpy() for key, value in self.model.state_dict().items()}
        with torch.no_grad():
            result = list(self.model(torch.zeros(shape)).shape)
        table = {
            "inputs": {"x": f"float32{list(shape)}"},
            "out": f"float32{result}",
            "sizes": {},
            "grid": 1,
            "block": 1,
        }
        self.case = Task.from_table(name, table, (), {}, {"reference": lambda x: in_numpy(x, weights)}).case()
        self.x = torch.from_numpy(self.case.inputs["x"].copy())
        with torch.no_grad():  # the NumPy model is PyTorch's
            exact = make().eval().double()
            exact.load_state_dict(self.model.state_dict())
            np.testing.assert_allclose(
                self.case.expected["out"], exact(self.x.double()), rtol=1e-9, atol=1e-12
            )

    def judge(self, output):
        return self.case.compare(self.case.inputs, output.detach().cpu().numpy())
