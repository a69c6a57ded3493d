"""Pretraining the few-shot network, and saving and loading its weights."""

from pathlib import Path

from agents.networks import checkpoints
from agents.networks.devices import resolve_device, use_seed
from agents.pretrained.curriculum import Curriculum, generate_tasks
from agents.pretrained.network import FewShotNetwork, compute_loss
from agents.shipped import PRETRAINED_NETWORK_PATH
from agents.training import fit
from o2arc_gym.grids import validate_int
from o2arc_gym.io.files import PathLike

_CHECKPOINT_KIND = "pretrained network"
_DEFAULT_STEPS = 40_000
_BATCH_CELL_COUNT = 2400
_LEARNING_RATE = 0.003


def pretrain(
    steps: int = _DEFAULT_STEPS,
    *,
    features: bool = True,
    seed: int = 0,
    device: str = "cpu",
    progress: bool = False,
    resume: PathLike | None = None,
) -> FewShotNetwork:
    """Generate tasks, and train a new network on them. It requires RE-ARC.

    Args:
        steps: The number of gradient steps. The amount of generated data is proportional to it.
        features: Whether the network reads the hand-engineered cell features.
        seed: The seed of the initial weights, the tasks and the batches.
        device: The PyTorch device.
        progress: Whether to show a progress bar.
        resume: A file in which training state is saved periodically. If it exists, training resumes
            from it and gives the same weights as an uninterrupted run.

    Returns:
        The trained network, in evaluation mode.

    Raises:
        ValueError: If ``steps``, ``seed`` or ``device`` is invalid, or ``resume`` belongs to a run
            with other settings.
    """
    steps = validate_int(steps, "steps")
    seed = validate_int(seed, "seed", 0)
    torch_device = resolve_device(device)
    with use_seed(seed):
        network = FewShotNetwork(features=bool(features)).to(torch_device)
    tasks_by_kind = generate_tasks(seed, steps / _DEFAULT_STEPS)
    curriculum = Curriculum(tasks_by_kind, _BATCH_CELL_COUNT, seed, torch_device)
    fit(
        network,
        compute_loss,
        curriculum,
        steps,
        _LEARNING_RATE,
        progress=progress,
        resume=resume,
        run={"seed": seed, **network.config},
    )
    return network


def save(network: FewShotNetwork, path: PathLike, *, overwrite: bool = False) -> None:
    """Write a network's weights and config to a safetensors file, atomically.

    Args:
        network: The network to save.
        path: The output file.
        overwrite: Whether an existing file may be replaced.

    Raises:
        FileExistsError: If ``path`` exists and ``overwrite`` is False.
    """
    metadata = {"config": network.config}
    checkpoints.write_checkpoint(path, _CHECKPOINT_KIND, network.state_dict(), metadata, overwrite)


def load(path: PathLike = PRETRAINED_NETWORK_PATH, device: str = "cpu") -> FewShotNetwork:
    """Read a network from a file.

    Args:
        path: A file from ``save``; by default the network that ships with the package.
        device: The PyTorch device to move it to.

    Returns:
        The network, in evaluation mode.

    Raises:
        FileNotFoundError: If ``path`` does not exist.
        ValueError: If the file is corrupt or is not a pretrained network, or ``device`` is
            unavailable.
    """
    path = Path(path).expanduser()
    tensors, metadata = checkpoints.read_checkpoint(path, _CHECKPOINT_KIND)
    with use_seed(0):  # keeps initialization from advancing the caller's random state
        network = FewShotNetwork(**metadata["config"])
    checkpoints.load_weights(path, tensors, network)
    return network.to(resolve_device(device)).eval()
