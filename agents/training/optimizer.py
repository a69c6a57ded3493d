"""The optimizer: Muon for the matrices of blocks and convolutions, and Adam for other weights."""

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from agents.encoders import TransformerBlock
from agents.networks.convolutions import ConvBlock

_MOMENTUM = 0.9
_WEIGHT_DECAY = 0.1
_NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.7750, 2.0315)
_NEWTON_SCHULZ_STEPS = 5


class MuonAdam:
    """Muon (Jordan et al. 2024), with updates scaled to Adam's so that both use one learning rate.

    ``torch.optim.Muon`` updates matrices one at a time, which took a quarter of each step on these
    small networks; here matrices of one shape are batched.

    Args:
        network: The module to train. Weights that are frozen, or have no gradient, are skipped.

    Attributes:
        state: The moments as plain tensors, so that they can be stored without pickle. Resume
            files store the keys.
    """

    def __init__(self, network: nn.Module) -> None:
        matrix_ids = {
            id(weight)
            for module in network.modules()
            if isinstance(module, TransformerBlock | ConvBlock | nn.Conv2d)
            for weight in module.parameters()
            if weight.ndim > 1
        }
        self._muon_weights: dict[str, list[Tensor]] = {}
        self._adam_weights: dict[str, Tensor] = {}
        self.state: dict[str, Tensor] = {}
        for name, weight in network.named_parameters():
            if not weight.requires_grad:
                continue
            if id(weight) in matrix_ids:
                shape_key = "x".join(map(str, weight.shape))
                self._muon_weights.setdefault(shape_key, []).append(weight)
            else:
                self._adam_weights[name] = weight
                self.state[f"mean.{name}"] = torch.zeros_like(weight)
                self.state[f"square.{name}"] = torch.zeros_like(weight)
                self.state[f"count.{name}"] = torch.zeros((), device=weight.device)
        for shape_key, weights in self._muon_weights.items():
            self.state[shape_key] = torch.zeros_like(torch.stack(weights).flatten(2))

    @torch.no_grad()
    def step(self, learning_rate: float) -> None:
        """Update the weights and ``state`` in place. Under autocast, Muon uses bfloat16."""
        self._apply_muon(learning_rate)
        self._apply_adam(learning_rate)

    def _apply_muon(self, learning_rate: float) -> None:
        for shape_key, weights in self._muon_weights.items():
            gradients = torch.stack([_get_gradient_or_zeros(weight) for weight in weights]).flatten(
                2
            )
            momentum = self.state[shape_key].lerp_(gradients, 1 - _MOMENTUM)
            updates = _orthogonalize_matrices(gradients.lerp(momentum, _MOMENTUM))
            scale = 0.2 * max(updates.shape[1:]) ** 0.5
            for weight, update in zip(weights, updates, strict=True):
                if weight.grad is not None:
                    weight.mul_(1 - learning_rate * _WEIGHT_DECAY)
                    weight.sub_(update.reshape(weight.shape), alpha=learning_rate * scale)

    def _apply_adam(self, learning_rate: float) -> None:
        gradients = {
            name: weight.grad.contiguous()
            for name, weight in self._adam_weights.items()
            if weight.grad is not None
        }
        adam(
            params=[self._adam_weights[name] for name in gradients],
            grads=list(gradients.values()),
            exp_avgs=[self.state[f"mean.{name}"] for name in gradients],
            exp_avg_sqs=[self.state[f"square.{name}"] for name in gradients],
            max_exp_avg_sqs=[],
            state_steps=[self.state[f"count.{name}"] for name in gradients],
            fused=all(gradient.is_cpu or gradient.is_cuda for gradient in gradients.values()),
            amsgrad=False,
            beta1=0.9,
            beta2=0.98,
            lr=learning_rate,
            weight_decay=0,
            eps=1e-8,
            maximize=False,
        )


def _get_gradient_or_zeros(weight: Tensor) -> Tensor:
    return torch.zeros_like(weight) if weight.grad is None else weight.grad


def _orthogonalize_matrices(x: Tensor) -> Tensor:
    """Approximately orthogonalize (N, rows, cols) matrices by Newton-Schulz iteration."""
    if x.shape[1] > x.shape[2]:
        return _orthogonalize_matrices(x.mT).mT
    linear, cubic, quintic = _NEWTON_SCHULZ_COEFFICIENTS
    x = x / (x.norm(dim=(1, 2), keepdim=True) + 1e-7)
    for _ in range(_NEWTON_SCHULZ_STEPS):
        gram = x @ x.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic)
        x = torch.baddbmm(x, polynomial, x, beta=linear)
    return x
