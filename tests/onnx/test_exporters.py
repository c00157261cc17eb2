"""Seeded random networks, as PyTorch's two exporters and skl2onnx write them.

Name one class, and only its framework is needed.
"""

import copy
import itertools
import logging
import os
import unittest
import warnings

import numpy as np
from models import Case, columns

FIRST_SEED = 5 * int(os.environ.get("MGPU_TEST_SEED", 0))
SEEDS = range(FIRST_SEED, FIRST_SEED + 8)


def torch_blocks(width):
    """Each keeps the width."""
    import torch
    from torch import nn
    from torch.nn import functional

    class Lambda(nn.Module):
        def __init__(self, function, *parts):
            super().__init__()
            self.function, self.parts = function, nn.ModuleList(parts)

        def forward(self, x):
            return self.function(x, *self.parts)

    class Fourier(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("frequencies", torch.randn(width, width // 2) / 8)

        def forward(self, x):
            phase = 2 * torch.pi * (x @ self.frequencies)
            return torch.cat([phase.sin(), phase.cos()], -1)

    def linear(inputs=width):
        return nn.Linear(inputs, width)

    def image(x, *layers):
        return nn.Sequential(*layers)(x.view(x.size(0), 2, 2, width // 4))

    def assigned(x):
        y = x.clone()
        y[:, 0] = x[:, 1].cos()
        y[:, 2:4] *= x[:, 4:6].tanh()
        return torch.stack([y[:, i] for i in reversed(range(width))], 1)

    names = "ReLU Tanh Sigmoid GELU SiLU Mish ELU CELU SELU Softplus Softsign LeakyReLU PReLU "
    names += "Hardswish Hardsigmoid Hardtanh ReLU6 LogSigmoid Tanhshrink Softshrink Dropout"
    return [getattr(nn, name)() for name in names.split()] + [
        nn.GELU("tanh"),
        nn.PReLU(width),
        nn.LayerNorm(width),
        nn.BatchNorm1d(width),
        nn.Softmax(1),
        nn.LogSoftmax(-1),
        Fourier(),
        nn.Sequential(linear(), nn.Linear(width, width, bias=False)),
        nn.Sequential(nn.Linear(width, 2 * width), nn.GLU()),
        Lambda(lambda x, f: x + f(x).tanh(), linear()),
        Lambda(lambda x, f: f(torch.cat([x, x.square()], 1)), linear(2 * width)),
        Lambda(lambda x: x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6)),
        Lambda(lambda x: torch.sin(3 * x)),
        Lambda(lambda x: torch.where(x > 0.1, x.abs().log1p(), torch.zeros_like(x))),
        Lambda(lambda x: functional.normalize(x) * x[:, 1:2].clamp(min=0.5)),
        Lambda(lambda x: x - x.logsumexp(1).unsqueeze(-1).expand_as(x)),
        Lambda(assigned),
        Lambda(lambda x: x.cumsum(1)[:, [1, 0, *range(2, width)]]),
        nn.GroupNorm(2, width),
        nn.LayerNorm(width, elementwise_affine=False),
        Lambda(
            lambda x, f, n: n(f(x.reshape(-1, 2, width // 2))).flatten(1),
            nn.Linear(width // 2, width // 2),
            nn.LayerNorm(width // 2),
        ),
        Lambda(
            image,
            nn.Conv2d(2, 3, 3, padding=1),
            nn.Tanh(),
            nn.MaxPool2d(2),
            nn.Flatten(),
            linear(3 * width // 8),
        ),
        Lambda(
            lambda x, f, p: p(f(x.unsqueeze(1))).flatten(1),
            nn.Conv1d(1, 2, 3, padding=1, padding_mode="circular"),
            nn.AvgPool1d(2),
        ),
    ]


class PyTorch(Case):
    def network(self, seed):
        """Each five seeds in a row use every block."""
        import torch

        torch.manual_seed(seed)
        blocks = torch_blocks(8)
        order = np.random.default_rng(seed // 5).permutation(len(blocks))[seed % 5 :: 5]
        layers = [torch.nn.Linear(5, 8)]
        for i in order:
            layers += [blocks[i], torch.nn.Linear(8, 8)]
        net = torch.nn.Sequential(*layers).eval()
        with torch.no_grad():
            for name, tensor in net.state_dict().items():
                if tensor.is_floating_point():
                    tensor += (torch.rand_like(tensor) - 0.5 * ("running" not in name)) / 2
        return net

    def export(self, net, dynamo, seed):
        import torch

        path, rows = self.root / "torch.onnx", (2, 1, 3)[seed % 3]
        options = {"opset_version": 18 + seed % 6 if dynamo else 13 + seed % 8}
        if rows == 2:
            options |= (
                {"dynamic_shapes": ({0: "N"},)} if dynamo else {"dynamic_axes": {"x": {0: "N"}}}
            )
        # The newer exporter's optimizer would merge a BatchNorm into the layer before it.
        if dynamo and any(isinstance(layer, torch.nn.BatchNorm1d) for layer in net):
            options["optimize"] = False
        logging.disable(logging.WARNING)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            x = (torch.randn(rows, 5),)
            torch.onnx.export(
                net, x, path, input_names=["x"], dynamo=dynamo, verbose=False, **options
            )
        return path

    def test_outputs_and_gradients_match(self):
        """A step at a rate of 1 changes each parameter by its gradient. Their names and layouts
        differ from PyTorch's, so the changes are compared in sorted order."""
        import torch

        for seed in SEEDS:
            net = self.network(seed)
            x, targets = torch.randn(7, 5).double(), torch.randn(7, 8).double()
            exact = copy.deepcopy(net).double()
            y = exact(x)
            torch.nn.functional.mse_loss(y, targets).backward()
            gradients = np.sort(np.concatenate([p.grad.ravel() for p in exact.parameters()]))
            for dynamo in False, True:
                with self.subTest(seed=seed, dynamo=dynamo):
                    path = self.export(net, dynamo, seed)
                    before = self.run_model(path, x.numpy())
                    self.assert_close(before.y, y.detach().numpy())
                    after = self.run_model(path, x.numpy(), targets.numpy()).tensors
                    changes = np.concatenate(
                        [(before.tensors[n] - after[n]).ravel() for n in after]
                    )
                    fixed = np.zeros(len(changes) - len(gradients))
                    self.assert_close(np.sort(changes), np.sort(np.hstack([gradients, fixed])))

    def test_fresh_norms_are_trained_and_tied_ones_stay_equal(self):
        import torch
        from torch import nn

        x, targets = np.random.default_rng(0).normal(size=(2, 7, 5))
        for tied, dynamo in itertools.product((False, True), repeat=2):
            first, second = nn.LayerNorm(5), nn.LayerNorm(5)
            if tied:
                second.weight, second.bias = first.weight, first.bias
            torch.manual_seed(0)
            net = nn.Sequential(nn.Linear(5, 5), first, nn.Linear(5, 5), second).eval()
            after = self.run_model(self.export(net, dynamo, 0), x, targets).tensors
            moved = [bool(np.ptp(after[n])) for n in after if n.endswith(("gamma", "beta"))]
            self.assertEqual(moved, [not tied] * 4, f"dynamo={dynamo}")


class ScikitLearn(Case):
    def test_pipelines_match(self):
        from skl2onnx import to_onnx
        from sklearn import preprocessing as scalers
        from sklearn.decomposition import PCA
        from sklearn.impute import SimpleImputer
        from sklearn.linear_model import LogisticRegression, Ridge
        from sklearn.neural_network import MLPClassifier, MLPRegressor
        from sklearn.pipeline import make_pipeline

        warnings.simplefilter("ignore")
        for seed in SEEDS:
            random = np.random.default_rng(seed)
            x = (3 + random.normal(size=(60, 4)) * [1, 2, 3, 4]).astype(("f", "d")[seed % 2])
            first = [
                scalers.StandardScaler(),
                scalers.MinMaxScaler(),
                scalers.RobustScaler(),
                scalers.MaxAbsScaler(),
                scalers.Normalizer(),
                PCA(3, whiten=True),
                SimpleImputer(),
                scalers.PolynomialFeatures(),
            ][seed % 8]
            activation = ("relu", "tanh", "logistic", "identity")[seed % 4]
            mlp = {"activation": activation, "max_iter": 30, "random_state": seed}
            for last, y in (
                (MLPRegressor(hidden_layer_sizes=(7, 5), **mlp), x[:, 0]),
                (MLPRegressor(**mlp), x[:, :2]),
                (Ridge(), x[:, :3] ** 2),
                (MLPClassifier(**mlp), random.choice([3, 5, 9], 60)),
                (MLPClassifier(**mlp), random.choice(["no", "yes"], 60)),
                (LogisticRegression(), random.choice(["a", "b", "c"], 60)),
                (LogisticRegression(), random.choice([-1, 1], 60)),
            ):
                with self.subTest(seed=seed, first=first, last=last, y=y[0]):
                    pipeline = make_pipeline(first, last).fit(x, y)
                    expected = [pipeline.predict(x)]
                    if hasattr(last, "classes_"):
                        if y.dtype.kind == "U":
                            expected = [np.searchsorted(last.classes_, expected[0])]
                        expected.append(pipeline.predict_proba(x))
                    ours = self.run_model(to_onnx(pipeline, x[:1]), x).y
                    self.assert_close(ours, columns(expected, len(x)))


if __name__ == "__main__":
    unittest.main()
