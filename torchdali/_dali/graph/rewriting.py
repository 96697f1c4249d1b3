"""Rewrites a function, and what it calls, so that its conditions may be nodes.

Python offers no hook for `if`, so this works on the source. Statements stay where they are, and
with plain conditions they mean what they meant.
"""

import __future__

import ast
import copy
import functools
import inspect
import sys
import types
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from torchdali._dali.graph import conditionals

_Function = TypeVar("_Function")
_RUNTIME, _RESULT = "_torchdali_", "_torchdali_result"
_LEFT_ALONE = {*sys.stdlib_module_names, "torchdali", "torch", "torchvision", "numpy", "PIL"}
_OWN_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_EDITS = {"append", "extend", "insert", "pop", "remove", "reverse", "setdefault", "update"}
_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_rewritten: "weakref.WeakKeyDictionary[types.CodeType, types.CodeType | None]" = (
    weakref.WeakKeyDictionary()
)


def do_not_convert(function: _Function) -> _Function:
    """Keeps ``enable_conditionals`` from rewriting a function."""
    function._torchdali_keeps = True  # type: ignore[attr-defined]
    return function


def convert(target: Callable[..., object]) -> Callable[..., object]:
    """An equivalent of any callable."""
    if isinstance(target, types.MethodType):
        return types.MethodType(convert(target.__func__), target.__self__)
    if type(target) is functools.partial:
        return functools.partial(convert(target.func), *target.args, **target.keywords)
    if not isinstance(target, types.FunctionType):
        method = inspect.getattr_static(type(target), "__call__", None)
        return (
            types.MethodType(convert(method), target)
            if isinstance(method, types.FunctionType)
            else target
        )
    code, package = target.__code__, target.__globals__.get("__name__", "").partition(".")[0]
    if (
        package in _LEFT_ALONE
        or _RUNTIME in code.co_freevars
        or hasattr(target, "_torchdali_keeps")
    ):
        return target
    if code not in _rewritten:
        _rewritten[code] = _rewrite(code, target.__qualname__)
    if (new := _rewritten[code]) is None:
        return target
    cells = dict(zip(code.co_freevars, target.__closure__ or (), strict=True))
    cells[_RUNTIME] = types.CellType(_runtime)
    closure = tuple(cells[name] for name in new.co_freevars)
    function = types.FunctionType(new, target.__globals__, None, target.__defaults__, closure)
    function.__kwdefaults__ = target.__kwdefaults__
    return function


_runtime = types.SimpleNamespace(convert=convert, **vars(conditionals))


def _rewrite(code: types.CodeType, qualified_name: str) -> types.CodeType | None:
    """Returns the rewritten code. With None, a node used as a condition gets a clear error."""
    if code.co_flags & _SUSPENDS or code.co_name == "<lambda>":
        return None
    try:
        lines, first_line = inspect.getsourcelines(code)
        is_indented = lines[0][0].isspace()
        tree: Any = ast.parse("if 1:\n" * is_indented + "".join(lines))
        definition = tree.body[0].body[0] if is_indented else tree.body[0]
        if not isinstance(definition, ast.FunctionDef) or definition.name != code.co_name:
            return None
        ast.increment_lineno(definition, first_line - 1 - is_indented)
        definition.name, definition.decorator_list = "_rewritten", []
        # The function around it provides the free variables, and the class mangles private names.
        owner = next((n for n in qualified_name.split(".")[-2::-1] if n.isidentifier()), "_")
        free = ", ".join([*code.co_freevars, _RUNTIME])
        module: Any = ast.parse(f"class {owner}:\n def _around({free}): pass")
        module.body[0].body[0].body = [_Rewriter().visit(definition)]
        flags = code.co_flags & __future__.annotations.compiler_flag
        found: types.CodeType = compile(
            ast.fix_missing_locations(module), code.co_filename, "exec", flags, True
        )
    except (OSError, SyntaxError):
        return None
    for name in (owner, "_around", "_rewritten"):
        found = next(c for c in found.co_consts if getattr(c, "co_name", None) == name)
    return found.replace(co_name=code.co_name)


def _within_scope(nodes: Sequence[ast.AST]) -> Iterator[ast.AST]:
    for node in nodes:
        yield node
        if not isinstance(node, _OWN_SCOPES + _COMPREHENSIONS):
            yield from _within_scope(list(ast.iter_child_nodes(node)))


def _assigned(statements: Sequence[ast.AST]) -> list[str]:
    """Names, attributes and items, as source text."""
    stored = [
        n for n in _within_scope(statements) if isinstance(getattr(n, "ctx", None), ast.Store)
    ]
    names = {node.id for node in stored if isinstance(node, ast.Name)}
    places = {
        ast.unparse(node)
        for node in stored
        if isinstance(node, (ast.Attribute, ast.Subscript))
        and not any(
            isinstance(part, ast.Call) or getattr(part, "id", None) in names
            for part in ast.walk(node)
        )
    }
    return sorted(names) + sorted(places)


def _receivers(statements: Sequence[ast.AST]) -> list[str]:
    """The variables and their attributes on which a method that edits a container is called."""
    calls = (node.func for node in _within_scope(statements) if isinstance(node, ast.Call))
    edited = (f.value for f in calls if isinstance(f, ast.Attribute) and f.attr in _EDITS)
    texts = set(map(ast.unparse, edited))
    return sorted(text for text in texts if all(map(str.isidentifier, text.split("."))))


def _returns(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.If):
        return any(map(_returns, statement.body + statement.orelse))
    return isinstance(statement, ast.Return)


def _assigning_result(body: list[ast.stmt]) -> list[ast.stmt]:
    """Turns returns into assignments, and moves what follows an `if` into its branches."""
    for place, statement in enumerate(body):
        if isinstance(statement, ast.Return):
            value = statement.value or ast.Constant(None)
            assignment = ast.Assign([ast.Name(_RESULT, ast.Store())], value)
            return [*body[:place], ast.copy_location(assignment, statement)]
        if isinstance(statement, ast.If) and _returns(statement):
            rest = body[place + 1 :]
            statement.body = _assigning_result(statement.body + copy.deepcopy(rest))
            statement.orelse = _assigning_result(statement.orelse + rest)
            return body[: place + 1]
    return [*body, ast.Assign([ast.Name(_RESULT, ast.Store())], ast.Constant(None))]


def _parsed(source: str, like: ast.AST) -> Any:
    tree = ast.parse(source).body[0]
    for node in ast.walk(tree):
        ast.copy_location(node, like)
    return tree


def _runtime_call(name: str, like: ast.expr, first: ast.expr, *delayed: ast.expr) -> ast.expr:
    call = _parsed(f"{_RUNTIME}.{name}(0{', lambda: 0' * len(delayed)})", like).value
    call.args[0] = first
    for function, body in zip(call.args[1:], delayed, strict=True):
        function.body = body
    return call  # type: ignore[no-any-return]


def _can_be_delayed(expression: ast.AST) -> bool:
    """These would mean something else inside a lambda."""
    return not any(
        isinstance(node, (ast.NamedExpr, ast.Yield, ast.YieldFrom, ast.Await))
        or getattr(node, "id", None) in ("super", "locals")
        for node in ast.walk(expression)
    )


class _Rewriter(ast.NodeTransformer):
    def __init__(self) -> None:
        self._count = 0

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        return node

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        if any(isinstance(n, (ast.Yield, ast.YieldFrom)) for n in _within_scope(node.body)):
            return node
        if any(isinstance(statement, ast.If) and _returns(statement) for statement in node.body):
            node.body = [*_assigning_result(node.body), ast.Return(ast.Name(_RESULT, ast.Load()))]
        return self.generic_visit(node)

    def visit_If(self, node: ast.If) -> Any:
        targets = _assigned(node.body + node.orelse)
        watched = "".join(f", lambda: {name}" for name in _receivers(node.body + node.orelse))
        self.generic_visit(node)
        self._count += 1
        own, listed = f"_torchdali_if{self._count}", ", ".join(targets)
        block = _parsed(
            f"with {_RUNTIME}.If(0{watched}) as {own}:\n"
            f" if {own}.begin({', '.join(f'lambda: {target}' for target in targets)}): pass\n"
            f" if {own}.is_node: [{listed}] = {own}.switch()\n"
            f" if {own}.takes_else: pass\n"
            f" if {own}.is_node: [{listed}] = {own}.merge()",
            node.test,
        )
        block.items[0].context_expr.args[0] = node.test
        block.body[0].body = node.body
        block.body[2].body = node.orelse or block.body[2].body
        return block

    def visit_IfExp(self, node: ast.IfExp) -> ast.AST:
        self.generic_visit(node)
        if not _can_be_delayed(node):
            return node
        return _runtime_call("choose", node, node.test, node.body, node.orelse)

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        self.generic_visit(node)
        if not _can_be_delayed(node):
            return node
        name = "both" if isinstance(node.op, ast.And) else "either"
        return functools.reduce(lambda a, b: _runtime_call(name, node, a, b), node.values)

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        self.generic_visit(node)
        if len(node.ops) == 1 or not _can_be_delayed(node):
            return node
        links = ", lambda: 0, lambda a, b: a < b" * len(node.ops)
        call = _parsed(f"{_RUNTIME}.compare(0{links})", node).value
        call.args[0] = node.left
        for place, (test, operand) in enumerate(zip(node.ops, node.comparators, strict=True)):
            call.args[2 * place + 1].body = operand
            call.args[2 * place + 2].body.ops = [test]
        return call  # type: ignore[no-any-return]

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        self.generic_visit(node)
        return _runtime_call("negate", node, node.operand) if isinstance(node.op, ast.Not) else node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        node.func = _runtime_call("convert", node.func, node.func)
        return node
