"""Runs fuzzing targets in turn, each for a given CPU time. `make fuzz` calls this."""

import argparse
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import seeds


def cpu_seconds(process: subprocess.Popen) -> float:
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def fuzz(target: Path, seconds: float) -> None:
    corpus = target.with_suffix(".corpus")
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(getattr(seeds, target.name)()):
        (corpus / f"seed{number}").write_bytes(seed)

    script = Path(__file__).with_name(f"{target.name}.py")
    command = [sys.executable, script] if script.exists() else [target]
    command += ["-timeout=60", "-malloc_limit_mb=256", "-print_final_stats=1"]
    command += ["-entropic_scale_per_exec_time=1"]
    with subprocess.Popen([*command, f"-artifact_prefix={target}.", corpus]) as fuzzer:
        # libFuzzer's own limit counts wall time, which says little on a busy machine.
        used = 0.0
        while fuzzer.poll() is None and (used := cpu_seconds(fuzzer)) < seconds:
            time.sleep(1)
        fuzzer.send_signal(signal.SIGUSR1)
    if fuzzer.returncode:
        sys.exit(f"{target.name} failed. The input is saved beside its corpus, in {target.parent}.")
    print(f"{target.name}: no finding in {used:.0f} s of CPU time")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seconds", type=float)
    parser.add_argument("targets", type=Path, nargs="+")
    options = parser.parse_args()
    for path in options.targets:
        fuzz(path, options.seconds)
