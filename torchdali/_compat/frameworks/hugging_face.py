"""Finds the code that a user has put into one of Hugging Face's image processors."""

import functools
import operator
import sys
import types
from collections.abc import Callable, Iterator, Mapping

from torchdali._compat.originals import home_of, is_untouched
from torchdali._compat.python_functions import without_hooks
from torchdali._compat.references import names_in

ALL_STEPS = "_preprocess"  # The method of a back end that makes the result from tensors.
DATASETS_TO_TENSOR = "datasets.formatting.torch_formatter", "TorchFormatter._tensorize"

# These stand for the name of a replaced function that is no method of the processor.
IN_TRANSFORMERS = "a function of transformers"
IN_TORCHVISION = "a function of torchvision"

_PACKAGES = "transformers", "huggingface_hub"
# What they call never meets an image.
_IRRELEVANT = "transformers.utils", "huggingface_hub"
_RESULT = "transformers.image_processing_base", "BatchFeature"
_CACHED = type(functools.cache(id))

_Members = Mapping[str, object]


def is_hugging_face(module: object) -> bool:
    return str(module).partition(".")[0] in _PACKAGES


def _layers_of(member: object) -> Iterator[object]:
    """The member without its descriptor, and all that decorators have wrapped."""
    while member is not None:
        if isinstance(member, (staticmethod, classmethod, types.MethodType)):
            member = member.__func__
        elif isinstance(member, _CACHED):
            member = member.__wrapped__
        elif isinstance(member, types.FunctionType):
            yield (function := without_hooks(member))
            member = vars(member).get("__wrapped__") if function is member else None
        else:
            yield member
            return


def _is_genuine(layer: object) -> bool:
    if isinstance(layer, types.FunctionType):
        return is_hugging_face(home_of(layer)) or is_untouched(layer)
    return not _is_code(layer) or type(layer).__module__ in ("builtins", "types", "typing")


class _Survey:
    """Follows the library's `preprocess` to all that it may call, going by names alone."""

    def __init__(self, kind: type) -> None:
        self.methods: set[str] = set()
        self.replaced: set[str] = set()
        self._bases = kind.__mro__[:-1]
        self._watched: dict[int, tuple[_Members, set[str]]] = {}
        self._classes = [vars(base) for base in self._bases]
        for base, members in zip(self._bases, self._classes, strict=True):
            if is_hugging_face(base.__module__) and "preprocess" in members:
                self._visit(members, "preprocess", None)
        for base in getattr(sys.modules[_RESULT[0]], _RESULT[1]).__mro__[:2]:
            members = vars(base)
            for name in members.keys() & {"__init__", "convert_to_tensors"}:
                self._visit(members, name, IN_TRANSFORMERS)
        self._getters: list[tuple[Callable[[_Members], object], _Members]] = [
            (operator.itemgetter(*names), members) for members, names in self._watched.values()
        ]
        self._snapshot = self._look()

    def _visit(self, members: _Members, name: str, blame: str | None) -> None:
        """`blame` is what to note if that member is the user's."""
        watched = self._watched.setdefault(id(members), (members, set()))[1]
        if name in watched:
            return
        watched.add(name)
        for layer in _layers_of(members[name]):
            if not _is_genuine(layer):
                self.replaced.update([blame] if blame else [])
            elif isinstance(layer, types.FunctionType):
                home = home_of(layer)
                if is_hugging_face(home) and not home.startswith(_IRRELEVANT):
                    self._follow(layer)

    def _follow(self, function: types.FunctionType) -> None:
        names, home = names_in(function.__code__), function.__globals__
        for name in names - {"preprocess", "__init__"}:
            for members in self._classes:
                if _is_code(members.get(name)):
                    self.methods.add(name)
                    self._visit(members, name, name)
            if _is_code(member := home.get(name)):
                self._visit(home, name, IN_TRANSFORMERS)
            elif isinstance(member, types.ModuleType) and member.__name__.startswith("torchvision"):
                for used in names & vars(member).keys():
                    self._visit(vars(member), used, IN_TORCHVISION)

    def _look(self) -> object:
        """A snapshot of the watched members. Classes' sizes count too, as one may gain a method."""
        return [*map(len, self._classes)], [get(members) for get, members in self._getters]

    def is_current(self) -> bool:
        try:
            return self._look() == self._snapshot
        except KeyError:
            return False


def _is_code(member: object) -> bool:
    return not isinstance(member, type) and (callable(member) or isinstance(member, classmethod))


_surveys: dict[type, _Survey] = {}


def replaced_in(processor: object) -> set[str]:
    """The methods under `preprocess` that a subclass, the instance or a patch has replaced.

    The caller must not change the result.
    """
    survey = _surveys.get(kind := type(processor))
    if survey is None or not survey.is_current():
        survey = _surveys[kind] = _Survey(kind)
    if survey.methods.isdisjoint(vars(processor)):
        return survey.replaced
    return survey.replaced | survey.methods.intersection(vars(processor))
