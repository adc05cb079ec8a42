"""This module sends the HTTP requests. It adds each host's own login, retries, and keeps secrets out of errors."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from email.utils import parsedate_to_datetime
from typing import TypeVar
from urllib.parse import urljoin

import httpx2

from wheelcheck.errors import NetworkError, UsageError
from wheelcheck.resolve.credentials import Credentials
from wheelcheck.resolve.settings import Settings
from wheelcheck.resolve.tls import context_for, is_trusted
from wheelcheck.resolve.urls import is_remote, is_well_formed, redact, without_user
from wheelcheck.version import __version__

T = TypeVar("T")
# At the short address of an index, devpi lists files only for a client that names an installer.
_USER_AGENT = f"wheelcheck/{__version__} (compatible; pip/26)"
_LONGEST_WAIT = 60
_MAX_REDIRECTS = 20
_TRANSIENT_STATUSES = (408, 429, 500, 502, 503, 504, 520, 522, 524)


class CutShortError(Exception):
    """A body ended early. Trying again may help."""


def _retry_after(response: httpx2.Response) -> float:
    """Return how many seconds the server asks clients to wait. Its header holds a number or a date."""
    text = response.headers.get("Retry-After", "").strip()
    try:
        if text.isdecimal():
            return float(text)
        return parsedate_to_datetime(text).timestamp() - time.time()
    except ValueError:
        return 0


def refusal(response: httpx2.Response, url: str) -> NetworkError:
    """Return the error for a response with an unwelcome status."""
    message = f"{redact(url)} answered {response.status_code} {response.reason_phrase}"
    if response.status_code in (401, 403):
        message += "; check the credentials for this index"
    elif response.status_code == 407:
        message += "; check the credentials for the proxy"
    return NetworkError(message)


class Client:
    """This HTTP client follows pip's and uv's settings. Threads may share it."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._credentials = Credentials((*settings.index_urls, *settings.find_links), keyring=settings.keyring)
        self._sessions: dict[bool, httpx2.Client] = {}
        self._lock = threading.Lock()

    def _session(self, url: str) -> httpx2.Client:
        """Return the session for a URL. One session checks certificates, and another serves the trusted hosts."""
        settings = self._settings
        verify = not is_trusted(url, settings.trusted_hosts)
        proxy = settings.proxy
        if proxy and "://" not in proxy:
            proxy = f"http://{proxy}"
        with self._lock:
            if verify not in self._sessions:
                try:
                    self._sessions[verify] = httpx2.Client(
                        verify=context_for(settings, verify=verify),
                        proxy=proxy,
                        trust_env=settings.proxy_variables and not proxy,
                        timeout=settings.timeout,
                        headers={"User-Agent": _USER_AGENT},
                    )
                except ImportError:
                    raise UsageError("a SOCKS proxy is set, which needs `pip install socksio`") from None
                except (ValueError, httpx2.InvalidURL):
                    raise UsageError("the proxy, in pip's settings or a *_PROXY variable, is not a valid URL") from None
            return self._sessions[verify]

    @contextmanager
    def _response(self, url: str, headers: Mapping[str, str]) -> Iterator[httpx2.Response]:
        """Open a response. Redirects are followed here, so that each host gets its own login and its own trust."""
        asked = url
        for _ in range(_MAX_REDIRECTS):
            if not (is_remote(url) and is_well_formed(url)):
                raise NetworkError(f"{redact(asked).rpartition('@')[2]} is not a valid URL, or redirects to none")
            login = self._credentials.known(url)
            with self._session(url).stream("GET", without_user(url), headers=headers, auth=login) as response:
                if response.has_redirect_location:
                    url = urljoin(url, response.headers["Location"])
                    continue
                if response.status_code == 401:
                    with self._lock:
                        self._credentials.ask_keyring(url)
                    if self._credentials.known(url) != login:
                        continue
                yield response
                return
        raise NetworkError(f"{redact(asked)} redirects without end")

    def read(self, url: str, limit: int) -> bytes:
        """Return the body at a URL, which may have at most `limit` bytes."""

        def consume(response: httpx2.Response) -> bytes:
            if response.status_code != 200:
                raise refusal(response, url)
            return read_body(response, url, limit)

        return self.get(url, {}, consume)

    def get(self, url: str, headers: Mapping[str, str], consume: Callable[[httpx2.Response], T]) -> T:
        """Request a URL and return what `consume` makes of the response. Transient failures are retried."""
        attempt = 0
        while True:
            wait = 0.0
            try:
                with self._response(url, headers) as response:
                    if response.status_code not in _TRANSIENT_STATUSES:
                        return consume(response)
                    error = refusal(response, url)
                    wait = _retry_after(response)
            except httpx2.TimeoutException:
                error = NetworkError(f"{redact(url)} did not answer in time")
            except (CutShortError, httpx2.RemoteProtocolError, httpx2.ReadError):
                error = NetworkError(f"the download of {redact(url)} was cut short")
            except httpx2.ConnectError as cause:
                error = NetworkError(f"{redact(url)} cannot be reached: {cause}")
            except httpx2.ProxyError as cause:
                raise NetworkError(f"{redact(url)} cannot be reached: the proxy answered {cause}") from None
            except (httpx2.HTTPError, httpx2.InvalidURL) as cause:
                raise NetworkError(f"{redact(url)} cannot be fetched ({type(cause).__name__})") from None
            if attempt >= self._settings.retries or wait > _LONGEST_WAIT:
                raise error
            time.sleep(max(wait, 0.2 * 2 ** min(attempt, 6)))
            attempt += 1

    def close(self) -> None:
        for session in self._sessions.values():
            session.close()


def read_body(response: httpx2.Response, url: str, limit: int) -> bytes:
    """Return a response's body, and raise an error as soon as it exceeds `limit` bytes."""
    body = bytearray()
    for chunk in response.iter_bytes():
        body += chunk
        if len(body) > limit:
            raise NetworkError(f"{redact(url)} is beyond the limit of {limit >> 20} MiB")
    return bytes(body)
