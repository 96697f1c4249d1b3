# Written by tools/write_stubs.py. Edit the source, and run that.

from torchdali.ops.io import file as file
