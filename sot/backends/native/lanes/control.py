"""Branches, loops, helper functions and calls into the C library and NumPy."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from sot.backends.native.assembler import I32, VOID, Phi, Register, Type, define, integer
from sot.backends.native.lanes.instructions import Instructions
from sot.backends.native.lanes.types import register_type
from sot.backends.native.support import ufuncs
from sot.ops.scalar_math import Flags, Vec
from sot.ops.scalar_math.value import Body, DType, Flag

RARELY = 1, 2000
EVERY_EXCEPTION = 0x1F  # Covers invalid, divide and overflow in fenv.h on every platform.
RAISING_OPERATIONS = {"divide": ("/", 1, 0), "overflow": ("*", 1e300, 1e300), "invalid": ("/", 0, 0)}

_result_dtypes: dict[str, DType] = {}  # Of the helper functions, whose names say what they take.


class Lanes(Instructions):
    """The `Emitter` for one builder and one lane count."""

    def signal(self, flag: Flag, mask: Vec) -> None:
        if self.flags is Flags.IGNORED or mask.constant is False:
            return
        with self.builder.when(self.any(mask), likely=False):
            strict = replace(self, count=1, flags=Flags.GUARDED)
            symbol, *operands = RAISING_OPERATIONS[flag]
            strict.binary(symbol, *(strict.constant(number, np.float64) for number in operands))

    def branch(self, mask: Vec, rare: Callable[[], Vec], usual: Callable[[], Vec]) -> Vec:
        return self._choose(self.any(mask), rare, usual)

    def _choose(self, condition: Register, rare: Callable[[], Vec], usual: Callable[[], Vec]) -> Vec:
        c, edges = self.builder, []
        first, second, join = (c.new_block() for _ in range(3))
        c.branch(condition, first, second, RARELY)
        for start, arm in ((first, rare), (second, usual)):
            c.block = start
            edges.append(((value := arm()).raw, c.block))
            c.jump(join)
        c.block = join
        return self.wrap(Phi(c, value.raw.type, *edges).value, value.dtype)

    def repeat(self, state: Sequence[Vec], proceed: Body, step: Callable[..., Sequence[Vec]]) -> Sequence[Vec]:
        return self._loop(state, lambda *carried: self.any(proceed(*carried)), step)

    def _loop(
        self, state: Sequence[Vec], proceed: Callable[..., Register], step: Callable[..., Sequence[Vec]]
    ) -> Sequence[Vec]:
        c, entry = self.builder, self.builder.block
        with c.loop() as done:
            phis = [Phi(c, value.raw.type, (value.raw, entry)) for value in state]
            carried = [value.lanes.wrap(phi.value, value.dtype) for value, phi in zip(state, phis, strict=True)]
            c.jump_if(~proceed(*carried), done)
            for phi, following in zip(phis, step(*carried), strict=True):
                phi.edges.append((following.raw, c.block))
        return carried

    def _helper(self, name: str, body: Body, values: Sequence[Vec], flags: Flags, attributes: str = "") -> Vec:
        """Call `body` as an internal function, which is defined on its first use in the module."""
        module, types = self.builder.module, [value.raw.type for value in values]
        kinds = [f"{value.dtype.char}{value.lanes.count}" for value in values]
        symbol = ".".join([f"_{name}", flags.value, "fma" if self.cpu.fma else "nofma", *kinds])
        if symbol not in module.functions:
            with define(module, symbol, VOID, *types, attributes=attributes) as (c, parameters):
                pairs = zip(values, parameters, strict=True)
                result = body(*(Lanes(c, x.lanes.count, flags, self.cpu).wrap(raw, x.dtype) for x, raw in pairs))
                c.function.returns, _result_dtypes[symbol] = result.raw.type, result.dtype  # Known only now.
                c.ret(result.raw)
        raw = self.builder.call(symbol, module.functions[symbol].returns, *[value.raw for value in values])
        return self.wrap(raw, _result_dtypes[symbol])

    def _unless_ignored(self, flags: Flags) -> Flags:
        return Flags.IGNORED if self.flags is Flags.IGNORED else flags

    def outline(self, name: str, body: Body, values: Sequence[Vec]) -> Vec:
        return self._helper(name, body, values, self._unless_ignored(Flags.WATCHED), "inlinehint")

    def patch(self, name: str, mask: Vec, usual: Vec, body: Body, values: Sequence[Vec]) -> Vec:
        flags = self._unless_ignored(Flags.GUARDED)
        if self.count == 1:
            return self.branch(mask, lambda: self._helper(f"patch.{name}", body, values, flags), lambda: usual)
        # An integer crosses into the cold block for free, where a vector of bits would be repacked.
        word = integer(max(self.count, 64))
        todo = self.with_count(1).wrap(self._mask_bits(mask).to(word), np.uint64)

        def each_lane(todo: Vec, result: Vec, *operands: Vec) -> Vec:
            lanes = result.lanes
            assert isinstance(lanes, Lanes)

            def step(todo: Vec, result: Vec) -> Sequence[Vec]:
                index = todo.raw.count_bits("cttz")
                fixed = body(*(lanes.extract(operand, index) for operand in operands))
                return todo & todo - 1, lanes.insert(result, fixed, index)

            return lanes._loop((todo, result), lambda todo, _: todo.ne(0).raw, step)[1]

        def cold() -> Vec:
            return self._helper(f"patch.{name}", each_lane, (todo, usual, *values), flags, "noinline")

        return self._choose(todo.ne(0).raw, cold, lambda: usual)

    def _c_call(self, name: str, result: Type, operands: Sequence[Register]) -> Register:
        """LLVM must neither rewrite the call nor take it for a write to an array."""
        return self.builder.call(name, result, *operands, attributes="nobuiltin memory(inaccessiblemem: readwrite)")

    def libm(self, name: str, *values: Vec) -> Vec:
        if self.count > 1:

            def each_lane(*vectors: Vec) -> Vec:
                lanes = vectors[0].lanes
                assert isinstance(lanes, Lanes)
                rows = ([lanes.extract(vector, i) for vector in vectors] for i in range(lanes.count))
                return lanes.pack([lanes.with_count(1).libm(name, *row) for row in rows])

            return self._helper(f"libm.{name}", each_lane, values, Flags.WATCHED)
        dtype: DType = values[0].dtype
        symbol = name + "f" * (dtype == np.float32)
        return self.wrap(self._c_call(symbol, register_type(dtype), [value.raw for value in values]), dtype)

    def numpy_loop(self, ufunc: np.ufunc, *values: Vec) -> Vec:
        def through_memory(*operands: Vec) -> Vec:
            lanes, dtype = operands[0].lanes, operands[0].dtype
            assert isinstance(lanes, Lanes)
            c, arity = lanes.builder, len(operands) + 1
            *inputs, output = buffers = [c.stack(operands[0].raw.type) for _ in range(arity)]
            for operand, buffer in zip(operands, inputs, strict=True):
                lanes.store(operand, buffer)
            loop = ufuncs.numpy_loop(c, ufunc, [dtype] * arity)
            ufuncs.call_loop(c, loop, buffers, [lanes.count], [dtype.itemsize] * arity)
            return lanes.load(output, dtype)

        return self._helper(f"numpy.{ufunc.__name__}", through_memory, values, Flags.WATCHED, "noinline")

    def quietly(self, name: str, body: Body, values: Sequence[Vec]) -> Vec:
        if self.flags is Flags.IGNORED:
            return body(*values)

        def restoring(*operands: Vec) -> Vec:
            lanes = operands[0].lanes
            assert isinstance(lanes, Lanes)
            builder = lanes.builder
            before = lanes._c_call("fetestexcept", I32, [builder.i32(EVERY_EXCEPTION)])
            result = body(*operands)
            raised = lanes._c_call("fetestexcept", I32, [builder.i32(EVERY_EXCEPTION)]) ^ before
            with builder.when(builder.compare("!=", raised, builder.i32(0))):
                lanes._c_call("feclearexcept", I32, [raised])
            return result

        return self._helper(f"quiet.{name}", restoring, values, Flags.GUARDED, "noinline")
