"""The science workloads in PyTorch, for torch_peer.py. As in mgpu, a call includes converting and
standardising the arrays, and copying those that are on the host."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from science import Problem, Side, make_problem, run_hidden
from torch.nn import functional
from workloads import LEARNING_RATE, Trial, Workload

Work = Callable[[], None]

ACTIVATIONS: dict[str, Callable[[Any], Any]] = {
    "relu": torch.relu_,
    "tanh": torch.tanh_,
    "gelu": functional.gelu,
    "elu": functional.elu_,
}
MOST_FLOATS = 1 << 30  # in a layer of an ensemble; more rows go through it in parts


class Units:
    """Between one side's units and the network's. Floats are in the network's already."""

    def __init__(self, side: Side, device: str) -> None:
        self.converts = side.mean is not None
        if self.converts:
            self.mean = torch.tensor(side.mean, device=device)
            self.deviation = torch.tensor(side.deviation, device=device)
            self.reciprocal = 1 / self.deviation

    def standardize(self, array: Any) -> Any:
        return (array - self.mean).mul_(self.reciprocal).float() if self.converts else array

    def restore(self, array: Any) -> Any:
        return torch.addcmul(self.mean, array, self.deviation) if self.converts else array


class Surrogate:
    """With doubles, the first and last products take and give the transpose, which saves copies."""

    def __init__(self, p: Problem, device: str) -> None:
        def parameter(array: Any) -> Any:
            return torch.tensor(array.copy(order="C"), device=device, requires_grad=True)

        self.w = p.w
        self.layers = [
            (parameter(kernel.swapaxes(-1, -2)), parameter(bias)) for kernel, bias in p.layers
        ]
        self.activation, self.transposed = ACTIVATIONS[p.w.activation], p.w.in_doubles
        self.inputs, self.targets = Units(p.x, device), Units(p.y, device)

    def mean_of_members(self, x: Any) -> Any:
        """A layer is one batched product."""

        def dense(x: Any, weight: Any, bias: Any) -> Any:
            return torch.baddbmm(bias, x, weight.mT)

        x = x.expand(self.w.members, *x.shape)
        x = run_hidden(self.w, self.layers, x, dense, self.activation)
        return dense(x, *self.layers[-1]).mean(dim=0)

    def forward(self, x: Any) -> Any:
        x = self.inputs.standardize(x)
        x = x.T if self.transposed else x
        if self.w.members > 1:
            y = self.mean_of_members(x)
            return y.T if self.transposed else y
        x = run_hidden(self.w, self.layers, x, functional.linear, self.activation)
        weight, bias = self.layers[-1]
        if self.transposed:
            return torch.addmm(bias[:, None], weight, x.T)
        return functional.linear(x, weight, bias)

    def predict(self, x: Any) -> Any:
        return self.targets.restore(self.forward(x))

    def loss(self, x: Any, y: Any) -> Any:
        return functional.mse_loss(self.forward(x), self.targets.standardize(y))


class Session:
    """A surrogate with its arrays. Its outputs are in `outputs`."""

    def __init__(self, p: Problem, device: str, compiled: bool, capturable: bool) -> None:
        self.p, self.model = p, Surrogate(p, device)
        self.host_x, self.host_y = torch.from_numpy(p.x.values), torch.from_numpy(p.y.values)
        self.x, self.y = self.host_x.to(device), self.host_y.to(device)
        self.outputs = self.y
        build: Any = partial(torch.compile, dynamic=False) if compiled else lambda f: f
        self.outputs_of, self.loss_of = build(self.model.predict), build(self.model.loss)
        parameters = [tensor for layer in self.model.layers for tensor in layer]
        self.adam = torch.optim.Adam(parameters, LEARNING_RATE, fused=True, capturable=capturable)

    def predict(self) -> None:
        with torch.no_grad():
            w, axis = self.p.w, int(self.p.w.in_doubles)
            most = 1 << (MOST_FLOATS // (w.members * max(w.widths))).bit_length() - 1
            if w.members == 1 or w.batch <= most:
                self.outputs = self.outputs_of(self.x)
            else:
                parts = [self.outputs_of(part) for part in self.x.split(most, axis)]
                self.outputs = torch.cat(parts, axis)

    def step(self) -> None:
        self.adam.zero_grad()
        self.loss_of(self.x, self.y).backward()
        self.adam.step()

    def from_host(self, work: Work, training: bool) -> None:
        """A graph cannot hold copies of pageable memory, so they go around it."""
        self.x.copy_(self.host_x)
        if training:
            self.y.copy_(self.host_y)
        work()
        if not training:
            self.host_y.copy_(self.outputs)

    def score(self) -> float:
        with torch.no_grad():
            return float(self.model.loss(self.x, self.y))

    def predicts_rightly(self) -> bool:
        outputs = self.host_y if self.p.w.layout == "host-doubles" else self.outputs
        return self.p.has_outputs(outputs.cpu().numpy())


def check_of_training(session: Session) -> Callable[[Work], bool]:
    """The network must start as the float64 one, and the timed step must lower its loss. Adam's
    first steps overshoot on a wide network, so that may take a few more."""
    with torch.no_grad():
        starts_right = session.p.has_outputs(session.model.predict(session.x).cpu().numpy())
    first_loss = session.score()

    def lowers_loss(step: Work) -> bool:
        for _ in range(30):
            if session.score() < first_loss:
                return starts_right
            step()
        return False

    return lowers_loss


def calls_between_waits(w: Workload) -> int:
    """On a GPU: enough that the wait is a small part of them."""
    multiply_adds = w.batch * w.members * sum(m * n for m, n in w.kernels)
    return max(1, min(64, 10**11 // multiply_adds))


def prepare(
    device: str, w: Workload, training: bool, compiled: bool, record: Callable[[Work], Work] | None
) -> Trial:
    """`record` makes a CUDA graph of one call."""
    on_gpu = device == "gpu"
    session = Session(make_problem(w), "cuda" if on_gpu else "cpu", compiled, bool(record))
    check = check_of_training(session) if training else None
    work: Work = session.step if training else session.predict
    if record:
        work = record(work)
    if w.layout == "host-doubles":
        work = partial(session.from_host, work, training)
    calls = calls_between_waits(w) if on_gpu else 1

    def run() -> None:
        for _ in range(calls):
            work()
        if on_gpu:
            torch.cuda.synchronize()

    return Trial(run, calls, partial(check, work) if check else session.predicts_rightly)
