"""The C structs of CPython and NumPy that generated code reads. `selftest` checks each of them."""

import sys

from sot.backends.native.assembler import I8, I32, I64, PTR, Field

HAS_IMMORTALS = sys.version_info >= (3, 12)
OBJECT_COUNT = Field(0, I32 if HAS_IMMORTALS else I64)  # That of an immortal object is negative.
OBJECT_TYPE = Field(8, PTR)
OBJECT_LENGTH = Field(16)
SCALAR_VALUE = 16  # In a float, a complex and every NumPy number.
TUPLE_ITEMS = tuple.__basicsize__
BYTES_CONTENT = bytes.__basicsize__ - 1
LIST_ITEMS, LIST_CAPACITY = Field(24, PTR), Field(32)
INT_TAG, INT_DIGIT = Field(16), Field(24, I32)  # The tag has the sign and the number of digits.
SET_LENGTH = Field(24)
TEXT_HASH = Field(24)
CELL_CONTENT = 16
BYTEARRAY_START = Field(40, PTR)
TYPED_ITEMS, TYPED_DESCRIPTION = Field(24, PTR), Field(40, PTR)  # Of an `array.array`.
TYPECODE = Field(0, I8)
MEMBER_DEFINITION, MEMBER_OFFSET = Field(40, PTR), Field(16)
TYPE_SIZE, TYPE_FLAGS, TYPE_NEW = Field(32), Field(168, I32), Field(312, PTR)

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
