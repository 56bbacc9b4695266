"""A reader of the IR has a handler for each kind of node, and refuses any other by name."""

from typing import NoReturn, TypeVar

Handler = TypeVar("Handler")


class UnknownNode(TypeError):
    def __init__(self, reader: str, kind: type) -> None:
        super().__init__(f"{reader} does not know the IR node `{kind.__name__}`")


class Handlers(dict[type, Handler]):
    """One reader's handler for each kind of node."""

    def __init__(self, reader: str, handlers: dict[type, Handler] | None = None) -> None:
        super().__init__(handlers or {})
        self.reader = reader

    def __missing__(self, kind: type) -> NoReturn:
        raise UnknownNode(self.reader, kind)
