"""The implementation of an env's render modes."""

import importlib.util
import time
from collections.abc import Mapping, Sequence
from typing import cast

import numpy as np
from numpy.typing import NDArray

from o2arc_gym.grids import Observation
from o2arc_gym.render.text import format_editor


class Renderer:
    """Converts observations to the output of one render mode.

    The "human" mode opens a window if pygame and a display are available, and otherwise prints.

    Args:
        mode: "ansi", "rgb_array", "human", or None to render nothing.
        metadata: The env's Gymnasium metadata, with "render_modes" and "render_fps".

    Raises:
        ValueError: If ``mode`` is neither None nor in ``metadata["render_modes"]``.
    """

    def __init__(self, mode: str | None, metadata: Mapping[str, object]) -> None:
        supported_modes = cast("Sequence[str]", metadata["render_modes"])
        if mode is not None and mode not in supported_modes:
            raise ValueError(f"render_mode is {mode!r}; expected None or one of {supported_modes}")
        self._mode = mode
        self._fps = cast("float", metadata["render_fps"])
        self._is_window_open = False

    def render(self, observation: Observation) -> str | NDArray[np.uint8] | None:
        """Render one observation. The "human" mode displays it, and then sleeps for one frame.

        Args:
            observation: An unbatched observation of the editor.

        Returns:
            Text for "ansi", RGB pixels of shape (height, width, 3) for "rgb_array", and
            otherwise None.
        """
        if self._mode == "ansi":
            return format_editor(observation)
        if self._mode == "rgb_array":
            return _render_pixels(observation)
        if self._mode == "human":
            if not self._update_window(observation):
                print(format_editor(observation))
            time.sleep(1 / self._fps)
        return None

    def _update_window(self, observation: Observation) -> bool:
        """Show ``observation`` in a pygame window. Return False if none can be opened."""
        if importlib.util.find_spec("pygame") is None:
            return False
        import pygame

        try:
            pygame.display.init()
        except pygame.error:
            return False
        if pygame.display.get_driver() == "offscreen":
            return False
        surface = pygame.surfarray.make_surface(_render_pixels(observation).swapaxes(0, 1))
        window = pygame.display.get_surface()
        if window is None or window.get_size() != surface.get_size():
            window = pygame.display.set_mode(surface.get_size())
            pygame.display.set_caption("o2arc-gym")
        self._is_window_open = True
        window.blit(surface, (0, 0))
        pygame.event.pump()
        pygame.display.flip()
        return True

    def close(self) -> None:
        """Close the window, if one is open."""
        if self._is_window_open:
            import pygame

            pygame.display.quit()
            self._is_window_open = False


def _render_pixels(observation: Observation) -> NDArray[np.uint8]:
    """Render the editor, and the goal if there is one, to an array of shape (height, width, 3)."""
    # Imported lazily, because importing Pillow would increase the startup time of every env.
    from o2arc_gym.render.pictures import render_editor, render_grid, tile_images

    image = render_editor(observation)
    if "desired_goal" in observation:
        goal_image = render_grid(observation["desired_goal"])
        image = tile_images([image, goal_image], columns=2, margin=0)
    # Common video codecs require an even height and width.
    padding = [(0, image.height % 2), (0, image.width % 2), (0, 0)]
    return np.pad(np.array(image), padding, constant_values=255)
