"""Finds and parses the `# type:` comments of a function's signature."""

from __future__ import annotations

import ast
import contextlib
import io
import re
import tokenize
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Self

from sot.annotations.conversion import Context, convert
from sot.annotations.expressions import Reader, parse_text
from sot.annotations.types import Place, TupleType, Type, error_at

PREFIX = "# type:"
_MISSPELT = re.compile(r"#\s*type\s*:|#\s*type\s*\(.*->|#type\b")
_IGNORE = re.compile(r"#\s*type\s*:\s*ignore\b")
_STARS = re.compile(r"(^|,)\s*\*{1,2}")
_OTHER_COMMENT = re.compile(r"\s+#.*")


class TypeLine(str):
    """The text of a type comment, which remembers where it stood, and where each argument's own comment did."""

    place: Place | None = None
    argument_places: tuple[Place, ...] = ()

    def at(self, place: Place, argument_places: tuple[Place, ...] = ()) -> Self:
        self.place, self.argument_places = place, argument_places
        return self


def _signature_comments(source: str) -> Iterator[tuple[int, str]]:
    """The comments from `def` up to the body's first statement, each with its line counted from 0."""
    tokens: list[tokenize.TokenInfo] = []
    with contextlib.suppress(tokenize.TokenError, SyntaxError):
        tokens.extend(tokenize.generate_tokens(io.StringIO(source).readline))
    start = next((n for n, token in enumerate(tokens) if token.string == "def"), None)
    depth, is_in_body = 0, False
    for token in tokens[start:]:
        if token.type == tokenize.COMMENT:
            yield token.start[0] - 1, token.string
        elif is_in_body and token.string.strip():
            return
        elif token.type == tokenize.OP and start is not None:
            depth += (token.string in "([{") - (token.string in ")]}")
            is_in_body = token.string == ":" and not depth


def get_type_line(source: str, loc: Place | None = None) -> TypeLine | None:
    """A function's type comments as one line, `# type: (A, B) -> R`. `loc` is where the source starts."""
    first = loc or Place("<string>", 1)
    found: list[tuple[Place, str]] = []
    for offset, comment in _signature_comments(source):
        place = replace(first, line=first.line + offset)
        if _IGNORE.match(comment):
            continue
        if comment.startswith(PREFIX):
            found.append((place, _OTHER_COMMENT.sub("", comment.removeprefix(PREFIX)).strip()))
        elif _MISSPELT.match(comment):
            raise error_at(place, f"a type comment must start with {PREFIX!r}, but this is {comment!r}")
    if not found:
        return None
    *arguments, (place, last) = found
    if not arguments:
        return TypeLine(f"{PREFIX} {last}").at(place)
    if not re.match(r"\(\s*\.\.\.\s*\)", last):
        raise error_at(place, f"comments on the arguments must be followed by '{PREFIX} (...) -> R'")
    listed = ", ".join(text for _, text in arguments)
    line = TypeLine(f"{PREFIX} ({listed}){last.partition(')')[2]}")
    return line.at(place, tuple(where for where, _ in arguments))


def split_type_line(type_line: str) -> tuple[str, str]:
    """The text before the arrow, and the text after it."""
    arguments, arrow, result = type_line.strip().removeprefix(PREFIX).partition("->")
    if not arrow:
        raise error_at(getattr(type_line, "place", None), f"the type comment {str(type_line)!r} has no '->'")
    return arguments.strip(), result.strip()


def parse_type_line(
    type_line: str, names: Mapping[str, object] | None = None, loc: Place | None = None
) -> tuple[list[Type], Type]:
    """The arguments' types and the result's. `(...)` lists no arguments."""
    place = loc or getattr(type_line, "place", None)
    if place and not isinstance(type_line, TypeLine):
        type_line = TypeLine(type_line).at(place)
    listed, result = split_type_line(type_line)
    if not (listed.startswith("(") and listed.endswith(")")):
        raise error_at(place, f"the arguments of a type comment go in parentheses, unlike {listed!r}")
    inside = _STARS.sub(r"\1", listed[1:-1].strip())
    parsed = parse_text("[]" if inside == "..." else f"[{inside}]", place)
    if not isinstance(parsed, ast.List):
        raise error_at(place, f"cannot parse {listed!r} as a list of types")
    own_places = getattr(type_line, "argument_places", ())
    places = own_places if len(own_places) == len(parsed.elts) else [place] * len(parsed.elts)

    def read(node: ast.expr, where: Place | None) -> Type:
        if isinstance(node, ast.Tuple):
            return TupleType(tuple(read(item, where) for item in node.elts))
        return convert(Reader(names or {}, where).read(node), Context(where, names or {}))

    return list(map(read, parsed.elts, places)), read(parse_text(result, place), place)
