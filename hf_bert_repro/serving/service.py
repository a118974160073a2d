"""Define what the HTTP application needs of a loaded model."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import ClassVar

from hf_bert_repro.inference.model import Model
from hf_bert_repro.serving.batching import Batcher
from hf_bert_repro.serving.protocol import Body

Route = Callable[[Body], Awaitable[object]]


class Service(ABC):
    """A loaded model, with the routes that suit its task."""

    task: ClassVar[str]  # as the Hub names it
    batcher: Batcher

    def __init__(self, model: Model, max_length: int) -> None:
        path = Path(model.name).expanduser()
        self.name = path.resolve().name if path.exists() else str(model.name)  # clients are not shown local paths
        self.max_length = max_length

    @abstractmethod
    def routes(self) -> dict[str, Route]:
        """Return the function that answers a POST to each path."""

    @abstractmethod
    def model_type(self) -> Body:
        """Return the `model_type` of `/info`."""
