"""Reads the types that a function declares, in annotations or in `# type:` comments. Nothing in them is executed."""

from sot.annotations.comments import get_type_line, parse_type_line, split_type_line
from sot.annotations.conversion import ann_to_type, try_ann_to_type
from sot.annotations.signatures import Signature, get_signature, try_real_annotations
from sot.annotations.sources import check_fn, get_param_names, is_function_or_method, is_vararg
from sot.annotations.types import (
    AnnotationError,
    AnyType,
    ArrayType,
    ClassType,
    DictType,
    EnumType,
    ListType,
    NamedTupleType,
    NoneType,
    NumberType,
    OptionalType,
    Place,
    ScalarType,
    TupleType,
    Type,
    TypedDictType,
    UnionType,
)

__all__ = [
    "AnnotationError",
    "AnyType",
    "ArrayType",
    "ClassType",
    "DictType",
    "EnumType",
    "ListType",
    "NamedTupleType",
    "NoneType",
    "NumberType",
    "OptionalType",
    "Place",
    "ScalarType",
    "Signature",
    "TupleType",
    "Type",
    "TypedDictType",
    "UnionType",
    "ann_to_type",
    "check_fn",
    "get_param_names",
    "get_signature",
    "get_type_line",
    "is_function_or_method",
    "is_vararg",
    "parse_type_line",
    "split_type_line",
    "try_ann_to_type",
    "try_real_annotations",
]
