"""Runs a compiled transform on the engine alone, which spares a test the loader's checks."""

import numpy as np
import torch

from support.writers.images import encode
from torchdali._engine.engine import Engine
from torchdali._engine.outputs import Stacked
from torchdali._engine.probe import pillow_pass_order
from torchdali._engine.recipe import Recipe
from torchdali._io.sources import InMemory
from torchdali._loader.compile.transforms import compile_chain, read_chain
from torchdali._program.programs import Programs


def run_compiled(transform, images, device="cpu", seed=0):
    """Returns the batch, and the names of the inexact operations."""
    chain = compile_chain(read_chain(transform))
    files = {id(image): image for image in images}
    files = {key: np.frombuffer(encode(image, "PNG"), np.uint8) for key, image in files.items()}
    sources = [InMemory(files[id(image)], "a picture") for image in images]
    programs, layout = Programs([chain]), Stacked(chain.table.dtype)
    rows = programs.rows([0] * len(images))
    engine = Engine(
        torch.device(device, 0) if device == "cuda" else torch.device(device), threads=1
    )
    try:
        engine.add(Recipe(sources, programs, rows, layout, pillow_pass_order(), seed))
        return engine.take().images.cpu(), chain.inexact
    finally:
        engine.close()
