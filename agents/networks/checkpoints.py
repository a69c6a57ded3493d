"""Tensors and their JSON metadata in one safetensors file. Nothing is unpickled."""

import hashlib
import json
import re
from collections.abc import Container, Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from o2arc_gym.io.files import PathLike, atomic_write

type Metadata = dict[str, Any]
"""A JSON object."""

FORMAT_VERSION = 2
_METADATA_KEY = "o2arc"
_RENAMED_IN_VERSION_2 = {  # The weights of arch="grid", by the prefix of their names.
    r"(stem|cues|details|tools|modes|summary|pool|pool_norm)": r"encoder.\2",
    r"(slots|past_actions|returns|policy)": r"head.\2",
    r"(action|next_cells|next_tools)": r"decoder.\2",
    r"(encoder|decoder)_bias": r"\2.relations",
    "encoder": "encoder.blocks",
    "history": "head.block",
    "decoder": "decoder.block",
    "decoder_norm": "decoder.norm",
}
_FORMERLY_SHARED_OPTIONS = frozenset(
    {"returns", "context", "demonstrations", "hindsight"}
    | {"discount", "n_step", "expectile", "threshold", "alpha"}
)


def normalize_json(metadata: Mapping[str, object]) -> Metadata:
    """Return ``metadata`` after a JSON round trip: no NumPy values, and lists for tuples."""
    return json.loads(json.dumps(metadata, default=lambda array: array.tolist()))


def write_checkpoint(
    path: PathLike,
    kind: str,
    tensors: Mapping[str, Tensor],
    metadata: Mapping[str, object],
    overwrite: bool,
) -> None:
    """Write a checkpoint atomically, with its format version and checksum.

    Args:
        path: The output file.
        kind: The type of the contents, which ``read_checkpoint`` checks.
        tensors: The tensors by name, on any device.
        metadata: JSON or NumPy values.
        overwrite: Whether to replace an existing file.

    Raises:
        FileExistsError: If ``path`` exists and ``overwrite`` is false.
    """
    tensors = {name: tensor.cpu().contiguous().clone() for name, tensor in tensors.items()}
    metadata = normalize_json({"kind": kind, "format_version": FORMAT_VERSION, **metadata})
    header = {_METADATA_KEY: json.dumps({**metadata, "sha256": compute_digest(tensors, metadata)})}
    with atomic_write(path, overwrite) as file:
        file.write(safetensors.torch.save(tensors, header))


def read_checkpoint(path: Path, kind: str) -> tuple[dict[str, Tensor], Metadata]:
    """Read a checkpoint, and verify its checksum.

    The checksum covers names and values only. Pass the tensors to ``check_tensors`` or
    ``load_weights``, which check their dtypes and shapes.

    Args:
        path: The file.
        kind: The expected type of the contents.

    Returns:
        The CPU tensors, under the current format's names, and the metadata.

    Raises:
        ValueError: If the file is corrupt, has a newer format version, or has another ``kind``.
    """
    try:
        with safe_open(path, "pt") as file:
            metadata = json.loads((file.metadata() or {})[_METADATA_KEY])
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        stored_kind = metadata["kind"]
        version = int(metadata["format_version"])
        stored_digest = metadata.pop("sha256")
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise ValueError(
            f"{path} is damaged, or is not a file from `o2arc train` or Policy.save ({error})"
        ) from None
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{path} has format version {version}, and this release reads up to "
            f"{FORMAT_VERSION}; upgrade o2arc-gym"
        )
    if stored_kind != kind:
        raise ValueError(f"{path} contains {stored_kind!r}; expected {kind!r}")
    if stored_digest != compute_digest(tensors, metadata):
        raise ValueError(f"{path} is damaged: its checksum differs; copy or train it again")
    if version == 1 and metadata.get("config", metadata.get("run"))["arch"] == "grid":
        tensors = {_migrate_tensor_name(name): tensor for name, tensor in tensors.items()}
    return tensors, metadata


def _migrate_tensor_name(name: str) -> str:
    """Convert a weight's or an optimizer state's name from format version 1 to version 2."""
    for pattern, replacement in _RENAMED_IN_VERSION_2.items():
        if match := re.match(rf"(optimizer\.\w+\.|){pattern}\b", name):
            return match[1] + match.expand(replacement) + name[match.end() :]
    return name


def drop_unused_options(stored_options: Metadata, option_names: Container[str]) -> Metadata:
    """Remove other algorithms' options, which earlier releases stored in every agent's config.

    Args:
        stored_options: A config from an agent's checkpoint or resume file.
        option_names: The options of the agent's algorithm.

    Returns:
        A copy without the options that had no effect on the agent.
    """
    return {
        name: value
        for name, value in stored_options.items()
        if name in option_names or name not in _FORMERLY_SHARED_OPTIONS
    }


def check_tensors(
    path: Path, tensors: Mapping[str, Tensor], expected: Mapping[str, Tensor]
) -> None:
    """Check that a file has each expected tensor, with the same dtype and shape.

    Args:
        path: The file, for the error message.
        tensors: The tensors that were read from it.
        expected: Tensors with the required names, dtypes and shapes. Their values are ignored.

    Raises:
        ValueError: If a tensor is missing, or has another dtype or shape.
    """
    for name, expected_tensor in expected.items():
        expected_type = _format_type(expected_tensor)
        stored_type = _format_type(tensors[name]) if name in tensors else "missing"
        if stored_type != expected_type:
            raise ValueError(
                f"{path} is damaged, or is for another network: tensor {name!r} is "
                f"{stored_type}; expected {expected_type}"
            )


def _format_type(tensor: Tensor) -> str:
    return f"{tensor.dtype} with shape {tuple(tensor.shape)}"


def load_weights(path: Path, tensors: Mapping[str, Tensor], network: nn.Module) -> None:
    """Copy a file's tensors into a float32 network.

    Any floating-point dtype is accepted: the checksum is of the values as float32, so it detects
    one floating-point dtype read as another.

    Args:
        path: The file, for the error message.
        tensors: The tensors that ``read_checkpoint`` returned.
        network: The network to modify.

    Raises:
        ValueError: If the names, dtypes or shapes of ``tensors`` differ from the network's.
    """
    weights = {name: _convert_floats(tensor) for name, tensor in tensors.items()}
    expected = network.state_dict()
    check_tensors(path, weights, expected)
    if unknown_names := weights.keys() - expected.keys():
        raise ValueError(f"{path} has tensor {min(unknown_names)!r}, which its network does not")
    network.load_state_dict(weights)


def _convert_floats(tensor: Tensor) -> Tensor:
    return tensor.float() if tensor.is_floating_point() else tensor


def compute_digest(tensors: Mapping[str, Tensor], metadata: Mapping[str, object]) -> str:
    """Compute a checkpoint's checksum. Stored files depend on this exact computation.

    Args:
        tensors: Their names and values are hashed, with floating-point values as float32.
        metadata: JSON values.

    Returns:
        The SHA-256 digest, in hexadecimal.
    """
    sha256 = hashlib.sha256(json.dumps(metadata, sort_keys=True).encode())
    for name in sorted(tensors):
        values = _convert_floats(tensors[name])
        sha256.update(name.encode() + values.cpu().numpy().tobytes())
    return sha256.hexdigest()
