"""A network's device, precision, thread count and seed."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch
from llvmlite.binding import get_host_cpu_features

_SEED_LOCK = threading.Lock()  # PyTorch has one generator, and a Dask worker has several threads.


@contextmanager
def use_seed(seed: int) -> Iterator[None]:
    """Seed PyTorch's CPU generator with ``seed`` in the block, and restore its state afterwards."""
    with _SEED_LOCK, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


@contextmanager
def use_one_thread() -> Iterator[None]:
    """Run PyTorch on one thread in the block, so that rounding is independent of the core count."""
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(thread_count)


def resolve_device(name: str | torch.device) -> torch.device:
    """Check that a device is usable.

    Args:
        name: A PyTorch device, such as "cpu" or "cuda:0".

    Returns:
        The device.

    Raises:
        ValueError: If a tensor cannot be allocated on it.
    """
    try:
        device = torch.device(name)
        torch.zeros(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError, TypeError) as error:
        cause = str(error).splitlines()[0]
        raise ValueError(f"cannot use device {name!r} ({cause}); 'cpu' always works") from None
    return device


@cache
def has_bfloat16(device: torch.device) -> bool:
    """Return whether ``device`` has native bfloat16, which training uses. Inference is float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and get_host_cpu_features().get("avx512bf16", False)
