"""Python source under construction. It holds only our own names and integers; all else is passed in by closure."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator
from types import CodeType, FunctionType
from typing import Any

from sot.backends.numpy.support import unwarned
from sot.ir.graph import UNDEFINED, Held, Location, Node, Operand, Value
from sot.ir.sizes import DERIVED_MEANINGS, Condition, Expr, Symbol, spell
from sot.ir.types import ArrayType
from sot.ops.frames import call_from, globals_at, relocate


class Listing:
    """The code claims to be in the file of `home`, so that its nodes there warn from the right line at no cost."""

    def __init__(self, home: Location | None) -> None:
        self.home = home
        self.lines: list[tuple[str, int]] = []
        self.depth = 1
        self.line = home.line if home else 0
        self.names: dict[Symbol, str] = {}
        self._constants: dict[int, tuple[str, object]] = {}
        self._sites: dict[tuple[Location | None, int], str] = {}

    def write(self, text: str) -> None:
        self.lines.append((" " * self.depth + text, self.line))

    @contextlib.contextmanager
    def block(self, header: str) -> Iterator[None]:
        self.write(f"{header}:")
        self.depth += 1
        start = len(self.lines)
        yield
        if len(self.lines) == start:
            self.write("pass")
        self.depth -= 1

    def name(self, symbol: Symbol) -> str:
        return self.names.setdefault(symbol, f"v{len(self.names)}")

    def constant(self, value: object) -> str:
        return self._constants.setdefault(id(value), (f"c{len(self._constants)}", value))[0]

    def operand(self, operand: Operand) -> str:
        """An expression that needs no further brackets."""
        if isinstance(operand, Value):
            return self.name(operand)
        if isinstance(operand, Expr):
            return f"({spell(operand, self.name)})"
        if isinstance(operand, Condition):
            return f"({spell(operand.expr, self.name)} {operand.relation} 0)"
        if operand is UNDEFINED:
            return "None"
        if type(operand) in (bool, int):
            return f"({operand})"
        return self.constant(operand.value if isinstance(operand, Held) else operand)

    def operands(self, operands: Iterable[Operand]) -> str:
        """A tuple."""
        return f"({''.join(self.operand(operand) + ', ' for operand in operands)})"

    def array_type(self, declared: ArrayType) -> str:
        """The type with its sizes evaluated."""
        if all(isinstance(size, int) for size in declared.shape + declared.strides):
            return self.constant(declared)
        sizes = f"{self.operands(declared.shape)}, {self.operands(declared.strides)}, {declared.writeable}"
        return f"{self.constant(ArrayType)}({self.constant(declared.dtype)}, {sizes})"

    def is_home(self, node: Node) -> bool:
        where, home = node.location, self.home
        return where is None or home is None or (where.filename == home.filename and where.namespace is home.namespace)

    def call(self, function: object, *arguments: str) -> str:
        return f"{self.constant(function)}({', '.join(arguments)})"

    def call_at(self, node: Node, function: object, *arguments: str, own_frame: bool = False) -> str:
        """A call that may warn, made from the node's line."""
        if node.op.quiet:
            return self.call(unwarned, self.constant(function), *arguments)
        if self.is_home(node) and not own_frame:
            return self.call(function, *arguments)
        key = node.location, id(node.location and node.location.namespace)
        if key not in self._sites:
            self._sites[key] = self.constant(call_from(node.location))
        return f"{self._sites[key]}({', '.join((self.constant(function), *arguments))})"

    def build(self, entry: str) -> Callable[..., Any]:
        """Compile everything, and give the function of that name."""
        closure: dict[str, object] = dict([*DERIVED_MEANINGS.items(), *self._constants.values()])
        text = [f"def make({', '.join(closure)}):", *(line for line, _ in self.lines), f" return {entry}"]
        module = compile("\n".join(text), "<sot graph>", "exec")
        code = next(constant for constant in module.co_consts if isinstance(constant, CodeType))
        if self.home:
            numbers = [self.home.line] * 2 + [number for _, number in self.lines] + [self.home.line]
            code = relocate(code, self.home, numbers.__getitem__)
        function: Callable[..., Any] = FunctionType(code, globals_at(self.home))(*closure.values())
        return function
