"""A read that never returns, as on a dead network mount."""

import subprocess

import pytest
from support.oracles.loading import ROOT, run_script

# Every read of a file with the sticky bit hangs, and no signal ends it.
DEAD_MOUNT = """
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

ssize_t pread(int file, void* to, size_t size, off_t offset) {
  struct stat status;
  while (fstat(file, &status) == 0 && S_ISREG(status.st_mode) && status.st_mode & S_ISVTX) pause();
  return syscall(SYS_pread64, file, to, size, offset);
}
"""
PROGRAM = """
    import os, signal, sys, threading
    sys.path.insert(0, sys.argv[1])
    import pytest
    from support.cases import ways

    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    root, kept = sys.argv[2], []
    path, crops = ways.paths_in(root)[9], ways.crops_of(root)
    os.chmod(path, 0o1644)
    with pytest.raises(RuntimeError, match="timed out"):
        list(ways.build("compiled", root, timeout=1))
    for way in "compiled", "fused", "workers":
        kept.append(ways.build(way, root))
        threading.Timer(1, os.kill, [os.getpid(), signal.SIGINT]).start()
        with pytest.raises(KeyboardInterrupt):
            list(kept[-1])
    os.chmod(path, 0o644)
    ways.check_batches(kept[0], crops)
    for way in "fused", "workers":
        ways.check_batches(ways.build(way, root), crops)
    print("ended")
"""


@pytest.mark.large
@pytest.mark.slow
def test_waits_end_and_so_does_the_program(own_root, tmp_path):
    library = tmp_path / "dead_mount.so"
    compiler = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", library]
    subprocess.run(compiler, input=DEAD_MOUNT, text=True, check=True)
    assert run_script(PROGRAM, ROOT / "tests", own_root, LD_PRELOAD=str(library)) == "ended\n"
