"""What a guard can assert. Each predicate has the Python that tests it, and the words in which a report says it."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from dataclasses import dataclass

from guards.expression import tuple_of


class GuardKind(enum.Enum):
    TYPE = enum.auto()
    IDENTITY = enum.auto()
    VALUE = enum.auto()
    STRUCTURE = enum.auto()  # Lengths, keys and attributes.
    ALIAS = enum.auto()
    ARRAY = enum.auto()  # Dtype, shape, strides and flags: a native entry checks these itself.
    SIZE = enum.auto()  # A relation between symbolic integers.
    STATE = enum.auto()  # A setting of the process, such as `np.errstate`.


@dataclass(frozen=True, eq=False)
class Predicate:
    """Both texts are templates over a guard's inputs and free variables. With no `phrase`, a report shows the code."""

    kind: GuardKind
    template: str
    phrase: str | None = None


TYPE_IS = Predicate(GuardKind.TYPE, "type({0}) is {cls}")
SUBCLASS_TEST_GIVES = Predicate(GuardKind.TYPE, "{0} is {answer}")
IS_UNUSUAL_ARRAY = Predicate(GuardKind.TYPE, "not {is_plain}({0})", "{0} is not an array of ordinary numbers")

IS = Predicate(GuardKind.IDENTITY, "{0} is {value}")
IS_NOT = Predicate(GuardKind.IDENTITY, "{0} is not {value}")
SAME_OBJECT = Predicate(GuardKind.ALIAS, "{0} is {1}")
DIFFERENT_OBJECTS = Predicate(GuardKind.ALIAS, "{0} is not {1}")

EQUALS = Predicate(GuardKind.VALUE, "{0} == {value}")
SAME_NUMBER = Predicate(GuardKind.VALUE, "{same}({0}, {value})", "{0} == {value}")
IS_NAN = Predicate(GuardKind.VALUE, "{0} != {0}", "{0} is a NaN")
IS_NOT_NAN = Predicate(GuardKind.VALUE, "{0} == {0}", "{0} is not a NaN")
SAME_DTYPE = Predicate(GuardKind.VALUE, "{0} == {value} and {0}.metadata is None", "{0} == {value}")
DTYPE_IS = Predicate(GuardKind.VALUE, "{same}({0}, {value})", "{0} == {value}")
SAME_MEMBERS = Predicate(GuardKind.VALUE, "{same}({0}, {keys})", "the keys of {0} are {keys}")

EXISTS = Predicate(GuardKind.STRUCTURE, "{0} is {0}", "{0} exists")  # Loading the input is the whole test.
IS_UNSET = Predicate(GuardKind.STRUCTURE, "{0} is {unbound}", "{0} is unset")
IS_SET = Predicate(GuardKind.STRUCTURE, "{0} is not {unbound}", "{0} is set")
IS_EMPTY_CELL = Predicate(GuardKind.STRUCTURE, "{is_empty}({0})", "{0} is unset")
IS_UNOPENED_CURSOR = Predicate(GuardKind.STRUCTURE, "{0}.real is None")
LENGTH_IS = Predicate(GuardKind.STRUCTURE, "{0} == {length}")
KEYS_ARE = Predicate(GuardKind.STRUCTURE, "{same}({0}, {keys})", "the keys of {0} are {keys}")
HAS_KEY = Predicate(GuardKind.STRUCTURE, "{key} in {0}")
LACKS_KEY = Predicate(GuardKind.STRUCTURE, "{key} not in {0}")
LOOKUP_IS_PURE = Predicate(GuardKind.STRUCTURE, "{is_pure}({layout}, {0})", "no key of {0} has its own `__eq__`")

# For a subclass of a container, these ask its built-in base, `layout`, so that no method of the user's runs.
BASE_KEYS_ARE = Predicate(GuardKind.STRUCTURE, "{same}({layout}.__iter__({0}), {keys})", KEYS_ARE.phrase)
BASE_HAS_KEY = Predicate(GuardKind.STRUCTURE, "{layout}.__contains__({0}, {key})", HAS_KEY.template)
BASE_LACKS_KEY = Predicate(GuardKind.STRUCTURE, "not {layout}.__contains__({0}, {key})", LACKS_KEY.template)

SIZE_IS = Predicate(GuardKind.SIZE, "{0} == {value}")
IN_RANGE = Predicate(GuardKind.SIZE, "{low} <= {0} <= {high}")
FITS_INT64 = Predicate(GuardKind.SIZE, IN_RANGE.template, "{0} fits in 64 bits")
EXCEEDS_INT64 = Predicate(GuardKind.SIZE, "not {low} <= {0} <= {high}", "{0} does not fit in 64 bits")

WARNINGS_ARE_NOT_ERRORS = Predicate(GuardKind.STATE, "not {are_errors}()", "no filter turns warnings into errors")
ERRSTATE_IS_STRICT = Predicate(GuardKind.STATE, "not {is_ordinary}()", "np.errstate needs each operation checked")
ERRSTATE_IS_ORDINARY = Predicate(  # The first test spares each warm call a Python call.
    GuardKind.STATE, "{state}() is {last}[0] or {is_ordinary}()", "np.errstate is at its defaults, or ignores errors"
)


def has_layout(sizes: Sequence[str], steps: Sequence[str], *, is_writeable: bool) -> Predicate:
    """That the first input is an array of `dtype`, whose shape and strides those templates give."""
    shape, strides, access = tuple_of(sizes), tuple_of(steps), "writeable" if is_writeable else "read-only"
    phrase = f"{{0}} is a {access} {{dtype}} array of shape {shape} and strides {strides}"
    return Predicate(GuardKind.ARRAY, f"{{has}}({{0}}, {{dtype}}, {shape}, {strides}, {is_writeable})", phrase)


def all_different(count: int) -> Predicate:
    """That no two of so many inputs are the same object."""
    inputs = [f"{{{position}}}" for position in range(count)]
    identities = ", ".join(f"id({each})" for each in inputs)
    phrase = f"these are all different objects: {', '.join(inputs)}"
    return Predicate(GuardKind.ALIAS, "len({{" + identities + f"}}}}) == {count}", phrase)
