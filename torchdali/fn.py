"""The operators, as functions that take and return nodes. docs/operators.md lists them."""

from typing import TYPE_CHECKING, Any

from torchdali._dali.graph.namespaces import populate as _populate

if TYPE_CHECKING:

    def __getattr__(name: str) -> Any: ...


_populate(__name__, as_classes=False)
