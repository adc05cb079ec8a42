"""This module finds the login for a URL: in the configured URLs, in .netrc, or in keyring.

A login is never sent to another host than its own.
"""

from __future__ import annotations

import importlib
import netrc
import os
import shutil
import subprocess
import sysconfig
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from urllib.parse import SplitResult, unquote, urlsplit

from wheelcheck.resolve.settings import KeyringProvider
from wheelcheck.resolve.urls import is_remote, redact

Login = tuple[str, str]
_KEYRING_TIMEOUT = 60
_DEFAULT_PORTS = {"http": 80, "https": 443}


def port_of(parts: SplitResult) -> int:
    return parts.port or _DEFAULT_PORTS[parts.scheme]


def _covers(source: SplitResult, asked: SplitResult) -> bool:
    """Tell whether `asked` is on the source's own server. An upgrade from HTTP to HTTPS counts as the same server."""
    if source.hostname != asked.hostname:
        return False
    source_endpoint = (source.scheme, port_of(source))
    asked_endpoint = (asked.scheme, port_of(asked))
    is_upgrade = source_endpoint == ("http", 80) and asked_endpoint == ("https", 443)
    return source_endpoint == asked_endpoint or is_upgrade


def _shared_path_length(source: SplitResult, asked: SplitResult) -> int:
    """Count the leading path segments that two URLs have in common."""
    length = 0
    for ours, theirs in zip(source.path.split("/"), asked.path.split("/"), strict=False):
        if ours != theirs:
            break
        length += 1
    return length


class Credentials:
    """This class holds the logins for the configured indexes and find-links URLs."""

    def __init__(self, sources: Iterable[str], *, keyring: KeyringProvider) -> None:
        self._sources = [urlsplit(url) for url in sources if is_remote(url)]
        self._keyring = keyring
        self._asked: dict[str, Login | None] = {}

    def _source(self, asked: SplitResult) -> SplitResult:
        """Return the configured URL that is nearest to this one. Two indexes on one host may have different users."""
        if asked.username is not None:
            return asked
        same_server = [source for source in self._sources if _covers(source, asked)]
        if not same_server:
            return asked._replace(path="", query="")
        with_user = [source for source in same_server if source.username is not None]
        return max(with_user or same_server, key=lambda source: _shared_path_length(source, asked))

    def known(self, url: str) -> Login | None:
        """Return the login to send to this URL, without asking keyring anew."""
        source = self._source(urlsplit(url))
        user = unquote(source.username or "")
        if source.password is not None:
            return user, unquote(source.password)
        if login := self._asked.get(source.geturl()):
            return login
        entry = self._netrc and self._netrc.authenticators(source.hostname or "")
        if entry:
            netrc_user, account, password = entry
            if user in ("", netrc_user):
                return netrc_user or account or "", password
        if user:
            # A token may stand alone, as the user's name.
            return user, ""
        return None

    def ask_keyring(self, url: str) -> None:
        """Look for a login in keyring. This is done only once a server has refused what was known."""
        source = self._source(urlsplit(url))
        if self._keyring is KeyringProvider.DISABLED or source.password is not None or source.geturl() in self._asked:
            return
        user = unquote(source.username or "") or None
        address = redact(source.geturl()).rstrip("/")
        login = None
        for service in (f"{address}/", address, source.netloc.rpartition("@")[2]):
            login = _from_keyring(self._keyring, service, user)
            if login:
                break
        self._asked[source.geturl()] = login

    @cached_property
    def _netrc(self) -> netrc.netrc | None:
        names = ["~/.netrc", "~/_netrc"]
        if os.environ.get("NETRC"):
            names = [os.environ["NETRC"]]
        for name in names:
            with suppress(OSError, netrc.NetrcParseError, UnicodeError):
                return netrc.netrc(os.path.expanduser(name))
        return None


def _from_keyring(provider: KeyringProvider, service: str, user: str | None) -> Login | None:
    """Ask keyring for a login, through its module or its program as the provider says."""
    if provider is KeyringProvider.SUBPROCESS:
        return _from_keyring_program(service, user)
    try:
        keyring = importlib.import_module("keyring")
    except ImportError:
        if provider is KeyringProvider.IMPORT:
            return None
        return _from_keyring_program(service, user)
    # Its backends are other people's plug-ins, and raise what they like.
    with suppress(Exception):
        if found := keyring.get_credential(service, user):
            return found.username, found.password
        if password := keyring.get_password(service, user or "__token__"):
            return user or "__token__", password
    return None


def _keyring_program() -> str | None:
    """Find `keyring` on PATH. Like pip, prefer one from outside this environment.

    The one beside wheelcheck mostly came with twine, and lacks the backend that the user installed for the index.
    """
    own_scripts = os.path.realpath(sysconfig.get_path("scripts"))
    elsewhere = [folder for folder in os.get_exec_path() if os.path.realpath(folder) != own_scripts]
    return shutil.which("keyring", path=os.pathsep.join(elsewhere)) or shutil.which("keyring")


def _from_keyring_program(service: str, user: str | None) -> Login | None:
    program = _keyring_program()
    if program is None:
        return None
    if user:
        arguments = ["get", service, user]
    else:
        arguments = ["--mode=creds", "get", service]
    try:
        done = subprocess.run(
            [program, *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            env=os.environ | {"PYTHONIOENCODING": "utf-8"},
            timeout=_KEYRING_TIMEOUT,
            check=True,
        )
    except (OSError, UnicodeError, subprocess.SubprocessError):
        return None
    # The program prints the user's name only if it was not given one.
    lines = done.stdout.splitlines()
    if user:
        lines.insert(0, user)
    if len(lines) != 2:
        return None
    return lines[0], lines[1]
