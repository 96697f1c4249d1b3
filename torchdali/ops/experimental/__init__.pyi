# Written by tools/write_stubs.py. Edit the source, and run that.

import torchdali.ops
from torchdali.ops.experimental import decoders as decoders

AudioResample = torchdali.ops.AudioResample
Equalize = torchdali.ops.Equalize
PeekImageShape = torchdali.ops.PeekImageShape
