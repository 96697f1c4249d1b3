"""Seeded random datasets and collate functions, and a full description of their batches."""

import collections
import copy
import dataclasses
import pickle
import random
import re
import warnings
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image, ImageEnhance, ImageFilter, ImageOps
from torch.utils.data import Dataset, default_collate
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import v2

from support.oracles.tracing import seed_everything
from support.writers.images import picture

Pair = collections.namedtuple("Pair", "first second")


@dataclasses.dataclass
class Record:
    first: object
    second: object


class Box:
    def __init__(self, *items):
        self.items = items


_MODULES = {"copy": copy, "pickle": pickle, "np": np, "torch": torch, "v1": v1, "v2": v2}
_MODULES |= {"tv_tensors": tv_tensors, "collections": collections, "Image": Image}
_MODULES |= {"ImageEnhance": ImageEnhance, "ImageFilter": ImageFilter, "ImageOps": ImageOps}
_NAMES = _MODULES | {item.__name__: item for item in (default_collate, Pair, Record, Box)}

# In a statement, A and B are variables, N is a small whole number and R a real one.
ON_IMAGES = """
    A = B.copy()
    A = B.convert("L").convert("RGB")
    A = B.resize((N + 4, N + 9), Image.BILINEAR)
    A = B.crop((N - 3, N - 3, N + 20, N + 15))
    A = B.rotate(R * 40, Image.BICUBIC, expand=True)
    A = B.filter(ImageFilter.GaussianBlur(N / 3))
    A = ImageOps.mirror(B)
    A = ImageOps.autocontrast(B)
    A = ImageEnhance.Contrast(B).enhance(R)
    A = v1.RandomResizedCrop(N + 9)(B)
    A = v2.ColorJitter(0.4, 0.4, 0.4, 0.1)(B)
    A = v2.RandAugment()(B)
    A = B.resize((N + 4, N + 9), Image.LANCZOS, (R, 0.5, N + 2.5, 4))
    A = B.resize((N + 4, 6), Image.HAMMING, reducing_gap=1.0)
    A = B.reduce((N, 2))
    A = ImageOps.fit(B, (N + 9, 11))
    A = ImageOps.pad(B, (N + 9, 21), color=N)
    A = Image.new("RGB", B.size, (N, 99, 200))
    A = Image.blend(A.resize(B.size), B, R)
    A = Image.blend(A.resize((9, 8)), Image.open(path.with_name("N.jpg")).resize((9, 8)), R)
    A.thumbnail((N + 9, 17))
    A.paste(B, (N - 3, 2))
    A.paste(Image.open(path.with_name("N.jpg")), (N, -5))
    A.paste((N, 0, 200), (1, N, 9, 9))
    A = Image.fromarray(np.asarray(B)[::-1])
    A.putpixel((0, 0), (N, N, N))
"""
# These need no pixels, and are chosen most often, so that the others meet stand-ins.
RECORDED = """
    A = B
    A = B.clone()
    A = B.detach()
    A = B.contiguous()
    A = B.float()
    A = B.double()
    A = B.to(B.dtype)
    A = B * R
    A = N - B
    A = B / 255
    A = B.clamp(0, N)
    A = B.flip(-1)
    A = B * torch.rand(B.shape[-3], 1, 1)
    A = copy.deepcopy(B)
    A, B = copy.deepcopy([B, B.detach()])
    A = tv_tensors.Image(B)
    A = B.as_subclass(torch.Tensor)
    A = v2.ToDtype(torch.float32, scale=True)(B)
    A = v1.Normalize([0.4], [0.3], inplace=True)(B.float())
    A = v2.RandomErasing(0.9, value="random")(B.float())
    A = torch.stack([B, B])
    A += N
    A.mul_(N)
    A[..., 1:N, 2:5] = N
    A.note = N
    notes.append((A is B, A.shape, A.dtype, A.ndim, getattr(A, "note", None)))
    notes.append((A.is_contiguous(), isinstance(A, tv_tensors.Image), A.requires_grad))
"""
ON_BATCHES = """
    A = B[1:]
    A = B[0]
    A = B[None]
    A = B[torch.randperm(len(B))]
    A = B.roll(1, 0)
    A = B.flip(0)
    A = B.transpose(-1, -2)
    A = B.reshape(-1).reshape(B.shape)
    A = B.flatten().view(B.shape)
    A = torch.cat([B, B])
    A = torch.stack([B, B * 2], 1)
    A = B * torch.rand(len(B), *[1] * (B.ndim - 1))
    A = B * 0.3 + B.roll(1, 0) * 0.7
    A = B[None].contiguous(memory_format=torch.channels_last)[0] if B.ndim == 3 else B
    A = B.contiguous(memory_format=torch.channels_last) if B.ndim == 4 else B
    A.reshape(-1).mul_(2)
    A.flatten(-2).add_(1)
    A.view(-1)[::2] = N
    A[0] = A[-1]
    A[..., :2] = A[..., -2:]
    A[1:] += A[:-1]
    A[..., 1:3, 2:5] = A.flip(0)[..., 1:3, 2:5]
"""
FORCING = """
    A.unsqueeze_(0)
    A.transpose_(-1, -2)
    A.resize_(*A.shape[:-2], 1, A.shape[-1]) if A.is_contiguous() and A.numel() else None
    A.data = B.data * 2
    A.set_(B)
    A.copy_(B)
    A.numpy()[..., 0] = N
    A = copy.copy(B)
    A = pickle.loads(pickle.dumps(B))
    A = B.data
    A = B.expand(2, *B.shape)[1]
    A = torch.add(B, 1, out=torch.empty(0, dtype=B.dtype))
    A = torch.stack([B, B], out=torch.empty(2, *B.shape, dtype=B.dtype))
    torch.mul(B, 2, out=A)
    A = B + torch.rand(B.shape)
    A = B.half().float()
    A = B.float().clone().requires_grad_(); notes.append(torch.autograd.grad((A * A).sum(), A)); A = A.detach()
    A = B * torch.ones((), requires_grad=True); notes.append(A.requires_grad); A = A.detach()
    A = tv_tensors.wrap(torch.ones(B.shape), like=tv_tensors.Image(B))
    notes.append([step for size, step in zip(A.shape, A.stride()) if size > 1])
"""  # noqa: E501
CONVERSIONS = "v1.ToTensor()", "v1.PILToTensor()", "v2.ToImage()"
COLLATIONS = "default_collate(xs)", "torch.stack(xs)", "torch.cat([s[None] for s in xs])", "xs[0]"
CONTAINERS = (
    "x, y",
    "{'x': x, 'y': [y]}",
    "Pair(x, collections.deque([y]))",
    "Record(x, collections.UserDict(y=y))",
    "Box(Box(Box(Box(x))), y)",
)


class Program(NamedTuple):
    source: str
    num_workers: int
    mode: str


def write_files(folder):
    """Mostly files that are deferred."""
    picture(31, 24, 0).save(folder / "0.jpg", "PNG")
    picture(30, 22, 1).save(folder / "1.jpg", progressive=True)
    picture(28, 33, 2).convert("L").save(folder / "2.jpg")
    for number in range(3, 10):
        picture(20 + 3 * number, 50 - 2 * number, number).save(folder / f"{number}.jpg")
    return sorted(folder.iterdir())


def write_program(seed):
    draws = random.Random(seed)

    def statements(variables, most, *groups):
        """A statement that raises is part of the test, and the program goes on after it."""
        for _ in range(draws.randint(0, most)):
            text = draws.choice(draws.choice(groups).strip().splitlines()).strip()
            values = {name: draws.choice(variables) for name in "AB"}
            values |= {"N": draws.randint(1, 6), "R": round(draws.uniform(0.2, 2), 2)}
            for name, value in values.items():
                text = re.sub(rf"\b{name}\b", str(value), text)
            yield f"try: {text}"
            yield "except (RuntimeError, IndexError, TypeError, ValueError): notes.append('error')"

    size = draws.choice([(9, 7), (9, 7), (6, 6), (5, 1), (1, 1)])
    item = ["notes = []", "a = b = Image.open(path).convert('RGB')"]
    item += statements("ab", 4, ON_IMAGES)
    item += [f"a = a.convert({draws.choice(['RGB', 'RGB', 'L'])!r}).resize({size})"]
    item += [f"x = y = {draws.choice(CONVERSIONS)}(a)"]
    item += draws.choice([[], [], [f"y = {draws.choice(CONVERSIONS)}(b)"]])
    item += draws.choice([[]] * 7 + [["x = cache.setdefault(path, x)"]])
    item += statements("xy", 5, *[RECORDED] * 8, ON_BATCHES, FORCING)
    item += ["return x, y, notes"]
    collate = ["xs, ys, notes = map(list, zip(*samples))"]
    collate += [f"x = y = {draws.choice(COLLATIONS)}"]
    collate += statements("xy", 6, *[RECORDED, ON_BATCHES] * 3, FORCING)
    collate += [f"return ({draws.choice(CONTAINERS)}), ys, notes"]
    source = "\n    ".join(["def item(path, cache):", *item])
    source += "\n    ".join(["\ndef collate(samples):", *collate])
    mode = draws.choice(["plain"] * 6 + ["float64", "TVTensor"])
    return Program(source, draws.choice([0] * 7 + [1]), mode)


class _Cached(Dataset):
    def __init__(self, paths, item):
        self.paths, self.item, self.cache = paths, item, {}

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        return self.item(self.paths[index], self.cache)


def run_program(program, paths, make_loader):
    """Returns the loader, and a description of its batches, its errors and the dataset's cache."""
    scope = dict(_NAMES)
    exec(program.source, scope)
    dataset = _Cached(paths, scope["item"])
    loader = make_loader(dataset, 3, num_workers=program.num_workers, collate_fn=scope["collate"])
    seed_everything()
    torch.set_default_dtype(torch.float64 if program.mode == "float64" else torch.float32)
    return_type = tv_tensors.set_return_type("TVTensor" if program.mode == "TVTensor" else "Tensor")
    seen = []
    try:
        with return_type, warnings.catch_warnings():
            warnings.simplefilter("ignore")
            for _ in range(1 if program.num_workers else 2):
                batches = iter(loader)
                for _ in range(len(loader)):
                    try:
                        seen.append(describe(next(batches)))
                    except (RuntimeError, IndexError, TypeError) as error:
                        seen.append(type(error).__name__)
                assert next(batches, None) is None
    finally:
        torch.set_default_dtype(torch.float32)
    return loader, [*seen, describe(dataset.cache), torch.rand(1).item()]


def describe(batch):
    """Classes, values, strides and attributes, and which tensors are one or share their memory."""
    identities, memories = {}, {}

    def visit(item):
        name = type(item).__name__
        if isinstance(item, torch.Tensor):
            identity = identities.setdefault(id(item), len(identities))
            memory = memories.setdefault(item.untyped_storage().data_ptr(), len(memories))
            steps = [step for size, step in zip(item.shape, item.stride(), strict=True) if size > 1]
            values = item.detach().cpu().double().nan_to_num().flatten().tolist()
            facts = item.dtype, item.shape, steps, identity, memory, dict(vars(item))
            return name, *facts, hash(tuple(values))
        if isinstance(item, collections.abc.Mapping):
            return name, {key: visit(value) for key, value in item.items()}
        if isinstance(item, (list, tuple, collections.deque)):
            return name, [*map(visit, item)]
        return (name, visit(vars(item))) if isinstance(item, (Record, Box)) else item

    return visit(batch)
