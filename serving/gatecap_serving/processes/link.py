"""What the parent and a worker say to each other."""

import threading
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Literal, NamedTuple

from gatecap import SetupError
from gatecap.bundle.folder import Bundle
from gatecap_serving.settings import Settings

LEDGER_FILE = "ledger"

# With an error's message for "failed", a bundle for "open", and a model's id for the last two.
News = Literal["listening", "failed", "open", "restart", "close"]


class Orders(NamedTuple):
    """The parent's first message. Not on the command line, where `ps` would show the API key."""

    settings: Settings
    number: int
    folder: Path  # for the ledger and the metrics
    is_replacement: bool = False


class Link:
    """The worker's end."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self._sending = threading.Lock()

    def tell(self, news: News, detail: object = None) -> None:
        with self._sending, suppress(OSError):  # without a parent, the worker is already leaving
            self.connection.send((news, detail))


class BorrowedTriton:
    """The parent's Triton for a bundle, which runs until no worker has it open."""

    def __init__(self, link: Link, bundle: Bundle) -> None:
        self._link, self._model = link, bundle.manifest.model_id
        link.tell("open", bundle)
        reply: str | SetupError = link.connection.recv()
        if isinstance(reply, SetupError):
            raise reply
        self.address = reply

    def restart_soon(self) -> None:
        self._link.tell("restart", self._model)

    def close(self) -> None:
        self._link.tell("close", self._model)
