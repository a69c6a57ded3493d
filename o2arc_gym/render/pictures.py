"""Rendering of grids, editors, episodes and tasks as Pillow images, in ARC's colours."""

import io
from collections.abc import Iterable, Sequence
from functools import cache

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image, ImageDraw, ImageFont

from o2arc_gym.actions import Mode, validate_actions
from o2arc_gym.editor import replay_episode
from o2arc_gym.editor.snapshots import validate_snapshot
from o2arc_gym.grids import (
    EMPTY,
    GridLike,
    Observation,
    get_grid_shape,
    trim_padding,
    unpad,
    validate_frame,
    validate_grid,
)
from o2arc_gym.io.files import PathLike, atomic_write
from o2arc_gym.objects.push_pull import pnp
from o2arc_gym.render.text import ARC_COLORS, DARK_COLORS, format_step_captions

Picture = Image.Image
TEXT_COLOR = (30, 30, 30)
"""The RGB colour of text."""
BACKGROUND_COLOR = (255, 255, 255)
"""The RGB colour of the background."""
MAX_FILMSTRIP_FRAMES = 60

_GRID_LINE_COLOR = (85, 85, 85)
_OUTLINE_COLOR = (235, 235, 235)
# Indexed by cell value. The last entry renders padding (EMPTY) as background.
_RGB_TABLE = np.array([*ARC_COLORS, BACKGROUND_COLOR], np.uint8)

# Lengths in pixels.
_GAP = 10
_CAPTION_HEIGHT = 20
_OUTLINE_WIDTH = 2
_MIN_EDITOR_WIDTH = 100
_MIN_LABELED_CELL_SIZE = 20


@cache
def load_font(size: int = 13) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    """Load Pillow's default font at ``size`` pixels."""
    return ImageFont.load_default(size)


def _compute_cell_size(shape: Sequence[int]) -> int:
    """Compute the default cell size for a grid of ``shape``, from 12 to 28 pixels."""
    return int(np.clip(240 // max(shape), 12, 28))


def render_grid(grid: GridLike, cell: int | None = None) -> Picture:
    """Render a grid with grid lines.

    Args:
        grid: Colours of shape (height, width). Padding is rendered as background.
        cell: The cell size in pixels. The default is larger for smaller grids.

    Returns:
        An RGB image of ``width * cell + 1`` by ``height * cell + 1`` pixels.

    Raises:
        ValueError: If ``grid`` is invalid.
    """
    colors = validate_grid(grid, max_value=EMPTY)
    cell_size = cell or _compute_cell_size(colors.shape)
    pixels = _RGB_TABLE[colors].repeat(cell_size, axis=0).repeat(cell_size, axis=1)
    pixels = np.pad(pixels, ((0, 1), (0, 1), (0, 0)), "edge")
    height, width = np.multiply(unpad(colors).shape, cell_size) + 1
    pixels[:height:cell_size, :width] = _GRID_LINE_COLOR
    pixels[:height, :width:cell_size] = _GRID_LINE_COLOR
    return Image.fromarray(pixels)


def _draw_region_outlines(image: Picture, labels: NDArray[np.integer], cell_size: int) -> None:
    """Draw on ``image`` the inner border of each region that has a positive value in ``labels``."""
    pixel_labels = labels.repeat(cell_size, axis=0).repeat(cell_size, axis=1)
    height, width = pixel_labels.shape
    padded_labels = np.pad(pixel_labels, _OUTLINE_WIDTH)
    is_border = np.zeros(pixel_labels.shape, bool)
    # A pixel is on a border if a pixel _OUTLINE_WIDTH away on a diagonal has another label.
    for top in (0, 2 * _OUTLINE_WIDTH):
        for left in (0, 2 * _OUTLINE_WIDTH):
            is_border |= padded_labels[top : top + height, left : left + width] != pixel_labels
    image.paste(_OUTLINE_COLOR, (0, 0), Image.fromarray(is_border & (pixel_labels > 0)))


def objects_picture(grid: GridLike, cell: int | None = None) -> Picture:
    """Render a grid with its PnP objects outlined and numbered.

    Args:
        grid: Colours of shape (height, width), with or without padding.
        cell: The cell size in pixels. The default is at least 20.

    Returns:
        An RGB image.

    Raises:
        ValueError: If ``grid`` is invalid.
    """
    colors = validate_grid(grid, max_value=EMPTY)
    cell_size = cell or max(_compute_cell_size(colors.shape), _MIN_LABELED_CELL_SIZE)
    labels = pnp(colors)
    image = render_grid(colors, cell_size)
    _draw_region_outlines(image, labels, cell_size)
    draw = ImageDraw.Draw(image)
    for row, col in np.argwhere(labels):
        text_color = BACKGROUND_COLOR if colors[row, col] in DARK_COLORS else TEXT_COLOR
        center = ((col + 0.5) * cell_size, (row + 0.5) * cell_size)
        font = load_font(cell_size * 9 // 20)
        draw.text(center, str(labels[row, col]), fill=text_color, font=font, anchor="mm")
    return image


def render_editor(observation: Observation, cell: int | None = None) -> Picture:
    """Render the canvas, the selection and the cursor, above a status line with the pen and mode.

    Args:
        observation: An unbatched observation of the editor.
        cell: The cell size in pixels. The default is larger for smaller grids.

    Returns:
        An RGB image.
    """
    cell_size = cell or _compute_cell_size(observation["grid"].shape)
    canvas = render_grid(observation["grid"], cell_size)
    _draw_region_outlines(canvas, observation["selection"], cell_size)
    image_size = (max(canvas.width, _MIN_EDITOR_WIDTH), canvas.height + _CAPTION_HEIGHT)
    image = Image.new("RGB", image_size, BACKGROUND_COLOR)
    image.paste(canvas)
    draw = ImageDraw.Draw(image)

    # The cursor is a light ring inside a dark ring, which is visible on every colour.
    y, x = (observation["cursor"].astype(int) + 0.5) * cell_size
    for radius, color in ((cell_size / 4 + 1, TEXT_COLOR), (cell_size / 4, BACKGROUND_COLOR)):
        draw.ellipse((x - radius, y - radius, x + radius, y + radius), outline=color, width=2)

    status_y = canvas.height + _CAPTION_HEIGHT // 2
    font = load_font(12)
    draw.text((0, status_y), "pen", fill=TEXT_COLOR, font=font, anchor="lm")
    pen_box = (25, status_y - 6, 37, status_y + 6)
    draw.rectangle(pen_box, fill=ARC_COLORS[observation["pen"]], outline=_GRID_LINE_COLOR)
    mode_name = Mode(observation["mode"]).name.lower()
    draw.text((46, status_y), mode_name, fill=TEXT_COLOR, font=font, anchor="lm")
    return image


def add_caption(picture: Picture, caption: str) -> Picture:
    """Return a copy of ``picture`` below ``caption``, which is collapsed to one line."""
    caption = " ".join(caption.split())
    font = load_font()
    width = max(picture.width, int(font.getlength(caption)) + 1)
    image = Image.new("RGB", (width, picture.height + _CAPTION_HEIGHT), BACKGROUND_COLOR)
    image.paste(picture, (0, _CAPTION_HEIGHT))
    ImageDraw.Draw(image).text(
        (0, _CAPTION_HEIGHT // 2), caption, fill=TEXT_COLOR, font=font, anchor="lm"
    )
    return image


def tile_images(pictures: Sequence[Picture], columns: int, margin: int = _GAP) -> Picture:
    """Arrange images in a table, in row-major order.

    Args:
        pictures: At least one image. Their sizes may differ.
        columns: The number of images per row.
        margin: The width of the outer margin, in pixels.

    Returns:
        An RGB image.
    """
    rows = [pictures[start : start + columns] for start in range(0, len(pictures), columns)]
    column_widths = [
        max(picture.width for picture in pictures[col::columns]) + _GAP
        for col in range(len(rows[0]))
    ]
    row_heights = [max(picture.height for picture in row) + _GAP for row in rows]
    width = sum(column_widths) - _GAP + 2 * margin
    height = sum(row_heights) - _GAP + 2 * margin
    image = Image.new("RGB", (width, height), BACKGROUND_COLOR)
    for index, picture in enumerate(pictures):
        row, col = divmod(index, columns)
        left = margin + sum(column_widths[:col])
        top = margin + sum(row_heights[:row])
        image.paste(picture, (left, top))
    return image


def render_task(
    train: Sequence[Iterable[GridLike]],
    test: Sequence[Iterable[GridLike]] = (),
    title: str = "",
    *,
    objects: bool = False,
) -> Picture:
    """Render the pairs of a task from left to right, with each input above its target.

    Args:
        train: The (input, target) demonstrations.
        test: The (input, target) test pairs. A withheld target is None.
        title: An optional heading.
        objects: Whether to outline and number the PnP objects of the inputs.

    Returns:
        An RGB image.
    """
    pairs = [*train, *test]
    grids = [grid for pair in pairs for grid in pair if grid is not None]
    cell_size = min(_compute_cell_size(np.shape(grid)) for grid in grids)
    if objects:
        cell_size = max(cell_size, _MIN_LABELED_CELL_SIZE)
    render_input = objects_picture if objects else render_grid
    captions = [f"train {index}" for index in range(len(train))]
    captions += [f"test {index}" for index in range(len(test))]

    input_images = []
    target_images = []
    for (input_grid, target), caption in zip(pairs, captions, strict=True):
        input_images.append(add_caption(render_input(input_grid, cell_size), caption))
        if target is None:
            target_images.append(
                add_caption(Image.new("RGB", (1, 1), BACKGROUND_COLOR), "no answer")
            )
        else:
            target_images.append(render_grid(target, cell_size))
    image = tile_images([*input_images, *target_images], columns=len(pairs), margin=0)
    if title:
        image = add_caption(image, title)
    return tile_images([image], columns=1)


def render_frames(
    input: GridLike,
    actions: ArrayLike,
    cell: int | None = None,
    steps: Iterable[int] | None = None,
    start: ArrayLike | None = None,
    frame: int = 0,
) -> list[Picture]:
    """Replay an episode, and render the editor at each step with the action as its caption.

    Args:
        input: The episode's input, of shape (height, width).
        actions: The episode's actions, of shape (T,).
        cell: The cell size in pixels. The default is larger for smaller grids.
        steps: The steps to render, from 0 (the initial state) to T. Defaults to all of them.
        start: The snapshot of the editor that the episode starts from, if any.
        frame: The side length of a resizable editor's frame, or 0 for a fixed-size editor.

    Returns:
        One RGB image per step. All are sized for the episode's largest canvas.

    Raises:
        ValueError: If ``input``, ``actions``, ``start`` or ``frame`` is invalid.
    """
    action_array = validate_actions(actions)
    grid = validate_grid(input, "input")
    if frame:
        frame = validate_frame(frame, grid)
    snapshot = validate_snapshot(start, get_grid_shape(grid), frame)
    observations = trim_padding(replay_episode(grid, action_array, snapshot, frame))
    captions = format_step_captions(action_array)
    if steps is None:
        steps = range(len(captions))
    images = []
    for step in steps:
        observation = {key: values[step] for key, values in observations.items()}
        images.append(add_caption(render_editor(observation, cell), captions[step]))
    return images


def filmstrip(
    input: GridLike,
    actions: Sequence[int] | NDArray[np.integer],
    columns: int = 8,
    cell: int | None = None,
    start: ArrayLike | None = None,
    frame: int = 0,
) -> Picture:
    """Render an episode as one image, with at most 60 evenly spaced steps.

    Args:
        input: The episode's input, of shape (height, width).
        actions: The episode's actions, of shape (T,).
        columns: The number of steps per row.
        cell: The cell size in pixels. The default is larger for smaller grids.
        start: The snapshot of the editor that the episode starts from, if any.
        frame: The side length of a resizable editor's frame, or 0 for a fixed-size editor.

    Returns:
        An RGB image.

    Raises:
        ValueError: If ``input``, ``actions``, ``start`` or ``frame`` is invalid.
    """
    image_count = min(len(actions) + 1, MAX_FILMSTRIP_FRAMES)
    steps = np.linspace(0, len(actions), image_count).round().astype(int)
    images = render_frames(input, actions, cell=cell, steps=steps, start=start, frame=frame)
    return tile_images(images, columns)


def save_gif(
    input: GridLike, actions: ArrayLike, path: PathLike, *, frame: int = 0, overwrite: bool = False
) -> None:
    """Write an episode as a looping GIF, atomically.

    Args:
        input: The episode's input, of shape (height, width).
        actions: The episode's actions, of shape (T,).
        path: The output file.
        frame: The side length of a resizable editor's frame, or 0 for a fixed-size editor.
        overwrite: Whether to replace an existing file.

    Raises:
        FileExistsError: If ``path`` exists and ``overwrite`` is False.
        ValueError: If ``input``, ``actions`` or ``frame`` is invalid.
    """
    images = render_frames(input, actions, frame=frame)
    width = max(image.width for image in images) + 2 * _GAP
    height = images[0].height + 2 * _GAP
    padded_images = []
    for image in images:
        padded_image = Image.new("RGB", (width, height), BACKGROUND_COLOR)
        padded_image.paste(image, (_GAP, _GAP))
        padded_images.append(padded_image)
    step_duration_ms = 400 if len(images) < 40 else 100
    final_duration_ms = 1500
    durations_ms = [step_duration_ms] * (len(images) - 1) + [final_duration_ms]
    with atomic_write(path, overwrite) as file:
        padded_images[0].save(
            file,
            "GIF",
            save_all=True,
            append_images=padded_images[1:],
            duration=durations_ms,
            loop=0,
        )


def encode_png(picture: Picture) -> bytes:
    """Encode ``picture`` as the contents of a PNG file."""
    buffer = io.BytesIO()
    picture.save(buffer, "PNG")
    return buffer.getvalue()


def save_png(picture: Picture, path: PathLike, *, overwrite: bool = False) -> None:
    """Write an image as a PNG file, atomically.

    Args:
        picture: The image.
        path: The output file.
        overwrite: Whether to replace an existing file.

    Raises:
        FileExistsError: If ``path`` exists and ``overwrite`` is False.
    """
    with atomic_write(path, overwrite) as file:
        file.write(encode_png(picture))
