"""`torchdali run`."""

import argparse
import os
import shutil
import sys
from pathlib import Path
from typing import Any


def add_parser(commands: Any) -> None:
    parser = commands.add_parser(
        "run",
        help="run an unedited script with torchdali's DataLoader",
        description="Runs a Python script with torch.utils.data.DataLoader replaced by ours, "
        "in the Python processes that it starts too. Only accelerated images move to the GPU.",
    )
    parser.add_argument("script", help="a file, or a command on PATH that is written in Python")
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="passed to the script")
    parser.set_defaults(run=_run)


def _run(options: argparse.Namespace) -> None:
    script = options.script if os.path.exists(options.script) else shutil.which(options.script)
    if script is None:
        raise FileNotFoundError(f"no such script: {options.script}")
    # The environment reaches every child, however it is started; a patch here would reach forks.
    path = [str(Path(__file__).parent / "startup"), os.environ.get("PYTHONPATH")]
    if Path(__file__).resolve().parents[2] == Path.cwd().resolve():
        # `python -m` found us in a checkout, where the script would not look.
        path.append(os.getcwd())
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, path))
    os.execv(sys.executable, [sys.executable, script, *options.arguments])
