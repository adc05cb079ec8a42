"""This module sets up TLS: which servers are trusted, and which certificate the client shows."""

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
    """Tell whether the URL's certificate goes unchecked. An entry without a port stands for all ports."""
    asked = urlsplit(url)
    for entry in trusted_hosts:
        if "://" not in entry:
            entry = f"//{entry}"
        with suppress(ValueError):
            trusted = urlsplit(entry)
            if trusted.hostname == asked.hostname and trusted.port in (None, port_of(asked)):
                return True
    return False


def context_for(settings: Settings, *, verify: bool) -> ssl.SSLContext:
    """Return the TLS context for the settings. As in pip, `cert` adds to the system's roots."""
    being_loaded = "of SSL_CERT_FILE"
    try:
        context = httpx2.create_ssl_context(verify=verify)
        # From Python 3.13 on, the default refuses a CA without the extensions that RFC 5280 demands, as many
        # companies' CAs are. pip and uv accept those, and these flags make every Python do the same.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        if verify and settings.cert:
            being_loaded = settings.cert
            _add_roots(context, Path(settings.cert).expanduser())
        if settings.client_cert:
            being_loaded = settings.client_cert
            context.load_cert_chain(Path(settings.client_cert).expanduser())
    except OSError as error:
        raise UsageError(f"the certificate {being_loaded} cannot be used: {describe(error)}") from None
    return context


def _add_roots(context: ssl.SSLContext, path: Path) -> None:
    if not path.is_dir():
        context.load_verify_locations(cafile=path)
        return
    context.load_verify_locations(capath=path)
    # OpenSSL sees only the files that `openssl rehash` has named. Without those, each file is loaded here.
    if any(path.glob("*.0")):
        return
    for file in path.iterdir():
        with suppress(OSError):
            context.load_verify_locations(cafile=file)
