"""Records the torchdali that is imported, in a new folder beside this file. See README.md."""

import io
import itertools
import json
import lzma
import os
import sys
from pathlib import Path

import numpy as np
import programs
import surface
import torch
from PIL import Image

import torchdali


def write_inputs():
    """Only once: another encoder would write other files."""
    random, images, annotations = np.random.default_rng(0), [], []
    for index in range(programs.COUNT):
        name = f"{'ab'[index % 2]}/{index:02}.{'png' if index == 4 else 'jpg'}"
        path = Path(programs.IMAGES, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        width, height = (14, 12) if index == 4 else random.integers(20, 40, 2).tolist()
        coarse = Image.fromarray(random.integers(256, size=(3, 3, 3), dtype=np.uint8))
        coarse.resize((width, height)).save(path, optimize=True, progressive=index == 7)
        if index < 5:
            images.append({"id": 10 - index, "file_name": name, "width": width, "height": height})
            runs = {"size": [height, width], "counts": [30, 9, width * height - 39]}
            annotations += [
                {
                    "image_id": 10 - index,
                    "category_id": (3, 8, 5)[place],
                    "bbox": [place, index, 6.5, 5],
                    "iscrowd": int(place == 1),
                    "segmentation": runs if place == 1 else [[1, 1 + place, 10, 2, 5.5, 10]],
                }
                for place in range(index % 3 + 1)
            ]
    Path(programs.BROKEN).write_bytes(b"This is not an image.\n")
    categories = [{"id": number} for number in (8, 3, 5)]
    content = {"images": images, "annotations": annotations, "categories": categories}
    Path("inputs/instances.json").write_text(json.dumps(content) + "\n")


def record_loaders(folder):
    batches, states = {}, {}
    for name in programs.LOADERS:
        batches[f"seeded loader: {name}"] = programs.seeded_loader(name, "cpu")
        for stop in programs.STOPS:
            state = states[f"{name}: {stop}"] = programs.loader_state(name, stop)
            batches[f"loader state: {name}: {stop}"] = programs.resumed_loader(name, "cpu", state)
    states["two ranks"] = programs.on_two_ranks(programs.states_of_rank)
    batches["two ranks"] = programs.on_two_ranks(programs.batches_of_rank, states["two ranks"])
    # In one file, since they have most of their generators' states in common.
    torch.save(states, stored := io.BytesIO())
    (folder / "loader_states.pt.xz").write_bytes(lzma.compress(stored.getvalue()))
    return batches


def record_pipelines(folder):
    batches = {}
    for name in programs.PIPELINES:
        batches[f"pipeline: {name}"] = programs.iterations(programs.make_pipeline(name, "cpu"))
        programs.make_pipeline(name, "cpu").serialize(filename=folder / f"{name}.pipeline")
        pipeline = programs.make_pipeline(name, "cpu")
        programs.iterations(pipeline, 5)
        pipeline.checkpoint(folder / f"{name}.checkpoint")
        batches[f"checkpoint: {name}"] = programs.iterations(pipeline)
    iterator = programs.make_iterator("cpu")
    list(itertools.islice(iterator, 2))
    (folder / "iterator.checkpoint").write_bytes(*iterator.checkpoints())
    batches["checkpoint: iterator"] = programs.iterator_epochs(iterator)
    for masks in ("polygon_masks", "pixelwise_masks"):
        batches[f"coco: {masks}"] = programs.coco(
            masks,
            annotations_file="inputs/instances.json",
            save_preprocessed_annotations=True,
            save_preprocessed_annotations_dir=str(folder / masks),
        )
    return batches


def write_json(path, entries):
    """An entry to a line."""
    lines = (f"{json.dumps(name)}: {json.dumps(value)}" for name, value in entries.items())
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def main():
    os.chdir(programs.HERE)
    folder = Path(torchdali.__version__)
    if folder.exists():
        sys.exit(f"{folder} is recorded already, and a record is never written again")
    if not Path("inputs").exists():
        write_inputs()
    folder.mkdir()
    write_json(folder / "batches.json", record_loaders(folder) | record_pipelines(folder))
    write_json(folder / "commands.json", surface.list_commands())
    write_json(folder / "names.json", surface.list_names())
    print(f"Recorded {Path(torchdali.__file__).parent} in {folder.resolve()}")


if __name__ == "__main__":
    main()
