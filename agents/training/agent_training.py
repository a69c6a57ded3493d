"""``train``: from a dataset and options to a trained ``Policy``."""

import dataclasses
import hashlib
import inspect
import warnings
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, Protocol

import numpy as np

from agents.algorithms import ALGORITHMS, resolve_config
from agents.config import AgentConfig
from agents.inference.policy import Policy
from agents.networks import checkpoints
from agents.networks.base import AgentNetwork
from agents.networks.devices import resolve_device
from agents.training.loop import Callback, fit
from o2arc_gym.io.files import PathLike
from traces.dataset import Dataset
from traces.episode import Episode

_INHERITED_OPTIONS = ("arch", "background")
_ARCHITECTURE_OPTIONS = (
    "arch",
    "pnp",
    "context",
    "width",
    "depth",
    "demonstrations",
    "task_features",
    "goals",
    "resizable",
)


class PolicyCallback(Protocol):
    """A callback of ``train`` that also receives the policy that is being trained."""

    def __call__(self, step: int, losses: dict[str, float], /, *, policy: Policy) -> bool | None:
        """Inspect the run after gradient step ``step``; return True to stop it."""


def train(
    data: Dataset | Iterable[Episode],
    *,
    device: str = "cpu",
    progress: bool = False,
    resume: PathLike | None = None,
    log_dir: PathLike | None = None,
    start_from: Policy | None = None,
    callback: Callback | PolicyCallback | None = None,
    **options: object,
) -> Policy:
    """Train an agent. One seed gives the same weights on one kind of CPU and number of threads.

    Args:
        data: A dataset, or a list of episodes.
        device: A PyTorch device.
        progress: Whether to show a progress bar.
        resume: A file in which progress is saved, and from which a second call resumes.
        log_dir: A directory for TensorBoard logs.
        start_from: An agent of the same architecture whose weights initialize the network. Its
            frozen weights stay frozen. It is not modified.
        callback: As in ``fit``. If it has a parameter named ``policy``, it also receives the
            current policy, which shares its weights with the network in training.
        **options: ``agent``, the algorithm's name, and any fields of that algorithm's config.

    Returns:
        The trained policy.

    Raises:
        ValueError: If ``data`` is empty or unsuitable for the algorithm, an option is invalid, or
            ``start_from`` or the ``resume`` file does not match the run.
        FloatingPointError: If a loss or a gradient is not finite.
    """
    data = data if isinstance(data, Dataset) else Dataset(data)
    if not len(data):
        raise ValueError("the dataset has no episodes to train on")
    if start_from is not None:
        options = _inherit_options(options, start_from.config)
    config = resolve_config(data, options)
    algorithm = ALGORITHMS[config.agent]
    network = algorithm.build_seeded_network(config).to(resolve_device(device))
    fingerprints = data.fingerprints()
    if start_from is not None:
        _copy_weights(start_from, network)
        if start_from.seen is not None:
            fingerprints = np.union1d(fingerprints, start_from.seen)
    policy = Policy(network, _describe_dataset(data), fingerprints)
    training_data = data if data.successes.all() else data.without_answers()
    fit(
        network,
        algorithm.compute_loss,
        algorithm.build_sampler(training_data, config),
        config.steps,
        config.learning_rate,
        progress=progress,
        log_dir=log_dir,
        resume=resume,
        run=None if resume is None else dataclasses.asdict(config) | _compute_digests(data),
        after_step=algorithm.finish_step,
        callback=None if callback is None else _bind_policy(callback, policy),
    )
    return policy


def _inherit_options(options: dict[str, object], config: AgentConfig) -> dict[str, object]:
    inherited = {name: options.get(name) or getattr(config, name) for name in _INHERITED_OPTIONS}
    if config.resizable:
        inherited["resizable"] = True
    return options | inherited


def _copy_weights(source: Policy, network: AgentNetwork[Any]) -> None:
    """Copy the weights of ``source``, and which of them are frozen, into ``network``."""
    for name in _ARCHITECTURE_OPTIONS:
        source_value = getattr(source.config, name)
        expected = getattr(network.config, name)
        if source_value != expected:
            raise ValueError(
                f"start_from has {name}={source_value!r}, not {expected!r}; "
                f"pass {name}={source_value!r}, or start from another agent"
            )
    network.load_state_dict(source.network.state_dict())
    frozen_names = {
        name for name, weight in source.network.named_parameters() if not weight.requires_grad
    }
    for name, weight in network.named_parameters():
        weight.requires_grad_(name not in frozen_names)
    if source.seen is None:
        warnings.warn(
            "start_from has format version 1, which does not store the real test pairs that it "
            "was trained on, so evaluate will exclude only those in the new data; retrain it if "
            "its data had any",
            stacklevel=3,
        )


def _bind_policy(callback: Callable[..., bool | None], policy: Policy) -> Callback:
    """Return ``callback``, with its parameter ``policy`` bound if it has one."""
    try:
        parameters = inspect.signature(callback).parameters
    except TypeError, ValueError:  # It is a built-in function, or ``fit`` will reject it.
        return callback
    if "policy" not in parameters:
        return callback
    # A copy, so that actions sampled in the callback do not advance the result's generator.
    return partial(callback, policy=policy.seeded(policy.config.seed))


def _describe_dataset(data: Dataset) -> checkpoints.Metadata:
    """Return the value of ``Policy.trained_on``."""
    info = data.info.to_json()
    return checkpoints.normalize_json(
        {
            "dataset": info["name"],
            **{key: info[key] for key in ("env_id", "split", "seed", "recipes")},
            "episodes": len(data),
            "shapes": np.unique(data.columns.shapes, axis=0).tolist(),
        }
    )


def _compute_digests(data: Dataset) -> dict[str, str]:
    """Hash ``data`` for a resume file. Format 1 stores only "data": the grids and the actions."""
    sha256 = hashlib.sha256(b"".join(column.tobytes() for column in data.columns[:5]))
    return {"data": sha256.hexdigest()[:16], "data with its task ids": data.digest()[:16]}
