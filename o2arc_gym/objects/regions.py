"""Flood fill for the objects of the editor and the task rules: 4-connected cells of one color."""

import numpy as np

from o2arc_gym.jit import Pointer, compiled, to_int64


@compiled
def extract_object(
    grid: Pointer, cell_count: int, stride: int, start: int, members: Pointer
) -> int:
    """Erase one object from a grid, and list its cells in breadth-first order.

    Args:
        grid: The flat grid, in which the object's cells are set to 0.
        cell_count: The number of cells in ``grid``.
        stride: The number of cells per row.
        start: The flat index of a non-black cell of the object.
        members: Receives the flat indices of the object's cells. It needs one spare element.

    Returns:
        The number of cells in the object.
    """
    color = grid[start]
    grid[start] = 0
    members[0] = start
    expanded_count = 0
    member_count = 1
    while expanded_count < member_count:
        cell = to_int64(members[expanded_count])
        expanded_count += 1
        col = np.uint32(cell) % np.uint32(stride)
        for neighbor in (  # beyond an edge, the already erased `cell` is the placeholder
            cell - stride if cell >= stride else cell,
            cell + stride if cell + stride < cell_count else cell,
            cell - 1 if col > 0 else cell,
            cell + 1 if col < stride - 1 else cell,
        ):
            # Branchless: the neighbor is always written, and counted only if it is a member.
            is_member = grid[neighbor] == color
            grid[neighbor] = grid[neighbor] * (not is_member)
            members[member_count] = neighbor
            member_count += is_member
    return member_count
