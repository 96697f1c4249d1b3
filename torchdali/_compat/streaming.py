"""The private names of libraries whose iterable datasets the loader resumes."""


def forget_loaded_state(dataset: object) -> None:
    """Hugging Face's IterableDataset would start every later epoch at a loaded state too."""
    if "_starting_state_dict" in getattr(dataset, "__dict__", ()):
        vars(dataset)["_starting_state_dict"] = None
