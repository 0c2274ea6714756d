"""Changes that make a model quicker on a CPU. They alter only rounding."""

import math
from typing import Any

import torch
from transformers.activations import GELUTanh

_SCALE = 2 * math.sqrt(2 / math.pi)


class _SigmoidGELU(torch.nn.Module):
    """GELUTanh in half the time: (1 + tanh(y)) / 2 is sigmoid(2y), and torch's tanh is slow."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if torch.is_grad_enabled() or not x.is_contiguous():
            return torch.nn.functional.gelu(x, approximate="tanh")
        # In place and in small parts, since fresh memory costs more than the arithmetic.
        for part in x.view(-1).split(2**17):
            factor = torch.addcmul(x.new_tensor(_SCALE), part, part, value=0.044715 * _SCALE)
            part *= factor.mul_(part).sigmoid_()
        return x


class _OneDNNLinear(torch.nn.Linear):
    """torch multiplies float32 matrices with MKL, which takes twice as long on AMD's CPUs."""

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        if torch.is_grad_enabled() or input.numel() <= self.in_features:
            return super().forward(input)
        return torch.ops.mkldnn._linear_pointwise(input, self.weight, self.bias, "none", [], "")


def tune_for_cpu(model: Any) -> None:
    # A 16-bit type would round too coarsely between the steps above.
    if model.device.type != "cpu" or model.dtype.itemsize < 4:
        return
    for name, module in list(model.named_modules()):
        if isinstance(module, GELUTanh):
            model.set_submodule(name, _SigmoidGELU())
        elif isinstance(module, torch.nn.Conv2d):
            # Otherwise SmolVLM's patches come out transposed, and every layer copies them.
            module.weight.data = module.weight.contiguous(memory_format=torch.channels_last)
        elif type(module) is torch.nn.Linear and _suits_onednn(module.weight):
            module.__class__ = _OneDNNLinear


def _suits_onednn(weight: torch.Tensor) -> bool:
    is_large = weight.numel() >= 2**16  # Or the call costs more than it saves.
    has_both = torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available()
    return is_large and has_both and weight.dtype == torch.float32
