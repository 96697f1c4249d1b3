"""Tells a library's own functions and classes from those that were put in their place.

Names prove nothing, as functools.wraps copies them, and a patch may be older than our import. So a
function is compared with what its module's file defines.
"""

import ast
import builtins
import functools
import gc
import inspect
import linecache
import os
import sys
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import NamedTuple, TypeGuard

from torchdali._compat.hook_wrapper import without_wrapper
from torchdali._compat.python_functions import copies, without_hooks
from torchdali._compat.references import closure_of, with_nested_code

# The code that the engine stands in for.
_REPLACED_BY_ENGINE = ("PIL.", "torchvision.", "timm.data.", "torch.utils.data.")
_LIBRARIES = {"PIL", "torchvision", "torch", "numpy", "typing_extensions", *sys.stdlib_module_names}
_CACHED_FUNCTION = type(functools.cache(id))
_LONGEST_HEADER_LINES = 60
# By owner and name: the function, its code and its defaults, and whether it was the original.
_answers: dict[tuple[object, str], tuple[FunctionType, CodeType, object, bool]] = {}


def is_library(module: object) -> bool:
    return isinstance(module, str) and (
        module.partition(".")[0] in _LIBRARIES or is_imitated(module)
    )


def is_imitated(module: object) -> bool:
    """Whether the engine does the work of this module's code."""
    return f"{module}.".startswith(_REPLACED_BY_ENGINE)


def library_class_name(instance: object, package: str) -> str | None:
    """The name of its class, unless that is a subclass or a namesake from outside the package."""
    kind = type(instance)
    is_at_home = getattr(sys.modules.get(kind.__module__), kind.__name__, None) is kind
    return kind.__name__ if is_at_home and kind.__module__.startswith(f"{package}.") else None


def home_of(function: FunctionType) -> str:
    return str(function.__globals__.get("__name__"))


def layers_of(member: object) -> list[FunctionType]:
    """The functions behind a member: itself or a descriptor's, and those that wrappers hold."""
    found: list[FunctionType] = []
    waiting = [member]
    for item in map(without_wrapper, waiting):
        if type(item) in (staticmethod, classmethod, MethodType):
            waiting.append(item.__func__)  # type: ignore[attr-defined]
        elif isinstance(item, property):
            waiting += [item.fget, item.fset]
        elif type(item) is functools.cached_property:
            waiting.append(item.func)
        elif type(item) is _CACHED_FUNCTION:
            waiting.append(item.__wrapped__)
        elif type(item) is FunctionType and item not in found:
            found.append(item)
            waiting += closure_of(item).values()
    return found


def is_original(member: object, owner: ModuleType | type | None = None, name: str = "") -> bool:
    """Whether a library came with this member, and in this place if one is given."""
    member = without_wrapper(member)  # Our hooks stay on for as long as any stand-in lives.
    functions = list(map(without_hooks, layers_of(member)))
    if not all(map(is_untouched, functions)):
        return False
    defined = _definitions_at(owner, name) if owner is not None else []
    if isinstance(member, type):
        return is_library(member.__module__) and (not defined or member.__name__ == name)
    if defined:
        return _is_one_of(defined, functions)
    if functions:
        return owner is None or _may_be_alias(functions[-1], owner, name)
    if isinstance(member, ModuleType):
        return is_library(member.__name__) or member.__name__ == name
    kind = type(member).__module__
    stands_in = kind in ("functools", "unittest.mock") or type(member).__name__ == "SimpleNamespace"
    return is_library(kind) and not stands_in


def has_original(holder: object, name: str) -> bool:
    """Whether this attribute of a module, a class or an instance is the library's own.

    It is quick enough to ask for each image.
    """
    owner = holder if isinstance(holder, (ModuleType, type)) else type(holder)
    member = getattr(holder, name, None)
    function = member.__func__ if type(member) is MethodType else member
    if type(function) is not FunctionType:
        return is_original(member, owner, name)
    code, defaults, known = function.__code__, function.__defaults__, _answers.get((owner, name))
    if not (known and known[0] is function and known[1] is code and known[2] is defaults):
        known = _answers[owner, name] = function, code, defaults, is_original(member, owner, name)
    return known[3]


def open_is_replaced() -> bool:
    """Whether Python's `open` is replaced, with which Image.open opens a path."""
    return type(builtins.open) is not BuiltinFunctionType


def find_original(module: str, name: str) -> FunctionType | None:
    """The function that the module defined, also if another now has its name."""
    found: object = sys.modules[module]
    for part in name.split("."):
        found = getattr(found, part, None)
    if found is None:
        return None

    def is_it(function: object) -> TypeGuard[FunctionType]:
        return (
            type(function) is FunctionType
            and function.__qualname__ == name
            and home_of(function).partition(".")[0] == module.partition(".")[0]
            and function not in copies
        )

    if callable(found) and is_it(inner := inspect.unwrap(found, stop=_has_hooks)):
        return inner
    # A wrapper keeps what it wraps alive.
    return next(filter(is_it, gc.get_referrers(vars(sys.modules[module]))), None)


def _has_hooks(function: object) -> bool:
    return type(function) is FunctionType and without_hooks(function) is not function


def _is_one_of(defined: list[CodeType], functions: list[FunctionType]) -> bool:
    """A decorator of the library's may have wrapped it."""
    matches = [function.__code__ for function in functions if function.__code__ in defined]
    if not matches or functions[0].__code__ in defined:
        return bool(matches)
    first_line = linecache.getline(matches[0].co_filename, matches[0].co_firstlineno)
    return not first_line.lstrip().startswith("def ")


def _may_be_alias(function: FunctionType, owner: ModuleType | type, name: str) -> bool:
    """Whether the owner may have imported this function, or given it a second name."""
    module = _module_of(owner)
    source = _source_of(module) if is_imitated(module) else None
    own_name = function.__code__.co_name
    return source is None or own_name == name or {name, own_name} <= source.aliased


def is_untouched(function: FunctionType) -> bool:
    """Whether a library's file defines it so, wherever it is now and whatever it wraps."""
    home, code = home_of(function), function.__code__
    if not is_library(home):
        return False
    source = _source_of(home) if is_imitated(home) else None
    if source is None:
        file = function.__globals__.get("__file__")
        # Frozen programs move their modules, so the folders need not agree.
        same_file = os.path.basename(code.co_filename) == os.path.basename(str(file)).rstrip("c")
        return same_file or code.co_filename.startswith("<frozen")
    return code in source.by_line.get(code.co_firstlineno, ()) and _has_own_defaults(function)


class _Source(NamedTuple):
    """What a module's file holds."""

    by_name: dict[str, list[CodeType]]  # Of the functions and classes, by qualified name.
    by_line: dict[int, list[CodeType]]
    aliased: frozenset[str]  # Names that its top level or its classes import or read.


@functools.cache
def _source_of(module: str) -> _Source | None:
    try:
        code = sys.modules[module].__spec__.loader.get_code(module)  # type: ignore[union-attr]
    except (AttributeError, ImportError, KeyError, OSError, SyntaxError):
        return None
    if code is None:
        return None
    by_name: dict[str, list[CodeType]] = {}
    by_line: dict[int, list[CodeType]] = {}
    names: set[str] = set()
    scopes = [("", code)]
    for prefix, scope in scopes:
        names.update(scope.co_names)
        for part in scope.co_consts:
            if isinstance(part, CodeType):
                by_name.setdefault(prefix + part.co_name, []).append(part)
                if "__qualname__" in part.co_names and "__module__" in part.co_names:  # A class.
                    scopes.append((f"{prefix}{part.co_name}.", part))
    for part in with_nested_code(code):
        by_line.setdefault(part.co_firstlineno, []).append(part)
    return _Source(by_name, by_line, frozenset(names))


def _module_of(owner: ModuleType | type) -> str:
    return owner.__module__ if isinstance(owner, type) else owner.__name__


def _definitions_at(owner: ModuleType | type, name: str) -> list[CodeType]:
    module = _module_of(owner)
    source = _source_of(module) if is_imitated(module) else None
    if isinstance(owner, type):  # Python has put the class's name before a private method's.
        written = name.removeprefix(f"_{owner.__name__}") if "__" in name else name
        name = f"{owner.__qualname__}.{written}"
    return source.by_name.get(name, []) if source else []


def _has_own_defaults(function: FunctionType) -> bool:
    actual = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
    written = _written_defaults(function.__code__) if actual else None
    if written is None:
        return True
    return len(actual) == len(written) and all(
        expression is None or _is_value_of(expression, value, function)
        for expression, value in zip(written, actual, strict=True)
    )


def _is_value_of(expression: CodeType, value: object, function: FunctionType) -> bool:
    try:
        expected = eval(expression, function.__globals__)
    except (NameError, AttributeError):  # It was written in a class or a function.
        return True
    return type(value) is type(expected) and bool(value == expected)


@functools.cache
def _written_defaults(code: CodeType) -> list[CodeType | None] | None:
    """None stands for a default that is no constant, or for a file without its source."""
    header = _header_of(code)
    if header is None:
        return None
    constant = ast.Constant, ast.Attribute, ast.UnaryOp, ast.Tuple
    return [
        compile(ast.Expression(default), code.co_filename, "eval")
        if isinstance(default, constant)
        else None
        for default in [*header.args.defaults, *filter(None, header.args.kw_defaults)]
    ]


def _header_of(code: CodeType) -> ast.FunctionDef | None:
    """Parsing whole files would delay the first batch."""
    lines = linecache.getlines(code.co_filename)[code.co_firstlineno - 1 :][:_LONGEST_HEADER_LINES]
    text = ""
    for line in lines:
        text += line.lstrip()
        if line.partition("  #")[0].rstrip().endswith(":"):
            try:
                header = ast.parse(f"{text} pass").body[0]
            except SyntaxError:
                continue
            if isinstance(header, ast.FunctionDef) and header.name == code.co_name:
                return header
            break
    return None
