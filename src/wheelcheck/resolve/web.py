"""This module guards the way to the network."""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING

from wheelcheck.errors import NetworkError
from wheelcheck.resolve.settings import Settings
from wheelcheck.resolve.urls import redact

if TYPE_CHECKING:
    from wheelcheck.resolve.http import Client


class OfflineError(NetworkError):
    def __init__(self, url: str) -> None:
        super().__init__(f"{redact(url)} is not in the cache, and --offline forbids fetching it")


class Web:
    """This class creates the HTTP client on first use, because importing it is slow, and enforces --offline."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.offline = settings.offline
        self._client: Client | None = None
        self._lock = threading.Lock()

    def client(self, url: str) -> Client:
        """Return the client. With --offline, raise an error that names `url`, for which it was wanted."""
        if self.offline:
            raise OfflineError(url)
        with self._lock:
            if self._client is None:
                from wheelcheck.resolve.http import Client

                self._client = Client(self._settings)
            return self._client

    def close(self) -> None:
        if self._client:
            self._client.close()
