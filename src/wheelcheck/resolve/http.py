"""Requests to indexes: credentials for their own host alone, retries, and errors that hold no secret."""

from __future__ import annotations

import ssl
import time
from collections.abc import Callable, Mapping
from email.utils import parsedate_to_datetime
from typing import TypeVar

import httpx2
from unearth.auth import MultiDomainBasicAuth
from unearth.fetchers import PyPIClient

from wheelcheck.errors import NetworkError, UsageError
from wheelcheck.resolve.settings import Settings, redact
from wheelcheck.version import __version__

T = TypeVar("T")
_LONGEST_WAIT = 60
_PASSING = (408, 429, 500, 502, 503, 504, 520, 522, 524)


class CutShortError(Exception):
    """A body ended early. Trying again may help."""


def _retry_after(response: httpx2.Response) -> float:
    text = response.headers.get("Retry-After", "").strip()
    try:
        return float(text) if text.isdecimal() else parsedate_to_datetime(text).timestamp() - time.time()
    except ValueError:
        return 0


def refusal(response: httpx2.Response, url: str) -> NetworkError:
    advice = "; check the credentials for this index" if response.status_code in (401, 403) else ""
    return NetworkError(f"{redact(url)} answered {response.status_code} {response.reason_phrase}{advice}")


class Client:
    def __init__(self, settings: Settings) -> None:
        self._retries = settings.retries
        try:
            verify: ssl.SSLContext | bool = True
            if settings.cert or settings.client_cert:
                verify = ssl.create_default_context(cafile=settings.cert)
                if settings.client_cert:
                    verify.load_cert_chain(settings.client_cert)
        except OSError as error:
            raise UsageError(
                f"the certificate {settings.client_cert or settings.cert} cannot be used: {error}"
            ) from None
        sources = (*settings.indexes, *settings.index_for.values(), *settings.find_links)
        self._client = PyPIClient(
            verify=verify,
            trusted_hosts=settings.trusted_hosts,
            timeout=settings.timeout,
            follow_redirects=True,
            headers={"User-Agent": f"wheelcheck/{__version__}"},
            auth=MultiDomainBasicAuth(prompting=False, index_urls=[url for url in sources if url.startswith("http")]),
        )

    def get(self, url: str, headers: Mapping[str, str], consume: Callable[[httpx2.Response], T]) -> T:
        """Hand the response to `consume`, and try again where the failure may pass."""
        attempt = 0
        while True:
            wait = 0.0
            try:
                with self._client.stream("GET", url, headers=headers) as response:
                    if response.status_code not in _PASSING:
                        return consume(response)
                    error, wait = refusal(response, url), _retry_after(response)
            except httpx2.TimeoutException:
                error = NetworkError(f"{redact(url)} did not answer in time")
            except (CutShortError, httpx2.RemoteProtocolError, httpx2.ReadError):
                error = NetworkError(f"the download of {redact(url)} was cut short")
            except httpx2.ConnectError as cause:
                error = NetworkError(f"{redact(url)} cannot be reached: {cause}")
            except (httpx2.HTTPError, httpx2.InvalidURL) as cause:
                raise NetworkError(f"{redact(url)} cannot be fetched ({type(cause).__name__})") from None
            if attempt >= self._retries or wait > _LONGEST_WAIT:
                raise error
            time.sleep(max(wait, 0.2 * 2**attempt))
            attempt += 1

    def close(self) -> None:
        self._client.close()


def read_body(response: httpx2.Response, url: str, limit: int) -> bytes:
    body = bytearray()
    for chunk in response.iter_bytes():
        body += chunk
        if len(body) > limit:
            raise NetworkError(f"{redact(url)} is beyond the limit of {limit >> 20} MiB")
    return bytes(body)
