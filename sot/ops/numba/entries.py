"""The C function through which a `CompiledCall` reaches one version of a Numba function.

Numba's own code generator writes it, so that only Numba has to know how it passes arrays and raises errors.
"""

from __future__ import annotations

import itertools
import struct
import weakref
from collections.abc import Iterator

import numba
from llvmlite import binding, ir
from numba.core import cgutils, types
from numba.core.base import BaseContext
from numba.core.compiler_lock import global_compiler_lock
from numba.np.arrayobj import populate_array

from guards import pass_on_interruption
from sot import primitives as p
from sot.ops.numba.results import is_plain_tuple, parts, python_number
from sot.ops.numba.signatures import Overload

_BYTE, _STATUS, _WORD = ir.IntType(8), ir.IntType(32), ir.IntType(64)
_BOXES_AN_ARRAY = "NRT_adapt_ndarray_to_python"
_serial_numbers = itertools.count()
# By the function's library. Each address comes with the library that holds its code.
_entries: weakref.WeakKeyDictionary[object, dict[object, tuple[bytes, object] | None]] = weakref.WeakKeyDictionary()


def entry_for(overload: Overload, *, releases_gil: bool) -> bytes | None:
    """The entry's address, or None if the call has to go through Python."""
    known = _entries.setdefault(overload.compiled.library, {})
    if overload.given not in known:
        try:
            with global_compiler_lock:
                known[overload.given] = _compile(overload, releases_gil) if _is_direct(overload) else None
        except (AttributeError, TypeError, NotImplementedError, RuntimeError) as error:
            pass_on_interruption(error)
            known[overload.given] = None  # These parts of Numba are not public, and may differ in its other releases.
    found = known[overload.given]
    return found[0] if found else None


def _is_passed(given: types.Type, formal: types.Type) -> bool:
    """Whether the entry converts the argument just as Numba does when it unboxes one."""
    if isinstance(given, types.Array) or (given, formal) == (types.int64, types.float64):
        return True
    return given == formal and not isinstance(given, types.UnicodeType)


def _is_direct(overload: Overload) -> bool:
    signature, library = overload.compiled.signature, overload.compiled.library
    given, formal = (parts(types.Tuple(each)) for each in (overload.given, signature.args))
    if len(given) != len(formal) or not all(map(_is_passed, given, formal)):
        return False
    if any(isinstance(each, types.Optional) for each in formal) or library.has_dynamic_globals:
        return False  # Such a global may be an array that the graph writes.
    results = parts(signature.return_type)
    if not all(each == types.none or (python_number(each) and each != types.uint64) for each in results):
        return False
    # An array is passed with no owner, so it must not get into an exception or any other object.
    names = (function.name for function in library._get_module_for_linking().functions)
    has_arrays = any(isinstance(each, types.Array) for each in given)
    return not (has_arrays and any(name.startswith(_BOXES_AN_ARRAY) for name in names))


def _at(builder: ir.IRBuilder, memory: ir.Value, offset: int, type: ir.Type) -> ir.Value:
    return builder.bitcast(builder.gep(memory, [_WORD(offset)]), type.as_pointer())


class _Words:
    """Reads the arguments, in order."""

    def __init__(self, context: BaseContext, builder: ir.IRBuilder, memory: ir.Value) -> None:
        self.context, self.builder, self.memory, self.offsets = context, builder, memory, itertools.count(0, 8)

    def word(self, type: ir.Type) -> ir.Value:
        """The load is atomic so that LLVM joins no two, which would stall on the caller's separate stores."""
        return self.builder.load_atomic(_at(self.builder, self.memory, next(self.offsets), type), "monotonic", 8)

    def read(self, declared: types.Type) -> ir.Value:
        context, builder = self.context, self.builder
        if is_plain_tuple(declared):
            return context.make_tuple(builder, declared, [self.read(item) for item in declared])
        if isinstance(declared, types.NoneType | types.Omitted):
            return context.get_constant_null(declared)
        if isinstance(declared, types.Array):
            return self.array(declared)
        if isinstance(declared, types.Complex):
            number = context.make_complex(builder, declared)
            number.real, number.imag = (self.read(declared.underlying_float) for _ in range(2))
            return number._getvalue()
        return context.data_model_manager[declared].from_data(builder, self.word(context.get_data_type(declared)))

    def array(self, declared: types.Array) -> ir.Value:
        array = self.context.make_array(declared)(self.context, self.builder)
        data = self.word(array.data.type)
        shape, strides = ([self.word(_WORD) for _ in range(declared.ndim)] for _ in range(2))
        itemsize = self.context.get_abi_sizeof(self.context.get_data_type(declared.dtype))
        populate_array(array, data=data, shape=shape, strides=strides, itemsize=itemsize, meminfo=None)
        return array._getvalue()


def _numbers(
    context: BaseContext, builder: ir.IRBuilder, value: ir.Value, declared: types.Type
) -> Iterator[tuple[ir.Value, types.Type]]:
    """Those in a result, each as wide as the Python number that Numba would make of it."""
    if is_plain_tuple(declared):
        for item, inner in zip(cgutils.unpack_tuple(builder, value, len(declared)), declared, strict=True):
            yield from _numbers(context, builder, item, inner)
    elif number := python_number(declared):
        wide = numba.from_dtype(number.dtype)
        yield context.cast(builder, value, declared, wide), wide


def _compile(overload: Overload, releases_gil: bool) -> tuple[bytes, object]:
    compiled, name = overload.compiled, f"sot_entry_{next(_serial_numbers)}"
    context, signature = compiled.target_context, compiled.signature
    library = context.codegen().create_library(name)
    module = library.create_ir_module(name)
    # Linking the function's own library in would compile it once more.
    binding.add_symbol(f"{name}_callee", compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))
    callee_type = context.call_conv.get_function_type(signature.return_type, signature.args)
    callee = ir.Function(module, callee_type, f"{name}_callee")
    entry = ir.Function(module, ir.FunctionType(_STATUS, [_BYTE.as_pointer()] * 2), name)
    builder = ir.IRBuilder(entry.append_basic_block())
    words, python = _Words(context, builder, entry.args[0]), context.get_python_api(builder)
    pairs = zip(overload.given, signature.args, strict=True)
    arguments = [context.cast(builder, words.read(given), given, formal) for given, formal in pairs]
    thread = python.save_thread() if releases_gil else None
    status, value = context.call_conv.call_function(builder, callee, signature.return_type, signature.args, arguments)
    if releases_gil:
        python.restore_thread(thread)
    with builder.if_then(status.is_error, likely=False):
        context.call_conv.raise_error(builder, python, status)
        builder.ret(_STATUS(1))
    for position, (number, wide) in enumerate(_numbers(context, builder, value, signature.return_type)):
        room = _at(builder, entry.args[1], position * p.CompiledCall.RESULT_BYTES, context.get_data_type(wide))
        context.pack_value(builder, wide, number, room)
    builder.ret(_STATUS(0))
    library.add_ir_module(module)
    return struct.pack("P", library.get_pointer_to_function(name)), library
