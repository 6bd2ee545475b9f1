"""ReLU networks with a hand-written backward pass.

At SAC's sizes, autograd's bookkeeping and a call per tensor cost as much as the arithmetic. Here
all the weights of an ensemble are one flat tensor, and a layer is one batched matmul.
"""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor

from azsup_trainers.common.device import Compute

_relu_backward = torch.ops.aten.threshold_backward.grad_input


class Ensemble:
    """`count` networks of one shape, which all get the same input.

    Only the layers from hidden to hidden use `compute`'s precision. They are nearly all the work,
    and 8 bits are too few for an observation or a Q value.
    """

    def __init__(self, sizes: Sequence[int], count: int, compute: Compute) -> None:
        self.sizes, self._count = tuple(sizes), count
        total = count * sum((inputs + 1) * outputs for inputs, outputs in pairwise(sizes))
        self.flat = torch.zeros(total, device=compute.device)
        self.grad = torch.zeros_like(self.flat)
        self._rounded = self.flat.to(compute.dtype)  # In fp32, the same tensor.
        self.layers, self._grads = self._split(self.flat), self._split(self.grad)
        self._working = self._split(self._rounded)
        self._working[0], self._working[-1] = self.layers[0], self.layers[-1]
        self._buffers: dict[tuple[str, int, int], Tensor] = {}

    def _split(self, flat: Tensor) -> list[tuple[Tensor, Tensor]]:
        """Each layer's weight [count, outputs, inputs] and bias [count, 1, outputs].

        With the weights the other way round, MKL is eight times slower on the thin last layer.
        """
        shapes = [
            each for inputs, out in pairwise(self.sizes) for each in ((out, inputs), (1, out))
        ]
        pieces = flat.split([self._count * rows * columns for rows, columns in shapes])
        views = [piece.view(-1, *shape) for piece, shape in zip(pieces, shapes, strict=True)]
        return list(zip(views[::2], views[1::2], strict=True))

    def initialise(self, generator: torch.Generator) -> None:
        """As `nn.Linear` does."""
        for weight, bias in self.layers:
            bound = weight.shape[2] ** -0.5
            for tensor in (weight, bias):
                tensor.uniform_(-bound, bound, generator=generator)
        self.changed()

    def load(self, flat: Tensor) -> None:
        self.flat.copy_(flat)
        self.changed()

    def changed(self) -> None:
        """Call after writing to `flat`."""
        if self._rounded is not self.flat:
            self._rounded.copy_(self.flat)

    def copies(self) -> list[Tensor]:
        """The weights, in each precision that they are kept in."""
        return [self.flat] if self._rounded is self.flat else [self.flat, self._rounded]

    def __call__(self, inputs: Tensor) -> Tensor:
        """[batch, inputs] to [count, batch, outputs]."""
        return self.forward(inputs, reuse=False)[0]

    def forward(self, inputs: Tensor, reuse: bool = True) -> tuple[Tensor, list[Tensor]]:
        """The output, and each layer's input for `backward`, which the next call overwrites."""
        x, trace = inputs.expand(self._count, -1, -1), list[Tensor]()
        for index, (weight, bias) in enumerate(self._working):
            if index:
                x = x.relu_() if x.dtype == weight.dtype else x.to(weight.dtype).relu_()
            trace.append(x)
            is_hidden = index + 1 < len(self._working)
            out = self._buffer("output", index, x, bias.shape[2]) if reuse and is_hidden else None
            x = torch.baddbmm(bias, x, weight.mT, out=out)
        return x, trace

    def backward(self, trace: Sequence[Tensor], grad: Tensor) -> None:
        """Fill `self.grad`, given the gradient of the output."""
        for index in reversed(range(len(trace))):
            weight_grad, bias_grad = self._grads[index]
            if grad.dtype == weight_grad.dtype:
                torch.bmm(grad.mT, trace[index], out=weight_grad)
            else:
                weight_grad.copy_(torch.bmm(grad.mT, trace[index]))
            torch.sum(grad, 1, keepdim=True, dtype=bias_grad.dtype, out=bias_grad)
            if index:
                grad = self._through(index, trace, grad)

    def input_gradient(self, trace: Sequence[Tensor], grad: Tensor, first: int) -> Tensor:
        """The gradient of the inputs from column `first` on. No weight's gradient is computed."""
        for index in reversed(range(1, len(trace))):
            grad = self._through(index, trace, grad)
        weight = self._working[0][0][:, :, first:].mT.contiguous()
        return torch.bmm(weight, grad.mT).sum(0).T

    def _through(self, index: int, trace: Sequence[Tensor], grad: Tensor) -> Tensor:
        """From the gradient of a layer's output to that of the layer before."""
        weight = self._working[index][0]
        multiply = torch.mul if weight.shape[1] == 1 else torch.bmm
        grad = multiply(grad, weight, out=self._buffer("grad", index, grad, weight.shape[2]))
        _relu_backward(grad, trace[index], 0, grad_input=grad)
        dtype = trace[index - 1].dtype
        return grad if grad.dtype == dtype else grad.to(dtype)

    def free_buffers(self) -> None:
        self._buffers.clear()

    def _buffer(self, kind: str, index: int, like: Tensor, width: int) -> Tensor:
        """malloc hands blocks of this size back to the system, and new ones cost page faults."""
        key = (kind, index, like.shape[1])
        if key not in self._buffers:
            self._buffers[key] = like.new_empty(*like.shape[:2], width)
        return self._buffers[key]
