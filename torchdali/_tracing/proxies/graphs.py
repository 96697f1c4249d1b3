"""Recordings with several inputs, which may share work and come from several files."""

from collections.abc import Callable, Iterator

from PIL import Image

from torchdali._program import operations as ops
from torchdali._program.schema import Node
from torchdali._tracing.proxies.files import File
from torchdali._tracing.proxies.media import Pixels, as_image, replay_call
from torchdali._tracing.proxies.recording import Call, Recording, Size, is_distrusted

# Each is a pass over the whole image. A graph has no more shared images than joins, so it cannot
# run out of slots to keep them in.
MOST_JOINS = min(64, ops.MOST_KEPT)


class Graph(Recording):
    """A recording with up to two inputs. Its `steps` leave out those of its inputs.

    Without a parent it is a blank image, whose file is empty.
    """

    __slots__ = ("_files", "in_place", "joins", "second")

    def __init__(
        self,
        parent: Recording | None,
        second: Recording | None,
        step: Node,
        call: Call,
        size: Size,
        mode: str,
    ) -> None:
        super().__init__(parent.file if parent else File(b"", ""), size, mode, step, parent, call)
        self.second = second  # `call` gets its image after the parent's.
        self.in_place = False  # Whether `call` is Pillow's, and changes the parent's image.
        self._files: frozenset[File]
        self.joins: frozenset[object]
        if second is None and type(parent) is Graph:  # The usual case.
            self._files, self.joins = parent._files, parent.joins
            return
        self._files, self.joins = frozenset(), frozenset([object()] if second else ())
        for each in filter(None, (parent, second)):
            self._files = self._files.union(each.files())
            if isinstance(each, Graph):
                self.joins |= each.joins

    def files(self) -> frozenset[File]:
        return self._files

    def then(
        self, step: Node, call: Call, size: Size | None = None, mode: str | None = None
    ) -> Recording | None:
        if is_distrusted(step):
            return None
        return Graph(self, None, step, call, size or self.size, mode or self.mode)

    def program(self, number_of: Callable[[File], int]) -> tuple[int, Node]:
        if (nodes_of_tree := _as_tree(self, number_of)) is not None:
            return nodes_of_tree
        shared, slots, nodes = _shared(self), dict[Recording, int](), list[Node]()
        source = -1

        def write(last: Recording) -> None:
            nonlocal source
            start, run = _run_to(last, slots.__contains__)
            if start is not None:
                nodes.append(ops.recall(slots[start]))
            for each in run:
                if isinstance(each, Graph):
                    if each.second is not None:
                        write(each.second)
                    nodes.append(each.steps)
                elif each.parent is not None:
                    nodes.append(each.steps[len(each.parent.steps) :])
                elif nodes or source >= 0:
                    nodes.append(ops.load(number_of(each.file)))
                else:
                    source = number_of(each.file)
                if each in shared:
                    nodes.append(ops.keep(slots.setdefault(each, len(slots))))

        write(self)
        return source, b"".join(nodes)

    def replay(self, decoded: Image.Image | None = None) -> Pixels:
        if self.parent is None:
            function, *arguments = self.call
            return replay_call(function, (), arguments)
        shared, made = _shared(self), dict[Recording, Pixels]()

        def make(last: Recording) -> Pixels:
            start, run = _run_to(last, made.__contains__)
            pixels = made[start] if start is not None else make_first(run[0])
            for each in run:
                if each.parent is not None:
                    pixels = make_next(each, pixels)
                if each in shared:
                    made[each] = pixels
            return pixels

        def make_first(first: Recording) -> Pixels:
            if isinstance(first, Graph):
                return first.replay()
            return (decoded if first.file is self.file else None) or first.file.decoded()

        def make_next(each: Recording, pixels: Pixels) -> Pixels:
            function, *arguments = each.call
            second = each.second if isinstance(each, Graph) else None
            others = () if second is None else (make(second),)
            if not (isinstance(each, Graph) and each.in_place):
                return replay_call(function, (pixels, *others), arguments)
            image = as_image(pixels)
            if each.parent in shared or (each.parent and not each.parent.call):
                image = image.copy()  # Others need it, or it is a file's.
            replay_call(function, (image, *others), arguments)
            return image

        pixels = make(self)
        for file in self._files:
            file.realise_kept_images()
        return pixels


def join(
    first: Recording, second: Recording, step: Node, call: Call, in_place: bool = False
) -> Graph | None:
    """The result has the first image's size and mode."""
    graph = Graph(first, second, step, call, first.size, first.mode)
    graph.in_place = in_place
    return None if len(graph.joins) > MOST_JOINS or is_distrusted(step) else graph


def _as_tree(graph: Graph, number_of: Callable[[File], int]) -> tuple[int, Node] | None:
    """The quick way, for a graph that uses each file once, and whose second inputs are chains."""
    parts: list[Recording] = []
    each: Recording | None = graph
    while isinstance(each, Graph):
        if isinstance(each.second, Graph):
            return None
        parts += (each, each.second) if each.second else (each,)
        each = each.parent
    chains = sum(not isinstance(part, Graph) for part in parts) + (each is not None)
    if chains != len(graph.files()):
        return None
    source, start = (-1, b"") if each is None else each.program(number_of)
    nodes = [
        part.steps if isinstance(part, Graph) else ops.load(number_of(part.file)) + part.steps
        for part in reversed(parts)
    ]
    return source, start + b"".join(nodes)


def _inputs(recording: Recording) -> Iterator[Recording]:
    second = recording.second if isinstance(recording, Graph) else None
    return filter(None, (recording.parent, second))


def _shared(graph: Graph) -> set[Recording]:
    """Returns the recordings that are used more than once."""
    met: set[Recording] = set()
    shared: set[Recording] = set()
    waiting: list[Recording] = [graph]
    while waiting:
        for each in _inputs(waiting.pop()):
            if each in met:
                shared.add(each)
            else:
                met.add(each)
                waiting.append(each)
    return shared


def _run_to(
    last: Recording, is_made: Callable[[Recording], bool]
) -> tuple[Recording | None, list[Recording]]:
    """The nearest ancestor that is made already, if any, and the recordings that follow it."""
    run = []
    each: Recording | None = last
    while each is not None and not is_made(each):
        run.append(each)
        each = each.parent
    return each, run[::-1]
