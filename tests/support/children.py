"""Runs programs that signal, fork or exit, each in a process and a session of its own.

A server imports everything once, and forks for each. Unlike multiprocessing's, its children end
with the interpreter's real exit.
"""

import contextlib
import faulthandler
import gc
import json
import multiprocessing
import os
import signal
import subprocess
import sys
from pathlib import Path

from support.cases.ways import live_processes, until_none

_MOST_SECONDS = 55


class Server:
    def __init__(self, log):
        self._log = log
        tests = Path(__file__).parents[1]
        path = [str(tests), str(tests.parent), os.environ.get("PYTHONPATH")]
        self._process = subprocess.Popen(
            [sys.executable, "-W", "ignore", "-m", __name__],
            env={**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, path))},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def run(self, program, *arguments, code=0):
        """Returns its output. It must end in time, with that code, and leave no process."""
        request = json.dumps([program.__name__, list(map(str, arguments)), str(self._log)])
        print(request, file=self._process.stdin, flush=True)
        child, actual_code = json.loads(self._process.stdout.readline())
        left = until_none(lambda: live_processes(session=child))
        for process in left:
            with contextlib.suppress(ProcessLookupError):
                os.kill(process, signal.SIGKILL)
        output = self._log.read_text()
        assert (actual_code, left) == (code, []), output
        return output

    def close(self):
        self._process.terminate()
        self._process.communicate()


def _serve():
    from support import fault_programs

    multiprocessing.set_start_method("fork", force=True)  # As in conftest.py.
    gc.freeze()  # Exits are quicker.
    for line in sys.stdin:
        name, arguments, log = json.loads(line)
        if (child := os.fork()) == 0:
            os.setsid()
            with open(log, "w") as file:
                os.dup2(file.fileno(), 1)
                os.dup2(file.fileno(), 2)
            signal.signal(signal.SIGINT, signal.default_int_handler)
            faulthandler.enable()
            faulthandler.register(signal.SIGALRM, chain=True)
            signal.alarm(_MOST_SECONDS)
            return getattr(fault_programs, name)(*arguments)
        print(json.dumps([child, os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])]), flush=True)


if __name__ == "__main__":
    kept_until_the_exit = _serve()
