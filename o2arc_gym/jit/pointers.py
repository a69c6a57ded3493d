"""Pointer and bit primitives for kernels. None checks bounds, so callers must validate first.

Hot loops use pointers, because numba's arrays incur reference counting and negative-index handling
on every use.

An ``@intrinsic`` can only be called from compiled code, which omits ``typing_context``. Its Python
body receives the numba types of the arguments, and returns a signature and a code generator, or
None to reject those types. Its docstring describes the compiled call.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, SupportsInt

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Context, Signature
from numba.extending import intrinsic

from o2arc_gym.jit.compiler import inlined

Pointer = Any
"""A numba ``CPointer``, indexed like a flat array. It has no Python class to annotate with."""
type IntrinsicDefinition = tuple[Signature, Callable[..., ir.Value | None]]
"""The signature of an intrinsic, and the function that generates its LLVM IR."""
to_int64: Callable[[SupportsInt], int] = np.int64  # type: ignore[assignment]
"""Convert a number to int64, so that a kernel computes with it in 64 signed bits."""

_CHUNK_SIZE = 16  # bytes


@intrinsic
def offset_pointer(
    typing_context: Context, base: types.Type, offset: types.Type
) -> IntrinsicDefinition | None:
    """Return a pointer ``offset`` elements into ``base``, a C-contiguous array or a pointer.

    The pointer holds no reference to the array, so the array must be an argument of the caller.
    """

    def generate_code(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        address, element_offset = args
        if isinstance(base, types.Array):
            address = context.make_array(base)(context, builder, address).data
        return builder.gep(address, [element_offset])

    if isinstance(base, types.Array) and base.layout != "C":
        return None
    return types.CPointer(base.dtype)(base, types.intp), generate_code


def _generate_chunks(
    builder: ir.IRBuilder, pointers: Sequence[ir.Value], byte_count: ir.Value
) -> Iterator[tuple[list[ir.Value], ir.Value]]:
    """Yield the (addresses, size) of each memory operation, with ``builder`` in its branch.

    From 16 to 32 bytes, the size of a small grid, two overlapping fixed-size operations cover the
    range without a call to the C library. Any other ``byte_count`` takes one operation.
    """
    addresses = [builder.bitcast(pointer, cgutils.voidptr_t) for pointer in pointers]
    chunk_size = byte_count.type(_CHUNK_SIZE)
    last_offset = builder.sub(byte_count, chunk_size)
    has_two_chunks = builder.icmp_unsigned("<=", last_offset, chunk_size)
    with builder.if_else(has_two_chunks) as (two_chunk_branch, general_branch):
        with two_chunk_branch:
            yield addresses, chunk_size
            yield [builder.gep(address, [last_offset]) for address in addresses], chunk_size
        with general_branch:
            yield addresses, byte_count


@intrinsic
def copy_bytes(
    typing_context: Context, destination: types.Type, source: types.Type, byte_count: types.Type
) -> IntrinsicDefinition:
    """Copy ``byte_count`` bytes from ``source`` to ``destination``, which must not overlap."""

    def generate_code(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> None:
        *pointers, total_size = args
        for addresses, size in _generate_chunks(builder, pointers, total_size):
            cgutils.raw_memcpy(builder, *addresses, size, itemsize=1)

    return types.void(destination, source, types.intp), generate_code


@intrinsic
def set_bytes(
    typing_context: Context, destination: types.Type, value: types.Type, byte_count: types.Type
) -> IntrinsicDefinition:
    """Set ``byte_count`` bytes at ``destination`` to ``value``."""

    def generate_code(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> None:
        pointer, byte, total_size = args
        for (address,), size in _generate_chunks(builder, [pointer], total_size):
            cgutils.memset(builder, address, size, byte)

    return types.void(destination, types.uint8, types.intp), generate_code


@intrinsic
def prefetch_cache_line(typing_context: Context, pointer: types.Type) -> IntrinsicDefinition:
    """Prefetch the cache line at ``pointer``. An invalid address does not fault."""

    def generate_code(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> None:
        address = builder.bitcast(args[0], cgutils.voidptr_t)
        read_access = cgutils.int32_t(0)
        max_locality = cgutils.int32_t(3)
        data_cache = cgutils.int32_t(1)
        operands = [address, read_access, max_locality, data_cache]
        function_type = ir.FunctionType(ir.VoidType(), [operand.type for operand in operands])
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], function_type)
        builder.call(function, operands)

    return types.void(pointer), generate_code


@intrinsic(prefer_literal=True)
def allocate_scratch(
    typing_context: Context, dtype: types.Type, count: types.Type
) -> IntrinsicDefinition | None:
    """Return a pointer to ``count`` uninitialized elements of ``dtype`` on the stack.

    ``count`` must be a compile-time constant.
    """

    def generate_code(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        with builder.goto_entry_block():
            return builder.alloca(context.get_data_type(dtype.dtype), count.literal_value)

    if not isinstance(count, types.IntegerLiteral):
        return None
    return types.CPointer(dtype.dtype)(dtype, count), generate_code


@intrinsic
def find_lowest_bit(typing_context: Context, bits: types.Type) -> IntrinsicDefinition:
    """Return the index of the lowest set bit of the nonzero int64 ``bits``."""

    def generate_code(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        return builder.cttz(args[0], cgutils.true_bit)

    return types.int64(types.int64), generate_code


@intrinsic
def count_bits(typing_context: Context, bits: types.Type) -> IntrinsicDefinition:
    """Return the number of set bits in the uint64 ``bits``."""

    def generate_code(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        return builder.ctpop(args[0])

    return types.int64(types.uint64), generate_code


@inlined
def are_bytes_equal(first: Pointer, second: Pointer, byte_count: int) -> bool:
    """Return whether the ``byte_count`` bytes at ``first`` equal those at ``second``."""
    difference = 0
    for index in range(byte_count):
        difference |= first[index] ^ second[index]
    return difference == 0


@inlined
def get_row_pointer(array: np.ndarray, index: int) -> Pointer:
    """Return a pointer to ``array[index]``, for a C-contiguous array of one-byte elements."""
    return offset_pointer(array, index * array.strides[0])
