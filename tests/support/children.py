"""Runs programs that signal, fork or exit, each in a process and a session of its own."""

import contextlib
import multiprocessing
import os
import signal
import sys
import warnings

from support import fault_programs
from support.cases.ways import live_processes, until_none

_MOST_SECONDS = 55


def run_child(server, program, *arguments, code=0):
    """Returns its output. It must end in time, with that code, and leave no process."""
    command = ["-m", __name__, program.__name__, *arguments]
    child, result = server.run(command, dict(os.environ), _MOST_SECONDS)
    left = until_none(lambda: live_processes(session=child))
    for process in left:
        with contextlib.suppress(ProcessLookupError):
            os.kill(process, signal.SIGKILL)
    output = result.stdout + result.stderr
    assert (result.returncode, left) == (code, []), output
    return output


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    multiprocessing.set_start_method("fork", force=True)  # As in conftest.py.
    kept_until_the_exit = getattr(fault_programs, sys.argv[1])(*sys.argv[2:])
