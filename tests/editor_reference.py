"""The text format of the reference trajectories in ``O2ARC_REFERENCE_DATA``."""


def format_piece(observation):
    """Format the piece's bounding box like ``format_grid``, with "." for ``EMPTY``."""
    height, width = observation["box"][2:]
    rows = observation["piece"][:height, :width].tolist()
    return "/".join("".join("0123456789."[color] for color in row) for row in rows)
