"""Recognises a wrapper that only tries again after a failure.

ultralytics puts one around Image.open when it is imported, to load a HEIF plugin on demand.
"""

import ast
import inspect
import textwrap
from collections.abc import Iterator
from types import FunctionType


def only_retries(wrapper: FunctionType) -> str | None:
    """The global name of a function to which every path passes the same arguments, or None.

    The wrapper must return that function's result as it is, and do nothing else before a failure.
    """
    if wrapper.__closure__ or wrapper.__defaults__ or wrapper.__kwdefaults__:
        return None
    try:
        definition = ast.parse(textwrap.dedent(inspect.getsource(wrapper.__code__))).body[0]
    except (OSError, SyntaxError, IndexError):
        return None
    if not isinstance(definition, ast.FunctionDef) or definition.args.kwonlyargs:
        return None
    given = definition.args
    parameters = [argument.arg for argument in given.posonlyargs + given.args]
    parameters += [f"*{given.vararg.arg}"] if given.vararg else []
    parameters += [f"**{given.kwarg.arg}"] if given.kwarg else []
    targets = set(_targets(definition.body, parameters))
    target = targets.pop() if len(targets) == 1 else None
    return None if target in wrapper.__code__.co_varnames else target


def _targets(body: list[ast.stmt], parameters: list[str]) -> Iterator[str | None]:
    """What each path returns a call of, with None for one that does anything else."""
    for statement in body:
        match statement:
            case ast.Global() | ast.Expr(value=ast.Constant()):
                pass
            case ast.If(test=ast.Name(), orelse=[]):
                yield from _targets(statement.body, parameters)
            case ast.Try(orelse=[], finalbody=[]):
                yield from _targets(statement.body, parameters)
                for handler in statement.handlers:
                    *preparation, last = handler.body
                    yield from _targets([last], parameters)
                    if any(_takes_part(step, parameters) for step in preparation):
                        yield None
                return
            case ast.Return(value=ast.Call(func=ast.Name(id=target)) as call):
                passes_on = ast.unparse(call) == f"{target}({', '.join(parameters)})"
                yield target if passes_on else None
                return
            case _:
                break
    yield None


def _takes_part(statement: ast.stmt, parameters: list[str]) -> bool:
    names = [parameter.lstrip("*") for parameter in parameters]
    return any(
        isinstance(node, ast.Return) or (isinstance(node, ast.Name) and node.id in names)
        for node in ast.walk(statement)
    )
