"""Adds notes to other libraries' errors, such as the name of the file, which Pillow's lack."""

import os


def add_note(error: Exception, note: str) -> None:
    """Python 3.10 has no method for it."""
    vars(error).setdefault("__notes__", []).append(note)


def name_the_file(error: Exception, file: object) -> None:
    """Adds the file's name as a note, as the dataset's handler must see the original message."""
    paths = (str, bytes, os.PathLike)
    path = file if isinstance(file, paths) else getattr(file, "name", None)
    if isinstance(path, paths) and (name := os.fsdecode(path)) not in str(error):
        add_note(error, f"The file is {name}")
