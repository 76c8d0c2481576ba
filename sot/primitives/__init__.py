"""The primitive operations, one class each. Every NumPy spelling is built from these.

Whoever adds a node has already checked shapes, axes, casting rules, writability and the range of Python ints. So a node
fails only where its class says so, and then before it writes anything. It is then added with `can_fail=True`.

Operands *broadcast* to a shape when, aligned on the right, each of their sizes is either the literal 1 or equal at run
time to the shape's, though perhaps spelt differently. Scalars broadcast to anything. A result that is not a view is
fresh memory, laid out densely as its type says. Its type also says whether it is a scalar or a 0-d array.

The passes add the operations in `sot.primitives.lowered`, which only the native back end has to know.
"""

from sot.ir.control import Check, Exit, For, If, Loop, Poll, Unwrap, While
from sot.ir.primitive import Access, Control, Creation, Elementwise, Primitive, Product, Reduction, Scalar, View
from sot.primitives.calls import Call, CallOut, Intrinsic, Invoke, ObjectOp
from sot.primitives.creation import Concatenate, Empty, Literal, Zeros
from sot.primitives.elementwise import Cast, Iota, Number, Same, Ufunc, Where
from sot.primitives.memory import Assign, Compress, Count, Gather, Load, Place, Scatter, Store
from sot.primitives.native_calls import CompiledCall, Draw, Gufunc, NativeCall
from sot.primitives.reductions import Accumulate, ArgMax, ArgMin, MatMul, Reduce, Search
from sot.primitives.views import Broadcast, Diagonal, Part, Reinterpret, Reshape, Slice, Transpose, Windows
from sot.primitives.windows import ArgMaxPool2d, AvgPool2d, Conv2d, FilterGradient, MaxPool2d, Stencil

__all__ = [
    "Access", "Accumulate", "ArgMax", "ArgMaxPool2d", "ArgMin", "Assign", "AvgPool2d", "Broadcast", "Call", "CallOut",
    "Cast", "Check", "CompiledCall", "Compress", "Concatenate", "Control", "Conv2d", "Count", "Creation", "Diagonal",
    "Draw", "Elementwise", "Empty", "Exit", "FilterGradient", "For", "Gather", "Gufunc", "If", "Intrinsic", "Invoke",
    "Iota", "Literal", "Load", "Loop", "MatMul", "MaxPool2d", "NativeCall", "Number", "ObjectOp", "Part", "Place",
    "Poll", "Primitive", "Product", "Reduce", "Reduction", "Reinterpret", "Reshape", "Same", "Scalar", "Scatter",
    "Search", "Slice", "Stencil", "Store", "Transpose", "Ufunc", "Unwrap", "View", "Where", "While",
    "Windows", "Zeros",
]  # fmt: skip
