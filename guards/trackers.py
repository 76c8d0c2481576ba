"""Trackers: one expression both reloads a value and spells its guards.

They are evaluated in a function of `function`, whose frame is being run, and `state`, that frame's
slots and stack. Whoever makes one has already guarded enough that evaluating it runs no user code.
"""

from __future__ import annotations

from guards.expression import StringifyExpression, Weak


class Tracker(StringifyExpression):
    __slots__ = ()


class LocalTracker(Tracker):
    """A slot of the frame, or a value on its stack."""

    __slots__ = ("index", "name")

    def __init__(self, index: int, name: str) -> None:
        super().__init__(f"state[{index:d}]")
        self.index, self.name = index, name

    def __str__(self) -> str:
        return self.name


class FunctionTracker(Tracker):
    """The function whose frame is being run."""

    __slots__ = ()

    def __init__(self) -> None:
        super().__init__("function")


class ConstTracker(Tracker):
    """An object that is known by identity. Once it has died, no guard that names it passes."""

    __slots__ = ()

    def __init__(self, value: object) -> None:
        super().__init__("{value}", value=Weak(value))


class GetAttrTracker(Tracker):
    """An attribute that Python itself defines, such as `__dict__`. The user's are items of that."""

    __slots__ = ("name",)

    def __init__(self, owner: Tracker, name: str) -> None:
        if not (name.isascii() and name.isidentifier()):
            raise ValueError(f"{name!r} is not the name of a built-in attribute")
        super().__init__("{0}." + name, owner)
        self.name = name


class GetItemTracker(Tracker):
    __slots__ = ()

    def __init__(self, owner: Tracker, key: object) -> None:
        super().__init__("{0}[{key}]", owner, key=key)

    def __str__(self) -> str:
        owner, key = str(self.inputs[0]), self.free["key"]
        if type(key) is str and key.isidentifier() and owner.endswith(".__dict__"):
            return owner.removesuffix("__dict__") + key
        return super().__str__()


class GlobalTracker(GetItemTracker):
    __slots__ = ()

    def __str__(self) -> str:
        return str(self.free["key"])


class BuiltinTracker(GlobalTracker):
    __slots__ = ()


class CellTracker(GetAttrTracker):
    """What a cell holds."""

    __slots__ = ()

    def __init__(self, cell: Tracker) -> None:
        super().__init__(cell, "cell_contents")

    def __str__(self) -> str:
        return str(self.inputs[0])


class DerivedTracker(Tracker):
    """A pure function of other tracked values, such as a length."""

    __slots__ = ()

    def __init__(self, template: str, /, *inputs: Tracker, phrase: str | None = None, **free: object) -> None:
        super().__init__(template, *inputs, **free)
        self.phrase = phrase


class MemberTracker(Tracker):
    """One of the `__slots__` that `cls` declares, as `read(cls, name, owner)` gives it."""

    __slots__ = ("name",)

    def __init__(self, owner: Tracker, read: object, cls: object, name: str) -> None:
        super().__init__("{read}({owner}, {name}, {0})", owner, read=read, owner=cls, name=name)
        self.name = name
