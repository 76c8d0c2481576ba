"""The C structs of CPython and NumPy that generated code reads. `selftest` checks each of them."""

from sot.backends.native.assembler import I8, I32, PTR, Field

OBJECT_TYPE = Field(8, PTR)
OBJECT_LENGTH = Field(16)
SCALAR_VALUE = 16  # In a float, a complex and every NumPy number.
TUPLE_ITEMS = tuple.__basicsize__
BYTES_CONTENT = bytes.__basicsize__ - 1
LIST_ITEMS = Field(24, PTR)

ARRAY_DATA = Field(16, PTR)
ARRAY_NDIM = Field(24, I32)
ARRAY_SHAPE = Field(32, PTR)
ARRAY_STRIDES = Field(40, PTR)
ARRAY_BASE = Field(48, PTR)
ARRAY_DESCR = Field(56, PTR)
ARRAY_FLAGS = Field(64, I32)
ARRAY_HANDLER = Field(88, PTR)

DESCR_BYTE_ORDER = Field(26, I8)
DESCR_TYPE_NUMBER = Field(28, I32)

UFUNC_ARGUMENT_COUNT = Field(24, I32)
UFUNC_FUNCTIONS = Field(32, PTR)
UFUNC_DATA = Field(40, PTR)
UFUNC_LOOP_COUNT = Field(48, I32)
UFUNC_TYPES = Field(64, PTR)
