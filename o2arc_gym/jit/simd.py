"""Branchless masked operations on ``LANES`` bytes. Bit ``i`` of a mask selects byte ``i``.

A scalar loop over the few cells of a rectangle's row is dominated by branch mispredictions. These
operations read all ``LANES`` bytes, and the stores write the unselected ones back, so the caller
must own all of that memory. ``o2arc_gym.jit.pointers`` explains how to read an ``@intrinsic``.
"""

from collections.abc import Sequence

from llvmlite import ir
from numba import types
from numba.core.base import BaseContext
from numba.core.typing import Context, Signature
from numba.extending import intrinsic

from o2arc_gym.jit.compiler import inlined
from o2arc_gym.jit.pointers import IntrinsicDefinition

LANES = 32
_BYTE_VECTOR = ir.VectorType(ir.IntType(8), LANES)
_BIT_VECTOR = ir.VectorType(ir.IntType(1), LANES)


@inlined
def mask_first_lanes(count: int) -> int:
    """Return the mask of the first ``min(count, LANES)`` lanes."""
    return (1 << min(count, LANES)) - 1


def _emit_load(builder: ir.IRBuilder, pointer: ir.Value) -> ir.Value:
    return builder.load(builder.bitcast(pointer, _BYTE_VECTOR.as_pointer()), align=1)


def _emit_masked_store(
    builder: ir.IRBuilder, pointer: ir.Value, vector: ir.Value, mask: ir.Value
) -> None:
    is_selected = builder.bitcast(builder.trunc(mask, ir.IntType(LANES)), _BIT_VECTOR)
    merged = builder.select(is_selected, vector, _emit_load(builder, pointer))
    builder.store(merged, builder.bitcast(pointer, _BYTE_VECTOR.as_pointer()), align=1)


def _emit_broadcast(builder: ir.IRBuilder, byte: ir.Value) -> ir.Value:
    vector = builder.insert_element(_BYTE_VECTOR(None), byte, ir.IntType(32)(0))
    zero_indices = ir.VectorType(ir.IntType(32), LANES)(None)
    return builder.shuffle_vector(vector, vector, zero_indices)


@intrinsic
def copy_lanes(
    typing_context: Context, destination: types.Type, source: types.Type, mask: types.Type
) -> IntrinsicDefinition:
    """Copy the bytes that ``mask`` selects from ``source`` to ``destination``."""

    def generate_code(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> None:
        destination_pointer, source_pointer, lane_mask = args
        vector = _emit_load(builder, source_pointer)
        _emit_masked_store(builder, destination_pointer, vector, lane_mask)

    return types.void(destination, source, types.int64), generate_code


@intrinsic
def set_lanes(
    typing_context: Context, destination: types.Type, value: types.Type, mask: types.Type
) -> IntrinsicDefinition:
    """Set the bytes at ``destination`` that ``mask`` selects to ``value``."""

    def generate_code(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> None:
        pointer, byte, lane_mask = args
        _emit_masked_store(builder, pointer, _emit_broadcast(builder, byte), lane_mask)

    return types.void(destination, types.uint8, types.int64), generate_code


@intrinsic
def mask_unequal_lanes(
    typing_context: Context, source: types.Type, value: types.Type
) -> IntrinsicDefinition:
    """Return the mask of the ``LANES`` bytes at ``source`` that differ from ``value``."""

    def generate_code(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        pointer, byte = args
        vector = _emit_load(builder, pointer)
        is_unequal = builder.icmp_unsigned("!=", vector, _emit_broadcast(builder, byte))
        return builder.zext(builder.bitcast(is_unequal, ir.IntType(LANES)), ir.IntType(64))

    return types.int64(source, types.uint8), generate_code
