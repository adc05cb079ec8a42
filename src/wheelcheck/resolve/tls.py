"""Which servers are believed, and how this client proves itself."""

from __future__ import annotations

import ssl
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import httpx2

from wheelcheck.errors import UsageError, describe
from wheelcheck.resolve.credentials import port_of
from wheelcheck.resolve.settings import Settings


def is_trusted(url: str, trusted_hosts: Iterable[str]) -> bool:
    """Whether its certificate goes unchecked. An entry without a port stands for all ports."""
    asked = urlsplit(url)
    for entry in trusted_hosts:
        with suppress(ValueError):
            trusted = urlsplit(entry if "://" in entry else f"//{entry}")
            if trusted.hostname == asked.hostname and trusted.port in (None, port_of(asked)):
                return True
    return False


def context_for(settings: Settings, *, verify: bool) -> ssl.SSLContext:
    """As in pip, `cert` adds to the system's roots."""
    using = "of SSL_CERT_FILE"
    try:
        context = httpx2.create_ssl_context(verify=verify)
        # From Python 3.13 on, the default refuses a CA without the extensions that RFC 5280 demands, as many
        # companies' CAs are. pip and uv accept those, and these flags make every Python do the same.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        if verify and (using := settings.cert or ""):
            _add_roots(context, Path(using).expanduser())
        if using := settings.client_cert or "":
            context.load_cert_chain(Path(using).expanduser())
    except OSError as error:
        raise UsageError(f"the certificate {using} cannot be used: {describe(error)}") from None
    return context


def _add_roots(context: ssl.SSLContext, path: Path) -> None:
    if not path.is_dir():
        context.load_verify_locations(cafile=path)
        return
    context.load_verify_locations(capath=path)
    # OpenSSL sees only the files that `openssl rehash` has named.
    for file in () if any(path.glob("*.0")) else path.iterdir():
        with suppress(OSError):
            context.load_verify_locations(cafile=file)
