"""How the engine's loops are compiled, and the few machine operations that numba lacks."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import event
from numba.extending import intrinsic

from dpfast.runtime.jit_cache import compiled_with_cache

Function = TypeVar("Function", bound=Callable[..., Any])

# An unsigned subscript spares numba's test for negative ones.
u64: Any = np.uint64

Fixed: TypeAlias = tuple[int, ...]


def fixed(number: int) -> Fixed:
    """A small number as the length of a tuple, which numba compiles in as a constant."""
    return (0,) * number


def kernel(function: Function) -> Function:
    """Compile on first use, to run without the GIL, and keep the result in the user's cache."""
    return cast(Function, compiled_with_cache(function, nogil=True, error_model="numpy"))


@contextmanager
def on_first_compile(callback: Callable[[], object]) -> Iterator[None]:
    """Call back once, beforehand, if a kernel is not in the cache and has to be compiled."""
    waiting = [callback]

    class Listener(event.Listener):  # type: ignore[misc]
        def on_start(self, _: object) -> None:
            if waiting:
                waiting.pop()()

        def on_end(self, _: object) -> None:
            pass

    with event.install_listener("numba:compile", Listener()):
        yield


@kernel
def mix(word: Any) -> Any:
    """Scramble 64 bits, one to one: the finaliser of SplitMix64 (Steele et al. 2014)."""
    word = (word ^ (word >> u64(30))) * u64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> u64(27))) * u64(0x94D049BB133111EB)
    return word ^ (word >> u64(31))


def _high_product(_: Any, left: Any, right: Any) -> Any:
    """The upper half of the 128-bit product."""

    def build(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        wide = ir.IntType(128)
        product = builder.mul(*(builder.zext(argument, wide) for argument in arguments))
        return builder.trunc(builder.lshr(product, wide(64)), ir.IntType(64))

    return numba.uint64(numba.uint64, numba.uint64), build


def _bits_of(_: Any, value: Any) -> Any:
    """A float's 64 bits, as a signed integer."""
    return numba.int64(numba.float64), _bitcast


def _float_of(_: Any, bits: Any) -> Any:
    return numba.float64(numba.int64), _bitcast


def _bitcast(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.bitcast(arguments[0], context.get_value_type(signature.return_type))


def _word_at(_: Any, data: Any, index: Any) -> Any:
    """The eight bytes from data[index] on, which need not be aligned."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments)
        return builder.load(builder.bitcast(address, ir.IntType(64).as_pointer()), align=1)

    return numba.uint64(data, numba.int64), build


def _prefetch(_: Any, data: Any, index: Any) -> Any:
    """Start to fetch data[index] into the cache. Any index is safe."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer, flag = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, flag, flag, flag])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        address = builder.bitcast(_address(context, builder, signature, arguments), pointer)
        builder.call(function, [address, flag(0), flag(3), flag(1)])
        return context.get_dummy_value()

    return numba.void(data, numba.int64), build


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.gep(array.data, [arguments[1]])


high_product = intrinsic(_high_product)
bits_of = intrinsic(_bits_of)
float_of = intrinsic(_float_of)
word_at = intrinsic(_word_at)
prefetch = intrinsic(_prefetch)
