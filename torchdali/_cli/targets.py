"""Checks what `torchdali run` is asked to run, and explains what Python could not."""

import ast
import importlib.machinery
import importlib.util
import os
import re
import shlex
import shutil
import warnings
import zipfile
from pathlib import Path

_INTERPRETER = re.compile(r"(python|pypy)[\d.]*t?")
_LAUNCHERS = ("srun", "mpirun", "mpiexec", "nohup", "numactl", "taskset", "time", "env", "uv")
_SHELL_SUFFIXES = (".sh", ".bash", ".zsh", ".sbatch", ".slurm")
_INSIDE = "Put `torchdali run` in the place of `python` where it starts your script"


def find_script(name: str, arguments: list[str]) -> str:
    """The path to give Python."""
    base = os.path.basename(name)
    path = name if os.path.exists(name) else shutil.which(name)
    if _INTERPRETER.fullmatch(base) and not (path and _is_python(Path(path))):
        rest = [word for word in arguments if word != "-u"] or ["SCRIPT"]
        raise ValueError(f"leave out `{name}`, and write: torchdali run {shlex.join(rest)}")
    if path is None:
        raise FileNotFoundError(f"no such script: {name}{_hint_for_missing(name)}")
    if _is_python(Path(path)):
        return path
    if os.path.isdir(path):
        raise IsADirectoryError(f"{name} is a directory without a __main__.py; name a script in it")
    if path.endswith(".ipynb"):
        raise ValueError(f"{name} is a notebook; export it with `jupyter nbconvert --to script`")
    if base in _LAUNCHERS:
        raise ValueError(f"{name} is not written in Python. Put it first: {name} torchdali run ...")
    start = _start_of(Path(path))
    if b"\0" in start:
        raise ValueError(f"{name} is a binary file, not a Python script")
    if path.endswith(_SHELL_SUFFIXES) or re.match(rb"#!.*sh\b", start):
        raise ValueError(f"{name} is a shell script, not a Python script. {_INSIDE}")
    raise ValueError(f"{name} is not a Python script")


def check_module(name: str) -> None:
    """Checks that the module's top package exists. Going further would run the user's code."""
    if not _has_module(name):
        is_path = os.path.exists(name) or name.endswith(".py")
        hint = "; for a file, leave out -m" if is_path else ""
        raise ValueError(f"no such module: {name}{hint}")


def _has_module(name: str) -> bool:
    top = name.partition(".")[0]
    if not top or os.sep in name or (name.endswith(".py") and os.path.isfile(name)):
        return False
    here = importlib.machinery.PathFinder.find_spec(top, [os.getcwd()])
    return (here or importlib.util.find_spec(top)) is not None


def _hint_for_missing(name: str) -> str:
    if re.match(r"\w+=", name):
        return f"; set variables first: {name} torchdali run ..."
    if " " in name:
        return "; give the script and each argument as a word of its own"
    if not name.endswith(".py") and _has_module(name):
        return f"; for the module, write: torchdali run -m {name}"
    return ""


def _start_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(4096)


def _is_python(path: Path) -> bool:
    """Python itself reports the syntax errors of what is meant to be Python."""
    if path.is_dir():
        return any((path / f"__main__.{suffix}").is_file() for suffix in ("py", "pyc"))
    if not path.is_file():  # A pipe can be read only once.
        return True
    if path.suffix == ".ipynb":
        return False
    start = _start_of(path)
    if path.suffix == ".pyc" or start.startswith(importlib.util.MAGIC_NUMBER):
        return True
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            return not {"__main__.py", "__main__.pyc"}.isdisjoint(archive.namelist())
    if b"\0" in start:
        return False
    if path.suffix == ".py" or re.match(rb"#!.*python", start):
        return True
    # pip writes scripts that a shell starts, and that then hand themselves to Python.
    is_shell = path.suffix in _SHELL_SUFFIXES or re.match(rb"#!.*sh\b", start)
    if is_shell and not re.search(rb"""['"]exec['"]|['"]{3}:""", start):
        return False
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Python gives them when it runs the script.
            ast.parse(path.read_bytes())
    except (SyntaxError, ValueError):
        return False
    return True
