"""Features extractors for dict observations, for Stable-Baselines3's "MultiInputPolicy"."""

import math
import warnings
from typing import NamedTuple, override

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.preprocessing import get_flattened_obs_dim
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import Tensor, nn
from torch.nn.functional import one_hot

from o2arc_gym.grids import EMPTY, NUM_COLORS
from o2arc_gym.symmetry import SWAP_AXES, Symmetry

# Saved models have their input channels in this order.
_SYMMETRIES = [Symmetry(bits) for bits in (0, 2, 1, 3, 4, 5, 6, 7)]
_REQUIRED_KEYS = {"grid", "input", "selection", "cursor", "pen", "mode"}
_PIECE_KEYS = {"under", "piece", "box"}
_COLOR_KEYS = {"under", "piece", "achieved_goal", "desired_goal", "demo_inputs", "demo_targets"}
_COLOR_CLASS_COUNT = EMPTY + 1
_MASK_CHANNEL_COUNT = 3  # the selection, the cells of the pen's color, and the cursor
_OBJECT_CHANNEL_COUNT = 2  # whether a cell has the same object as its upper and left neighbors


class _InputFeatures(NamedTuple):
    """The encoding of a batch of puzzle inputs.

    Attributes:
        cell_features: (N, H, W, channels), for the convolution.
        global_features: (N, features), for the linear layer.
    """

    cell_features: Tensor
    global_features: Tensor


class ConvExtractor(BaseFeaturesExtractor):
    """One 3x3 convolution and one linear layer, with no task-specific features.

    It reads every key of the observation. Color grids with the shape of ``grid`` are input channels
    of the convolution. Other keys are flattened into the linear layer that follows it.

    Args:
        observation_space: A space with at least the env's own ``grid``, ``input``, ``selection``,
            ``cursor``, ``pen`` and ``mode``.
        features_dim: The size of the output.
        channels: The convolution's output channel count.

    Attributes:
        cells: The convolution. Saved models store this name.
        mix: The linear layer. Saved models store this name.

    Raises:
        ValueError: If the observations are flat, one-hot or stacked, or lack a required key.
    """

    def __init__(
        self, observation_space: spaces.Dict, features_dim: int = 64, channels: int = 16
    ) -> None:
        super().__init__(observation_space, features_dim)
        subspaces = getattr(observation_space, "spaces", {})
        if "grid" not in subspaces or len(subspaces["grid"].shape) != 2:
            raise ValueError(
                f"{type(self).__name__} requires a Dict space whose grid has shape (H, W), but "
                f"observation_space is {observation_space}; remove flat, one-hot and stack wrappers"
            )
        missing_keys = sorted(_REQUIRED_KEYS - subspaces.keys())
        if missing_keys:
            raise ValueError(f"observation_space lacks the keys {missing_keys}; add them to keys=")
        frame = subspaces["grid"].shape

        self._plane_keys: list[str] = []
        self._flat_keys: list[str] = []
        optional_channel_count = 0
        optional_feature_count = 0
        if "desired_goal" in subspaces:
            optional_channel_count += 1  # its comparison with the grid
        for key in sorted(subspaces.keys() - _REQUIRED_KEYS - {"objects"}):
            shape = subspaces[key].shape
            if key in _COLOR_KEYS and shape[-2:] == frame:
                self._plane_keys.append(key)
                optional_channel_count += math.prod(shape[:-2]) * _COLOR_CLASS_COUNT
            else:
                self._flat_keys.append(key)
                class_count = _COLOR_CLASS_COUNT if key in _COLOR_KEYS else 1
                optional_feature_count += get_flattened_obs_dim(subspaces[key]) * class_count

        dummy_grids = torch.zeros(1, *frame)
        cell_features, global_features = self._encode_input(dummy_grids, dummy_grids)
        base_channel_count = _COLOR_CLASS_COUNT + cell_features.shape[-1] + _MASK_CHANNEL_COUNT
        if "objects" in subspaces:
            base_channel_count += _OBJECT_CHANNEL_COUNT
        mode_count = int(subspaces["mode"].n)
        base_feature_count = (
            channels * math.prod(frame) + global_features.shape[-1] + NUM_COLORS + mode_count
        )

        convolution = nn.Conv2d(base_channel_count + optional_channel_count, channels, 3, padding=1)
        self.cells = nn.Sequential(convolution, nn.ReLU(), nn.Flatten())
        linear = nn.Linear(base_feature_count + optional_feature_count, features_dim)
        self.mix = nn.Sequential(linear, nn.ReLU())
        self._base_input_sizes = {"cells.0": base_channel_count, "mix.0": base_feature_count}
        self.register_load_state_dict_pre_hook(ConvExtractor._match_saved_inputs)

    def _match_saved_inputs(self, state_dict: dict[str, Tensor], prefix: str, *_: object) -> None:
        """Stop reading the optional keys if ``state_dict`` has no weights for them.

        The parameters are resized in place, so that a saved optimizer state also fits them.
        """
        for name, input_size in self._base_input_sizes.items():
            saved_weight = state_dict.get(f"{prefix}{name}.weight")
            if saved_weight is None or saved_weight.shape[1] != input_size:
                return
        for name, input_size in self._base_input_sizes.items():
            weight = self.get_parameter(f"{name}.weight")
            weight.data = weight.data[:, :input_size].clone()
        unread_keys = sorted({*self._plane_keys, *self._flat_keys} - _PIECE_KEYS)
        if unread_keys:
            warnings.warn(
                f"the saved {type(self).__name__} has no weights for the observation keys "
                f"{unread_keys}, so it ignores them; train a new model to use them",
                stacklevel=2,
            )
        self._plane_keys = []
        self._flat_keys = []

    def _encode_input(self, grids: Tensor, inputs: Tensor) -> _InputFeatures:
        """Encode (N, H, W) ``inputs`` as one-hot colors, with no global features."""
        return _InputFeatures(
            cell_features=one_hot(inputs.long(), _COLOR_CLASS_COUNT),
            global_features=inputs.new_zeros(len(inputs), 0),
        )

    def forward(self, observations: dict[str, Tensor]) -> Tensor:
        """Compute the features of a batch.

        Args:
            observations: N observations after Stable-Baselines3's preprocessing, which converts
                all keys to float, and one-hot encodes ``pen`` and ``mode``.

        Returns:
            (N, features_dim) float32.
        """
        grids = observations["grid"]
        pen = observations["pen"].flatten(1)
        mode = observations["mode"].flatten(1)
        batch_size, height, width = grids.shape
        cursor_rows, cursor_cols = observations["cursor"].unbind(1)
        cursor_indices = (cursor_rows * width + cursor_cols).long()
        masks = [
            observations["selection"],
            grids == pen.argmax(1)[:, None, None],
            one_hot(cursor_indices, height * width).view_as(grids),
        ]
        if "objects" in observations:
            objects = observations["objects"]
            masks += [objects == objects.roll(1, axis) for axis in (1, 2)]
        cell_features, global_features = self._encode_input(grids, observations["input"])

        planes = [one_hot(grids.long(), _COLOR_CLASS_COUNT), cell_features, torch.stack(masks, -1)]
        for key in self._plane_keys:
            colors = observations[key].reshape(batch_size, -1, height, width).permute(0, 2, 3, 1)
            encoded = one_hot(colors.long(), _COLOR_CLASS_COUNT)  # (N, H, W, grids, colors)
            planes.append(encoded.flatten(3))
        if "desired_goal" in self._plane_keys:
            planes.append((grids == observations["desired_goal"])[..., None])
        image = torch.cat(planes, -1).permute(0, 3, 1, 2)  # (N, channels, H, W)

        features = [self.cells(image), global_features, pen, mode]
        for key in self._flat_keys:
            values = observations[key]
            if key in _COLOR_KEYS:
                values = one_hot(values.long(), _COLOR_CLASS_COUNT)
            elif key == "box":
                values = values / max(height, width)
            features.append(values.reshape(batch_size, -1))
        return self.mix(torch.cat(features, 1))


class GridExtractor(ConvExtractor):
    """A ``ConvExtractor`` that compares the grid with each rotation and reflection of the input.

    These comparisons replace the input's colors. They are task-specific features: on DiagonalFlip,
    Mirror, UpsideDown and Rotate, one of the transformed inputs is the target. The arguments are
    those of ``ConvExtractor``.
    """

    @override
    def _encode_input(self, grids: Tensor, inputs: Tensor) -> _InputFeatures:
        """Compare (N, H, W) ``grids`` with each shape-preserving symmetry of ``inputs``."""
        _, height, width = grids.shape
        cell_indices = np.arange(height * width).reshape(height, width)
        permutations = [
            symmetry.apply_to_grid(cell_indices)
            for symmetry in _SYMMETRIES
            if height == width or not symmetry & SWAP_AXES
        ]
        transformed_inputs = inputs.flatten(1)[:, np.stack(permutations, -1)]
        matches = grids[..., None] == transformed_inputs  # (N, H, W, symmetries)
        return _InputFeatures(cell_features=matches, global_features=matches.flatten(1, 2).all(1))
