"""Reads the caller's bytecode, to see what it does next with the result of the call under way.

Some results may stay deferred only if they cannot reach code that refuses a stand-in.
"""

import dis
import functools
import os
import re
import sys
from collections.abc import Iterator, Sequence
from types import CodeType
from typing import NamedTuple

UNKNOWN = "unknown"

_OUR_FOLDER = os.path.dirname(__file__)
_IGNORED = "EXTENDED_ARG", "NOP", "PRECALL", "KW_NAMES"
_PUSHES = "LOAD_CONST", "LOAD_FAST", "LOAD_GLOBAL", "LOAD_DEREF", "PUSH_NULL"
_REPLACE_TOP = "LOAD_ATTR", "LOAD_METHOD", "UNARY_NEGATIVE"
_GIVE_ONE = "BINARY_OP", "BINARY_SUBSCR", "COMPARE_OP", "CALL", "BUILD_TUPLE", "BUILD_SLICE"
# Other versions of Python have other names, or one instruction for two of 3.11's.
_IN_PLACE_OF = {
    "CALL": r"CALL_(FUNCTION|FUNCTION_KW|METHOD|KW)",
    "BINARY_OP": r"(BINARY|INPLACE)_(?!SUBSCR|SLICE)\w+",
    "LOAD_CONST": r"LOAD_SMALL_INT",
    "LOAD_FAST": r"LOAD_FAST_(CHECK|BORROW)",
}
_TWO_VARIABLES = re.compile(
    r"(LOAD_FAST|STORE_FAST)(?:_BORROW)?_(LOAD_FAST|STORE_FAST)(?:_BORROW)?"
)


class _Instruction(NamedTuple):
    offset: int
    opname: str
    argval: object
    stack_effect: int


def consumers_of_result() -> frozenset[str]:
    """The names of the instructions that take it, also by way of a local variable."""
    frame = sys._getframe(1)
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_OUR_FOLDER):
        frame = frame.f_back
    return _consumers_at(frame.f_code, frame.f_lasti)


def _instructions_of(code: CodeType) -> Iterator[_Instruction]:
    """The code's instructions, as Python 3.11 would have them."""
    for each in dis.get_instructions(code):
        if pair := _TWO_VARIABLES.fullmatch(each.opname):
            for name, variable in zip(pair.groups(), each.argval, strict=True):
                yield _Instruction(each.offset, name, variable, 1 if name == "LOAD_FAST" else -1)
            continue
        names = (name for name, other in _IN_PLACE_OF.items() if re.fullmatch(other, each.opname))
        name = next(names, each.opname)
        if (name, each.argrepr) == ("BINARY_OP", "[]"):
            name = "BINARY_SUBSCR"
        yield _Instruction(each.offset, name, each.argval, dis.stack_effect(each.opcode, each.arg))


@functools.lru_cache(256)
def _consumers_at(code: CodeType, offset: int) -> frozenset[str]:
    instructions = list(_instructions_of(code))
    # A frame may point into the caches that follow an instruction, or at the one before a call.
    place = max(n for n, each in enumerate(instructions) if each.offset <= offset)
    while instructions[place].opname in _IGNORED:
        place += 1
    return frozenset(_consumers(instructions, place, set()))


def _consumers(instructions: Sequence[_Instruction], place: int, met: set[object]) -> set[str]:
    consumer = _first_to_take(instructions[place + 1 :])
    if consumer is None or consumer.opname != "STORE_FAST":
        return {UNKNOWN if consumer is None else consumer.opname}
    found: set[str] = set()
    if (name := consumer.argval) not in met:
        met.add(name)
        for number, each in enumerate(instructions):
            if each.opname == "LOAD_FAST" and each.argval == name:
                found |= _consumers(instructions, number, met)
            elif "FAST" in each.opname and each.opname not in ("LOAD_FAST", "STORE_FAST"):
                found.add(UNKNOWN)
    return found


def _first_to_take(following: Sequence[_Instruction]) -> _Instruction | None:
    """For the value that is on top of the stack. None at a jump, or anything else unusual."""
    above = 0
    for each in following:
        name = each.opname
        if name == "ROT_TWO":  # Python 3.10 has it before it assigns to two variables.
            above = 1 - above if above < 2 else above
            continue
        if name not in (*_IGNORED, *_PUSHES, *_REPLACE_TOP, *_GIVE_ONE, "STORE_FAST"):
            return each if name == "RETURN_VALUE" and not above else None
        if not above and name in (*_REPLACE_TOP, "STORE_FAST"):
            return each
        above += each.stack_effect
        if name in _GIVE_ONE and above <= 0:
            return each
    return None
