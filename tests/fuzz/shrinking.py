"""Cuts a failing trial down while it goes on failing."""

import ast
import dataclasses
import warnings


def _variants(tree):
    """Changes the tree in place in each small way, and undoes the change once the caller resumes."""
    for node in list(ast.walk(tree)):
        for name, old in ast.iter_fields(node):
            for new in _simpler(node, old):
                setattr(node, name, new)
                yield
                setattr(node, name, old)


def _operands(node):
    inner = [child for child in ast.walk(node) if isinstance(child, ast.expr) and child is not node]
    return [child for child in inner if not isinstance(child, ast.Slice | ast.Attribute | ast.Tuple)][:4]


def _simpler(owner, field):
    if isinstance(field, ast.expr):
        yield from _operands(field)
    elif isinstance(field, list) and not isinstance(owner, ast.JoinedStr):
        for position, item in enumerate(field):
            before, after = field[:position], field[position + 1 :]
            if isinstance(item, ast.stmt) and not isinstance(owner, ast.Module):
                yield before + after
                for part in ("body", "orelse"):
                    if inner := getattr(item, part, None):
                        yield before + inner + after
            elif isinstance(item, ast.expr):
                if isinstance(owner, ast.Tuple):
                    yield before + after
                yield from ([*before, operand, *after] for operand in _operands(item))


def _is_bounded(tree):
    """Whether each `while` still tests and steps its counter."""
    loops = [node for node in ast.walk(tree) if isinstance(node, ast.While)]
    return all(
        ast.unparse(n.test)[:5].endswith((" < ", " <")) and ast.unparse(n.body[0]).startswith("c") for n in loops
    )


def _smaller(trial):
    for position, call in enumerate(trial.calls):
        before, after = trial.calls[:position], trial.calls[position + 1 :]
        yield dataclasses.replace(trial, calls=before + after)
        for name in call:
            yield dataclasses.replace(trial, calls=(*before, {k: v for k, v in call.items() if k != name}, *after))
    if trial.dynamic:
        yield dataclasses.replace(trial, dynamic=None)
    tree = ast.parse(trial.source)
    for _ in _variants(tree):
        source = ast.unparse(tree) + "\n"
        try:
            with warnings.catch_warnings(action="ignore"):
                compile(source, "<candidate>", "exec")
        except SyntaxError:
            continue
        if _is_bounded(tree):
            yield dataclasses.replace(trial, source=source)


def shrunk(trial, still_fails):
    start, has_changed = 0, False
    while True:
        candidates = list(_smaller(trial))
        found = next((n for n in range(start, len(candidates)) if still_fails(candidates[n])), None)
        if found is not None:
            trial, start, has_changed = candidates[found], found, True
        elif has_changed:
            start, has_changed = 0, False
        else:
            return trial
