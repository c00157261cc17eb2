"""Derivatives, and a step's gradients through them, against PyTorch in float64."""

import copy
import functools
import subprocess
import tempfile
import unittest
import warnings
from pathlib import Path

import numpy as np
import torch
from models import BIN
from numpy.testing import assert_array_equal
from test_exporters import SEEDS, torch_blocks
from torch import nn

ROWS, INPUTS, WIDTH, WEIGHT = 7, 4, 8, 3
KINKS = (nn.ReLU, nn.ReLU6, nn.LeakyReLU, nn.PReLU, nn.Hardsigmoid, nn.Hardswish)


def network(seed):
    """Each five seeds in a row use every block but those that are imported as convolutions."""
    torch.manual_seed(seed)
    blocks = torch_blocks(WIDTH)[:-3]
    layers = [nn.Linear(INPUTS, WIDTH)]
    for i in np.random.default_rng(seed // 5).permutation(len(blocks))[seed % 5 :: 5]:
        layers += [blocks[i], nn.Linear(WIDTH, WIDTH)]
    net = nn.Sequential(*layers, nn.Tanh(), nn.Linear(WIDTH, (1, 3, 6)[seed % 3])).eval()
    with torch.no_grad():
        for name, tensor in net.state_dict().items():
            if tensor.is_floating_point():
                tensor += (torch.rand_like(tensor) - 0.5 * ("running" not in name)) / 2
        x = torch.randn(100, INPUTS)
        for layer in net:
            if isinstance(layer, nn.Linear):  # or the derivatives would fade with the depth
                layer.weight *= 0.5 / layer(x).std(0).mean()
                layer.bias -= layer(x).mean(0) * 0.9
            x = layer(x)
    return net


def without_kinks(net):
    """A loss on second derivatives is refused through those."""
    return nn.Sequential(*(nn.Identity() if isinstance(part, KINKS) else part for part in net))


def layer_norm(layer, x):
    centred = x - x.mean(1, keepdim=True)
    y = centred / (centred.square().mean(1, keepdim=True) + layer.eps).sqrt()
    return y if layer.weight is None else y * layer.weight + layer.bias


def reference(net):
    """PyTorch's LayerNorm has a wrong third derivative, and its hard sigmoid has no second."""
    exact = copy.deepcopy(net).double()
    for layer in exact:
        if isinstance(layer, nn.LayerNorm):
            layer.forward = functools.partial(layer_norm, layer)
        elif isinstance(layer, nn.Hardsigmoid):
            layer.forward = lambda x: (x / 6 + 0.5).clamp(0, 1)
    return exact


def derivatives(net, x):
    """The outputs, the Jacobian, the second derivatives and the Laplacian."""

    def by_inputs(column):
        return torch.autograd.grad(column.sum(), x, create_graph=True)[0]

    x = x.clone().requires_grad_()
    y = net(x)
    firsts = [by_inputs(column) for column in y.T]
    seconds = [torch.stack([by_inputs(g[:, n])[:, n] for n in range(INPUTS)], 1) for g in firsts]
    second = torch.stack(seconds, 1)
    return y, torch.stack(firsts, 1), second, second.sum(2)


def flat(tensors):
    return np.concatenate([tensor.detach().numpy().ravel() for tensor in tensors])


class Cpu(unittest.TestCase):
    launcher, device = (), "cpu"

    def run_ours(self, net, order, given):
        with tempfile.TemporaryDirectory() as name, warnings.catch_warnings():
            warnings.simplefilter("ignore")
            model, source, results = (Path(name, file) for file in ("net.onnx", "in", "out"))
            names = {"input_names": ["x"], "dynamic_axes": {"x": {0: "N"}}}
            torch.onnx.export(net, (torch.randn(2, INPUTS),), model, dynamo=False, **names)
            flat(given).tofile(source)
            arguments = (model, self.device, ROWS, order, source, results)
            command = list(map(str, (*self.launcher, BIN / "run_derivatives", *arguments)))
            done = subprocess.run(command, capture_output=True, text=True)
            self.assertEqual(done.returncode, 0, done.stderr)
            return np.fromfile(results)

    def assert_close(self, ours, exact, what):
        largest = np.abs(exact).max()
        self.assertGreater(largest, 1e-3, what)
        error = np.abs(ours - exact).max() / largest
        print(f"{what}: {error:.1e} of {largest:.1e}")
        self.assertLess(error, 1e-4, what)

    def assert_gradients(self, before, after, loss, net, what):
        """Names and layouts differ from PyTorch's, so a parameter is known by its value."""
        parameters = list(net.parameters())
        values = flat(parameters)
        exact = flat(
            torch.autograd.grad(loss, parameters, retain_graph=True, materialize_grads=True)
        )
        ours, theirs = np.lexsort((before - after, before)), np.lexsort((exact, values))
        assert_array_equal(before[ours], values[theirs])
        self.assert_close((before - after)[ours], exact[theirs], what)

    def compare(self, net, order):
        exact = reference(net)
        x = torch.randn(ROWS, INPUTS).double()
        arrays = y, jacobian, _, _ = derivatives(exact, x)
        targets, known = torch.randn_like(y), torch.randn_like(jacobian)
        known[torch.rand_like(known) < 0.2] = torch.nan
        errors = torch.where(known.isnan(), 0, jacobian - known.nan_to_num())
        built_in = (y - targets).square().mean() + WEIGHT * errors.square().mean()

        def own_loss(y, jacobian, second, laplacian):
            residual = y * jacobian[..., 0] + jacobian[..., 1:].sum(2).sin() - targets
            if order == 2:
                residual = residual + laplacian - 2 * second[..., 1]
            return residual.square().mean()

        leaves = [array.detach().requires_grad_() for array in arrays]
        gradients = torch.autograd.grad(own_loss(*leaves), leaves, materialize_grads=True)
        rows = torch.cat([targets, known.flatten(1)], 1)
        results = self.run_ours(net, order, [x, rows, *gradients])

        *found, parameters = np.split(results, np.cumsum([array.numel() for array in arrays]))
        names = ("outputs", "Jacobian", "second derivatives", "Laplacian")
        for ours, array, what in zip(found, arrays, names, strict=True):
            self.assert_close(ours, flat([array]), what)
        before, after_built_in, after_own = np.split(parameters, 3)
        self.assert_gradients(before, after_built_in, built_in, exact, "the built-in loss")
        self.assert_gradients(before, after_own, own_loss(*arrays), exact, "a loss of our own")

    def test_derivatives_and_gradients_match(self):
        for seed in SEEDS:
            net = network(seed)
            with self.subTest(seed=seed, order=2):
                self.compare(without_kinks(net).eval(), 2)
            if any(isinstance(part, KINKS) for part in net):
                with self.subTest(seed=seed, order=1):
                    self.compare(net, 1)


class Gpu(Cpu):
    launcher, device = (BIN / "on_gpu", "--sms", 2, "--"), "gpu"


if __name__ == "__main__":
    unittest.main()
