"""Branches, loops, helper functions and calls into the C library and NumPy."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from llvmlite import ir

from sot.backends.native.lanes.instructions import Instructions
from sot.backends.native.lanes.types import mangled, register_type
from sot.backends.native.support import ufuncs
from sot.ops.scalar_math import Flags, Value
from sot.ops.scalar_math.value import Body, DType, Flag

RARELY = [1, 2000]
C_INT = ir.IntType(32)
EVERY_EXCEPTION = 0x1F  # Covers invalid, divide and overflow in fenv.h on both x86 and AArch64.
RAISING_OPERATIONS = {"divide": ("/", 1, 0), "overflow": ("*", 1e300, 1e300), "invalid": ("/", 0, 0)}


class Lanes(Instructions):
    """The `Emitter` for one builder and one lane count."""

    def _blocks(self, *names: str) -> list[ir.Block]:
        return [self.builder.append_basic_block(name) for name in names]

    def signal(self, flag: Flag, mask: Value) -> None:
        if self.flags is Flags.IGNORED or mask.constant is False:
            return
        with self.builder.if_then(self.any(mask), likely=False):
            strict = replace(self, count=1, flags=Flags.GUARDED)
            symbol, *operands = RAISING_OPERATIONS[flag]
            strict.binary(symbol, *(strict.constant(number, np.float64) for number in operands))

    def branch(self, mask: Value, rare: Callable[[], Value], usual: Callable[[], Value]) -> Value:
        return self._choose(self.any(mask), rare, usual)

    def _choose(self, condition: ir.Value, rare: Callable[[], Value], usual: Callable[[], Value]) -> Value:
        builder = self.builder
        *starts, join = self._blocks("rare", "usual", "join")
        builder.cbranch(condition, *starts).set_weights(RARELY)
        ends = []
        for start, arm in zip(starts, (rare, usual), strict=True):
            builder.position_at_end(start)
            ends.append((arm(), builder.block))
            builder.branch(join)
        builder.position_at_end(join)
        merged = builder.phi(ends[0][0].raw.type)
        for value, block in ends:
            merged.add_incoming(value.raw, block)
        return self.wrap(merged, ends[0][0].dtype)

    def repeat(self, state: Sequence[Value], proceed: Body, step: Callable[..., Sequence[Value]]) -> Sequence[Value]:
        return self._loop(state, lambda *carried: self.any(proceed(*carried)), step)

    def _loop(
        self, state: Sequence[Value], proceed: Callable[..., ir.Value], step: Callable[..., Sequence[Value]]
    ) -> Sequence[Value]:
        builder, entry = self.builder, self.builder.block
        header, again, done = self._blocks("repeat", "again", "done")
        builder.branch(header)
        builder.position_at_end(header)
        carried = [value.lanes.wrap(builder.phi(value.raw.type), value.dtype) for value in state]
        builder.cbranch(proceed(*carried), again, done)
        builder.position_at_end(again)
        for phi, first, following in zip(carried, state, step(*carried), strict=True):
            phi.raw.add_incoming(first.raw, entry)
            phi.raw.add_incoming(following.raw, builder.block)
        builder.branch(header)
        builder.position_at_end(done)
        return carried

    def _helper(self, name: str, body: Body, values: Sequence[Value], flags: Flags, *attrs: str) -> Value:
        """Call `body` as an internal function, which is defined on its first use in the module."""
        module = self.builder.module
        types = [value.raw.type for value in values]
        cpu = "fma" if self.cpu.fma else "nofma"
        symbol = ".".join(["sot", name, flags.value, cpu, *map(mangled, types)])
        if symbol not in module.globals:
            # The result's type is known only once the body is emitted.
            function = ir.Function(module, ir.FunctionType(ir.VoidType(), types), symbol)
            function.linkage = "internal"
            for attribute in ("nounwind", *attrs):
                function.attributes.add(attribute)
            builder = ir.IRBuilder(function.append_basic_block())
            parameters = zip(values, function.args, strict=True)
            result = body(*(Lanes(builder, v.lanes.count, flags, self.cpu).wrap(a, v.dtype) for v, a in parameters))
            builder.ret(result.raw)
            function.ftype.return_type = function.return_value.type = result.raw.type
            function.result_dtype = result.dtype
        function = module.globals[symbol]
        return self.wrap(self.builder.call(function, [value.raw for value in values]), function.result_dtype)

    def _unless_ignored(self, flags: Flags) -> Flags:
        return Flags.IGNORED if self.flags is Flags.IGNORED else flags

    def outline(self, name: str, body: Body, values: Sequence[Value]) -> Value:
        return self._helper(name, body, values, self._unless_ignored(Flags.WATCHED), "inlinehint")

    def patch(self, name: str, mask: Value, usual: Value, body: Body, values: Sequence[Value]) -> Value:
        flags = self._unless_ignored(Flags.GUARDED)
        if self.count == 1:
            return self.branch(mask, lambda: self._helper(f"patch.{name}", body, values, flags), lambda: usual)
        # An integer crosses into the cold block for free, where a vector of bits would be repacked.
        word = ir.IntType(max(self.count, 64))
        todo = self.with_count(1).wrap(self.builder.zext(self._mask_bits(mask), word), np.uint64)

        def each_lane(todo: Value, result: Value, *operands: Value) -> Value:
            lanes = result.lanes
            assert isinstance(lanes, Lanes)

            def step(todo: Value, result: Value) -> Sequence[Value]:
                index = lanes.builder.cttz(todo.raw, ir.IntType(1)(1))
                fixed = body(*(lanes.extract(operand, index) for operand in operands))
                return todo & todo - 1, lanes.insert(result, fixed, index)

            return lanes._loop((todo, result), lambda todo, _: todo.ne(0).raw, step)[1]

        def cold() -> Value:
            return self._helper(f"patch.{name}", each_lane, (todo, usual, *values), flags, "noinline")

        return self._choose(todo.ne(0).raw, cold, lambda: usual)

    def _c_call(self, name: str, result: ir.Type, operands: Sequence[ir.Value]) -> ir.Value:
        function = self._declared(name, result, operands)
        # LLVM must neither rewrite the call nor take it for a write to an array.
        for attribute in ("nobuiltin", "nounwind", "inaccessiblememonly"):
            function.attributes.add(attribute)
        return self.builder.call(function, operands)

    def libm(self, name: str, *values: Value) -> Value:
        if self.count > 1:

            def each_lane(*vectors: Value) -> Value:
                lanes = vectors[0].lanes
                assert isinstance(lanes, Lanes)
                rows = ([lanes.extract(vector, i) for vector in vectors] for i in range(lanes.count))
                return lanes.pack([lanes.with_count(1).libm(name, *row) for row in rows])

            return self._helper(f"libm.{name}", each_lane, values, Flags.WATCHED)
        dtype: DType = values[0].dtype
        parts = itertools.chain(*((v.real, v.imag) if dtype.kind == "c" else (v,) for v in values))
        symbol = name + "f" * (dtype == np.float32)
        return self.wrap(self._c_call(symbol, register_type(dtype), [part.raw for part in parts]), dtype)

    def numpy_loop(self, ufunc: np.ufunc, value: Value) -> Value:
        def in_place(operand: Value) -> Value:
            lanes, dtype = operand.lanes, operand.dtype
            assert isinstance(lanes, Lanes)
            buffer = lanes.builder.alloca(operand.raw.type)
            lanes.store(operand, buffer)
            loop = ufuncs.numpy_loop(lanes.builder, ufunc, [dtype] * 2)
            ufuncs.call_loop(lanes.builder, loop, [buffer] * 2, [lanes.count], [dtype.itemsize] * 2)
            return lanes.load(buffer, dtype)

        return self._helper(f"numpy.{ufunc.__name__}", in_place, [value], Flags.WATCHED, "noinline")

    def quietly(self, name: str, body: Body, values: Sequence[Value]) -> Value:
        if self.flags is Flags.IGNORED:
            return body(*values)

        def restoring(*operands: Value) -> Value:
            lanes = operands[0].lanes
            assert isinstance(lanes, Lanes)
            builder = lanes.builder
            before = lanes._c_call("fetestexcept", C_INT, [C_INT(EVERY_EXCEPTION)])
            result = body(*operands)
            raised = builder.xor(lanes._c_call("fetestexcept", C_INT, [C_INT(EVERY_EXCEPTION)]), before)
            with builder.if_then(builder.icmp_unsigned("!=", raised, C_INT(0))):
                lanes._c_call("feclearexcept", C_INT, [raised])
            return result

        return self._helper(f"quiet.{name}", restoring, values, Flags.GUARDED, "noinline")
