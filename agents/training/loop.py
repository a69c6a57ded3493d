"""``fit``: the training loop, with its schedule, precision, logging, resuming and callbacks."""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn
from tqdm.auto import tqdm

from agents.config import SequenceConfig, validate_option
from agents.networks import checkpoints
from agents.networks.devices import has_bfloat16
from agents.training.optimizer import MuonAdam
from agents.training.resume import ResumeFile
from o2arc_gym.io.extras import require_package
from o2arc_gym.io.files import PathLike

if TYPE_CHECKING:
    from torch.utils.tensorboard import SummaryWriter

type Callback = Callable[[int, dict[str, float]], bool | None]
"""Called with a gradient step's index and its loss terms. Returning True stops training."""

_WARMUP_FRACTION = 0.03
_DECAY_FRACTION = 0.7
_MAX_GRADIENT_NORM = 1.0
_SAVE_SECONDS = 10
_LOG_STEPS = 20


def fit[NetworkT: nn.Module, BatchT](
    network: NetworkT,
    loss: Callable[[NetworkT, BatchT], Tensor | dict[str, Tensor]],
    batches: Callable[[int], BatchT],
    steps: int = SequenceConfig.steps,
    learning_rate: float = SequenceConfig.learning_rate,
    *,
    progress: bool = False,
    log_dir: PathLike | None = None,
    resume: PathLike | None = None,
    run: Mapping[str, object] | None = None,
    after_step: Callable[[NetworkT, int], None] | None = None,
    callback: Callback | None = None,
) -> None:
    """Train ``network`` in place, and leave it in eval mode.

    Args:
        network: Any module. Weights that are frozen, or get no gradient, are not updated.
        loss: Called as ``loss(network, batch)``. It returns a scalar, or named scalars to sum.
        batches: Returns the batch for a step's index, which starts at 0.
        steps: The number of gradient steps.
        learning_rate: The peak of the schedule, which warms up and decays linearly.
        progress: Whether to show a progress bar.
        log_dir: A directory in which the loss terms are written for TensorBoard.
        resume: A file in which progress is saved every ten seconds and at the end. A second call
            resumes from it, and gives the same result as an uninterrupted one.
        run: JSON values that determine ``loss`` and ``batches``. A ``resume`` file must match them.
        after_step: Called as ``after_step(network, step)`` after each update, under
            ``torch.no_grad``. It is part of training, for example to update a target network.
        callback: Called as ``callback(step, losses)`` after that, with the step's index and its
            loss terms as floats; a single loss is named "total". It runs in eval mode and outside
            autocast, and the modes and PyTorch's random state are then restored. A true result
            stops training.

    Raises:
        ValueError: If ``steps`` or ``learning_rate`` is not positive, every weight is frozen, or
            the ``resume`` file is corrupt or from another run.
        TypeError: If ``callback`` is not callable.
        FloatingPointError: If a loss or a gradient is not finite.
    """
    validate_option("steps", steps, int)
    validate_option("learning_rate", learning_rate, float)
    if callback is not None and not callable(callback):
        raise TypeError(f"callback is {callback!r}; expected a function of (step, losses)")
    weights = _list_trainable_weights(network)
    device = weights[0].device
    optimizer = MuonAdam(network)
    # In torch 2.9, a forward pass under no_grad fills autocast's cache with detached copies of the
    # weights. A later pass in the same loss reuses them, and those weights get no gradient.
    autocast = torch.autocast(
        device.type, torch.bfloat16, enabled=has_bfloat16(device), cache_enabled=False
    )
    resume_file = None
    first_step = 0
    if resume is not None:
        run = {**(run or {}), "steps": steps, "learning_rate": learning_rate}
        run |= _describe_initial_state(network, device)
        optimizer_state = {f"optimizer.{name}": value for name, value in optimizer.state.items()}
        resume_file = ResumeFile(resume, run, network.state_dict() | optimizer_state)
        first_step = resume_file.restore()
    last_save_time = time.monotonic()
    progress_bar = tqdm(
        desc="training", total=int(steps), leave=False, disable=not progress, initial=first_step
    )
    network.train()
    with progress_bar, _open_tensorboard(log_dir, first_step) as writer:
        for step in range(first_step, steps):
            with autocast:
                terms = loss(network, batches(step))
            losses, gradient_norm = _compute_gradients(terms, weights)
            total_loss = sum(losses.values())
            if not math.isfinite(gradient_norm + total_loss):
                raise FloatingPointError(
                    f"training diverged at step {step}: the losses are {losses} and the gradient's "
                    f"norm is {gradient_norm}; try a learning_rate below {learning_rate}"
                )
            with autocast:
                optimizer.step(learning_rate * compute_schedule_factor(step, steps))
            if after_step is not None:
                with torch.no_grad():
                    after_step(network, step)

            progress_bar.update()
            if step % _LOG_STEPS == 0:
                progress_bar.set_postfix(loss=f"{total_loss:.3f}", refresh=False)
                _log_losses(writer, losses, step)
            should_stop = step + 1 == steps
            if callback is not None:
                with _isolate_evaluation(network, device):
                    should_stop |= bool(callback(step, losses))
            if resume_file and (should_stop or time.monotonic() - last_save_time > _SAVE_SECONDS):
                resume_file.save(step + 1)
                last_save_time = time.monotonic()
            if should_stop:
                break
    network.eval()


def compute_schedule_factor(step: int, step_count: int) -> float:
    """Return the fraction of the peak learning rate at index ``step`` of ``step_count`` steps."""
    completed_fraction = (step + 0.5) / step_count
    return min(completed_fraction / _WARMUP_FRACTION, 1, (1 - completed_fraction) / _DECAY_FRACTION)


def _list_trainable_weights(network: nn.Module) -> list[nn.Parameter]:
    weights = {name: weight for name, weight in network.named_parameters() if weight.requires_grad}
    if not weights:
        raise ValueError("every weight is frozen; call requires_grad_() on those to train")
    # The order determines how the gradient norm is rounded. Published runs used this one.
    names = sorted(weights, key=lambda name: name.endswith(("weight", "bias")))
    return [weights[name] for name in names]


def _describe_initial_state(network: nn.Module, device: torch.device) -> dict[str, object]:
    """Return what else determines a run's result. Resume files store these keys."""
    parameters = network.named_parameters()
    return {
        "starting point": checkpoints.compute_digest(network.state_dict(), {})[:16],
        "frozen part": [name for name, weight in parameters if not weight.requires_grad],
        "device": device.type,
        "precision": "bfloat16" if has_bfloat16(device) else "float32",
        "number of threads": torch.get_num_threads(),
    }


def _compute_gradients(
    terms: Tensor | dict[str, Tensor], weights: list[nn.Parameter]
) -> tuple[dict[str, float], float]:
    """Set the clipped gradients of ``weights``; return the terms' values and the unclipped norm."""
    terms = terms if isinstance(terms, dict) else {"total": terms}
    for weight in weights:
        weight.grad = None
    torch.stack(list(terms.values())).sum().backward()
    gradient_norm = nn.utils.clip_grad_norm_(weights, _MAX_GRADIENT_NORM).item()
    return {name: term.item() for name, term in terms.items()}, gradient_norm


@contextmanager
def _isolate_evaluation(network: nn.Module, device: torch.device) -> Iterator[None]:
    """Run the block in eval mode, and restore each module's mode and PyTorch's random state."""
    modes = [(module, module.training) for module in network.modules()]
    accelerators = [] if device.type == "cpu" else [device]
    network.eval()
    try:
        with torch.random.fork_rng(accelerators, device_type=device.type):
            yield
    finally:
        for module, is_training in modes:
            module.training = is_training


def _open_tensorboard(
    log_dir: PathLike | None, first_step: int
) -> AbstractContextManager[SummaryWriter | None]:
    if log_dir is None:
        return nullcontext()
    require_package("tensorboard", "experiments", "Logging")
    from torch.utils.tensorboard import SummaryWriter

    return SummaryWriter(str(log_dir), purge_step=first_step or None, flush_secs=_SAVE_SECONDS)


def _log_losses(writer: SummaryWriter | None, losses: dict[str, float], step: int) -> None:
    if writer is not None:
        for name, value in losses.items():
            writer.add_scalar(f"loss/{name}", value, step)
