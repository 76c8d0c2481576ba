import argparse
import asyncio.base_events
import contextlib
import dataclasses
import gc
import inspect
import operator
import subprocess
import sys
import weakref
from pathlib import Path
from types import CodeType

import pytest

from opcodes import Opcode, decode
from tests.opcodes import corpus
from tests.opcodes.stepping import find

# The change in depth of each neutral opcode when it does not jump, as instructions.py documents it.
FIXED_EFFECTS = {
    0: "NOP SWAP DELETE_LOCAL MAKE_CELL DELETE_DEREF DELETE_GLOBAL LOAD_ATTR UNARY LIST_TO_TUPLE GET_ITER "
    "CHECK_EXC_MATCH YIELD GET_YIELD_FROM_ITER SEND",
    1: "COPY LOAD_CONST LOAD_LOCAL TAKE_LOCAL LOAD_DEREF LOAD_GLOBAL FOR_ITER IMPORT_FROM PUSH_EXC_INFO "
    "ENTER_WITH EXIT_WITH_ERROR GET_LEN MATCH_SEQUENCE MATCH_MAPPING MATCH_KEYS",
    -1: "POP STORE_LOCAL STORE_DEREF STORE_GLOBAL DELETE_ATTR LOAD_ITEM BINARY IS CONTAINS LIST_APPEND "
    "LIST_EXTEND SET_ADD SET_UPDATE DICT_UPDATE JUMP_IF JUMP_IF_OR_POP JUMP_IF_NONE SET_FUNCTION_PART "
    "IMPORT_NAME POP_EXCEPT",
    -2: "STORE_ATTR LOAD_SUPER_ATTR DELETE_ITEM DICT_ADD MATCH_CLASS",
}
EFFECTS = {
    **{name: lambda arg, n=n: n for n, names in FIXED_EFFECTS.items() for name in names.split()},
    **{f"BUILD_{kind}": lambda n: 1 - n for kind in ("TUPLE", "LIST", "SET", "SLICE", "STRING")},
    "STORE_ITEM": lambda arg: -3,
    "BUILD_DICT": lambda n: 1 - 2 * n,
    "BUILD_KEYED_DICT": lambda n: -n,
    "FORMAT": lambda arg: -arg[1],
    "UNPACK": lambda n: n - 1,
    "UNPACK_STARRED": sum,
    "CALL": lambda arg: -arg[0],
    "CALL_UNPACKED": lambda has_keywords: -1 - has_keywords,
    "MAKE_FUNCTION": lambda parts: -len(parts),
}


def all_code(code):
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from all_code(constant)


def listing(function):
    return [(each.opcode.name, each.arg) for each in decode(function.__code__).instructions]


@pytest.mark.parametrize("module", [argparse, asyncio.base_events, contextlib, dataclasses, corpus])
def test_depths_follow_the_documented_effects(module):
    for code in all_code(compile(inspect.getsource(module), module.__file__, "exec")):
        program = decode(code)
        depths = program.depths
        assert depths[0] == 0
        for pc, each in enumerate(program.instructions):
            if each.opcode.name in EFFECTS:
                assert depths[pc + 1] == depths[pc] + EFFECTS[each.opcode.name](each.arg), (code, pc)
            if each.target is not None:
                keeps = each.opcode in (Opcode.JUMP, Opcode.JUMP_IF_OR_POP)
                assert depths[each.target] == depths[pc] - (not keeps)
            if each.handler is not None:
                assert depths[each.handler.target] == each.handler.depth + 1 + each.handler.pushes_lasti
            if each.opcode is Opcode.RETURN:
                assert depths[pc] == 1
            if program.resumable(pc):
                assert all(map(program.resumable, program.successors(pc)))


def test_ordinary_functions_need_no_other_instruction():
    for function in set(corpus.CASES) - {corpus.definitions, corpus.groups}:
        assert "OTHER" not in dict(listing(function)), function


def test_every_version_gives_the_same_instructions():
    def work(a, b):
        if a < b:
            return a.clip(0, max=b)[1:2]
        a[b:] = not b
        return len(*a)

    assert listing(work) == [
        *[("LOAD_LOCAL", 0), ("LOAD_LOCAL", 1), ("BINARY", operator.lt), ("JUMP_IF", False)],
        *[("LOAD_LOCAL", 0), ("LOAD_ATTR", "clip"), ("LOAD_CONST", 0), ("LOAD_LOCAL", 1)],
        *[("CALL", (2, ("max",))), ("LOAD_CONST", 1), ("LOAD_CONST", 2), ("BUILD_SLICE", 2)],
        *[("LOAD_ITEM", None), ("RETURN", None)],
        *[("LOAD_LOCAL", 1), ("UNARY", operator.not_), ("LOAD_LOCAL", 0), ("LOAD_LOCAL", 1)],
        *[("LOAD_CONST", None), ("BUILD_SLICE", 2), ("STORE_ITEM", None)],
        *[("LOAD_GLOBAL", "len"), ("LOAD_LOCAL", 0), ("CALL_UNPACKED", False), ("RETURN", None)],
    ]


@pytest.mark.parametrize("symbol", ["+", "-", "*", "/", "//", "%", "**", "<<", ">>", "&", "|", "^"])
def test_operators_mean_what_they_spell(symbol):
    for statement in (f"a = a {symbol} b", f"a {symbol}= b"):
        namespace = {}
        exec(f"def apply(a, b):\n {statement}\n return a", namespace)
        meaning = dict(listing(namespace["apply"]))["BINARY"]
        assert meaning(13, 6) == namespace["apply"](13, 6)
        assert (meaning is getattr(operator, f"__i{meaning.__name__[1:]}__", None)) == ("= b" in statement)


@pytest.mark.parametrize("symbol", ["<", "<=", "==", "!=", ">", ">="])
def test_comparisons_mean_what_they_spell(symbol):
    compare = eval(f"lambda a, b: 1 if a {symbol} b else 0")
    meaning = dict(listing(compare))["BINARY"]
    assert [meaning(a, 1) for a in range(3)] == [compare(a, 1) for a in range(3)]


def test_calls_that_use_the_self_slot_count_it_as_an_argument():
    def work(manager, decorator):
        with manager:
            pass

        @decorator
        def inner():
            pass

        raise KeyError(any(each for each in manager))

    counts = [arg[0] for name, arg in listing(work) if name == "CALL"]
    assert counts[0] == 3
    assert set(counts[1:]) == {1}
    assert "FOR_ITER" not in dict(listing(work))


def test_a_generator_starts_with_its_body():
    def numbers():
        yield 1

    assert listing(numbers)[:3] == [("LOAD_CONST", 1), ("YIELD", None), ("POP", None)]
    assert all(each.handler is None for each in decode(numbers.__code__).instructions)


def test_slots_are_locals_then_cells_then_free_variables():
    free = 1

    def work(argument):
        local = cell = free
        return local, lambda: (argument, cell)

    assert decode(work.__code__).slot_names == ("argument", "local", "cell", "free")


def test_only_handlers_that_the_user_wrote_catch():
    def work(a):
        [-x for x in a]
        try:
            a = a[0]
        except KeyError as error:
            del error.name
        with a:
            a.size = 1
        yield

    program = decode(work.__code__)
    places = [find(program, each) for each in (Opcode.LOAD_ITEM, Opcode.DELETE_ATTR, Opcode.STORE_ATTR)]
    assert [program.catches(pc) for pc in places] == [True, False, True]
    assert [program.resumable(pc) for pc in places] == [True, False, True]
    first_line = work.__code__.co_firstlineno + 1
    assert not any(program.catches(pc) for pc, each in enumerate(program.instructions) if each.line == first_line)


def test_programs_are_shared_by_identity_and_let_their_code_go():
    code = compile("1", "first", "eval")
    assert decode(code) is decode(code)
    assert decode(code.replace()) is not decode(code)
    reference = weakref.ref(code)
    del code
    for _ in range(300):
        decode(compile("1", "later", "eval"))
    gc.collect()
    assert reference() is None


def test_decode_refuses_a_function():
    with pytest.raises(TypeError, match="needs a code object, not function"):
        decode(listing)


def test_decoding_and_analysis_do_not_load_the_assembler():
    script = (
        "import sys, opcodes\n"
        "program = opcodes.decode((lambda a: [x for x in a] if a else 0).__code__)\n"
        "program.flow.live(0), program.flow.dominates(0, 1)\n"
        "print('bytecode' in sys.modules)"
    )
    root = Path(__file__).parents[2]
    assert subprocess.check_output([sys.executable, "-c", script], cwd=root, text=True).strip() == "False"
