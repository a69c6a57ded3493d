"""The editor as a Python object."""

import copy
import struct
from typing import Self, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from o2arc_gym.actions import Mode, validate_action
from o2arc_gym.editor import state as layout
from o2arc_gym.editor.kernels import apply_action_to_row, redraw_row, reset_row
from o2arc_gym.editor.state import HOLD, States, allocate_states, get_plane_views
from o2arc_gym.grids import (
    EMPTY,
    MAX_SIDE,
    NUM_COLORS,
    Grid,
    GridLike,
    Observation,
    get_grid_shape,
    pad_or_crop,
    unpad,
    validate_frame,
    validate_grid,
)

# Values precomputed for `observe`, which a single env calls on every step.
_INT64_SCALARS = tuple(np.arange(NUM_COLORS, dtype=np.int64))
_INT16 = np.dtype(np.int16)
_EMPTY_BOX = np.zeros(4, np.int16)
# Copying one of these takes half as long as converting the header's bytes to int16.
_CURSORS = [list(row) for row in np.indices((MAX_SIDE,) * 2, np.int16).transpose(1, 2, 0).copy()]
_MODES = tuple(Mode)
_unpack_four_fields = struct.Struct("4b").unpack_from


class Editor:
    """One canvas and the 14 actions, with no target, reward or step limit.

    ``observe`` returns the whole state and ``restore`` sets it. Editors can be copied and pickled.

    Args:
        input: The initial grid, shape (H, W), with colors 0 to 9.
        resizable: Whether the canvas may take any shape within the frame.
        frame: The side of a resizable editor's square frame, to which its observations are
            padded. A fixed editor ignores it.

    Attributes:
        state: The int8 state row; see ``o2arc_gym.editor.state``.

    Raises:
        ValueError: If ``input`` is not a valid grid, or does not fit in ``frame``.

    >>> from o2arc_gym import Action
    >>> editor = Editor([[1, 2], [0, 0]])
    >>> editor.step(Action.ROTATE)
    >>> editor.grid.tolist()
    [[0, 1], [0, 2]]
    """

    def __init__(self, input: GridLike, resizable: bool = False, frame: int = MAX_SIDE) -> None:
        grid = validate_grid(input, "input")
        frame_shape = (validate_frame(frame, grid),) * 2 if resizable else get_grid_shape(grid)
        self._attach_state(allocate_states(1, frame_shape, bool(resizable))[0])
        reset_row(self.state, pad_or_crop(grid, frame_shape, EMPTY))

    @classmethod
    def from_state_row(cls, state: States) -> Self:
        """Create an editor that modifies the state row ``state`` in place, without checking it."""
        editor = cls.__new__(cls)
        editor._attach_state(state)
        return editor

    def __getstate__(self) -> object:
        return self.state

    def __setstate__(self, pickled_state: object) -> None:
        self._attach_state(np.array(pickled_state))

    def _attach_state(self, state: States) -> None:
        self.state = state
        self._header = state.data  # indexing a memoryview is the fastest way to get plain ints
        self._planes, self._piece = get_plane_views(state)
        self._grid, self._input, self._under, self._selection = self._planes
        self._cursor = state[layout.ROW : layout.COL + 1]
        self._box = state[layout.TOP : layout.BOX_WIDTH + 1]

    def copy(self) -> Self:
        """Return an independent editor in the same state."""
        return copy.copy(self)

    def step(self, action: SupportsIndex) -> None:
        """Apply ``action``, an ``Action`` or its integer value.

        Raises:
            ValueError: If ``action`` is not an integer from 0 to 13.
        """
        apply_action_to_row(self.state, validate_action(action))

    def observe(self) -> Observation:
        """Return a copy of the whole state, in the envs' observation format.

        Returns:
            ``grid``, ``input``, ``under`` and ``selection``: uint8, in the frame's shape.
            ``piece``: uint8, a square on the frame's longer side. ``cursor``: int16 (row, col).
            ``box``: int16 (top, left, height, width). ``pen`` and ``mode``: int64 scalars.
        """
        mode, pen, row, col = _unpack_four_fields(self._header, layout.MODE)
        planes = self._planes.copy()  # one copy and four views of it cost less than four copies
        return {
            "grid": planes[0],
            "input": planes[1],
            "under": planes[2],
            "selection": planes[3],
            "cursor": _CURSORS[row][col].copy(),
            "pen": _INT64_SCALARS[pen],
            "mode": _INT64_SCALARS[mode],
            "piece": self._piece.copy(),
            "box": self._box.astype(_INT16) if mode >= HOLD else _EMPTY_BOX.copy(),
        }

    def restore(self, observation: Observation) -> None:
        """Set the state to ``observation``, from an editor or env with the same frame.

        Raises:
            ValueError: If a key is missing, a value is invalid, or the values are inconsistent.
                The state is then unchanged.
        """
        missing_keys = self.observe().keys() - observation.keys()
        if missing_keys:
            raise ValueError(
                f"observation lacks the keys {sorted(missing_keys)}; pass the result of observe()"
            )
        candidate = self.copy()
        candidate._load_observation(observation)
        for key, expected in candidate.observe().items():
            if not np.array_equal(expected, observation[key]):
                raise ValueError(
                    f"observation[{key!r}] is inconsistent with the other keys; "
                    f"expected {expected.tolist()}"
                )
        self.state[:] = candidate.state

    def _load_observation(self, observation: Observation) -> None:
        """Check the range of each value, write it to the state, and redraw the derived planes."""
        planes = self._validate_planes(observation)
        self._load_canvas(planes["input"], planes["under"])
        height, width = self.shape
        max_mode = layout.RESIZE if self.frame else layout.HOLD_ALL
        mode = _validate_integers(observation, "mode", 0, max_mode).item()
        pen = _validate_integers(observation, "pen", 0, NUM_COLORS - 1).item()
        self._cursor[:] = _validate_integers(observation, "cursor", [0, 0], [height - 1, width - 1])
        self.state[layout.MODE] = mode
        self.state[layout.PEN] = pen
        self.state[layout.PEN_POSITION] = self.palette.index(pen)
        if self.is_holding:
            side = len(self._piece)
            min_box = [-side, -side, 1, 1]
            max_box = [2 * side, 2 * side, side, side]
            self._box[:] = _validate_integers(observation, "box", min_box, max_box)
            box_height, box_width = self._box[2:].tolist()
            self._piece[:box_height, :box_width] = planes["piece"][:box_height, :box_width]
        elif mode == Mode.DRAG:
            cells = np.vstack([np.argwhere(planes["selection"][:height, :width]), self._cursor])
            anchor = cells.min(0) + cells.max(0) - self._cursor  # the corner opposite the cursor
            self.state[[layout.ANCHOR_ROW, layout.ANCHOR_COL]] = anchor
        redraw_row(self.state)

    def _validate_planes(self, observation: Observation) -> dict[str, Grid]:
        """Return the planes of ``observation`` by key, after checking their colors and shapes."""
        planes = {
            key: validate_grid(observation[key], key, max_value=EMPTY) for key in layout.PLANE_KEYS
        }
        for key, plane in planes.items():
            expected_shape = self._piece.shape if key == "piece" else self._grid.shape
            if plane.shape != expected_shape:
                raise ValueError(f"{key} has shape {plane.shape}; expected {expected_shape}")
        return planes

    def _load_canvas(self, padded_input: Grid, padded_under: Grid) -> None:
        """Reset to ``padded_input``, then set the ``UNDER`` plane and the canvas shape."""
        frame_shape = get_grid_shape(self._grid)
        input = validate_grid(unpad(padded_input), "input")
        if self.frame:
            under = unpad(padded_under)
        else:
            under = pad_or_crop(padded_under, get_grid_shape(input))
        reset_row(self.state, pad_or_crop(input, frame_shape, EMPTY))
        self._under[:] = pad_or_crop(validate_grid(under, "under"), frame_shape, EMPTY)
        self.state[[layout.HEIGHT, layout.WIDTH]] = under.shape

    @property
    def shape(self) -> tuple[int, int]:
        """The (height, width) of the canvas."""
        return self._header[layout.HEIGHT], self._header[layout.WIDTH]

    @property
    def frame(self) -> int:
        """The maximum side of a resizable canvas; 0 if the editor is fixed."""
        return self._header[layout.MAX_SIDE]

    @property
    def grid(self) -> Grid:
        """A copy of the visible grid, including the held piece and without padding."""
        return self._copy_canvas(self._grid)

    @property
    def input(self) -> Grid:
        """A copy of the input grid, without padding."""
        return unpad(self._input).copy()

    @property
    def selection(self) -> Grid:
        """A uint8 mask in the canvas's shape: 1 on the dragged rectangle or the held piece."""
        return self._copy_canvas(self._selection)

    @property
    def mode(self) -> Mode:
        """The current ``Mode``."""
        return _MODES[self._header[layout.MODE]]

    @property
    def is_holding(self) -> bool:
        """Whether the mode is ``HOLD`` or ``HOLD_ALL``."""
        return self.mode in (Mode.HOLD, Mode.HOLD_ALL)

    @property
    def cursor(self) -> tuple[int, int]:
        """The (row, col) of the cursor."""
        return self._header[layout.ROW], self._header[layout.COL]

    @property
    def pen(self) -> int:
        """The color that ``FILL`` paints, from 0 to 9."""
        return self._header[layout.PEN]

    @property
    def palette(self) -> list[int]:
        """The ten colors, in the order in which ``NEXT_COLOR`` selects them."""
        return self._header[layout.PALETTE : layout.PALETTE + NUM_COLORS].tolist()

    def _copy_canvas(self, plane: Grid) -> Grid:
        height, width = self.shape
        return plane[:height, :width].copy()


def _validate_integers(
    observation: Observation, key: str, minimum: int | list[int], maximum: int | list[int]
) -> NDArray[np.integer]:
    """Return ``observation[key]``, which must have the shape of the inclusive bounds."""
    value = np.asarray(observation[key])
    if (
        value.shape != np.shape(minimum)
        or value.dtype.kind not in "iu"
        or not np.all((value >= minimum) & (value <= maximum))
    ):
        raise ValueError(
            f"{key} is {value.tolist()}; expected integers from {minimum} to {maximum}"
        )
    return value
