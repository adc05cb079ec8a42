"""Who to be at a host: from URLs, from .netrc, or from keyring. Credentials never leave their own host."""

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
from itertools import takewhile
from urllib.parse import SplitResult, unquote, urlsplit

from wheelcheck.resolve.settings import KeyringProvider
from wheelcheck.resolve.urls import is_remote, redact

Login = tuple[str, str]
_KEYRING_TIMEOUT = 60
_DEFAULT_PORTS = {"http": 80, "https": 443}


def port_of(parts: SplitResult) -> int:
    return parts.port or _DEFAULT_PORTS[parts.scheme]


def _covers(source: SplitResult, asked: SplitResult) -> bool:
    """Whether `asked` is the source's own server, or that server by way of HTTPS."""
    ends = (source.scheme, port_of(source)), (asked.scheme, port_of(asked))
    return source.hostname == asked.hostname and (ends[0] == ends[1] or ends == tuple(_DEFAULT_PORTS.items()))


class Credentials:
    def __init__(self, sources: Iterable[str], *, keyring: KeyringProvider) -> None:
        self._sources = [urlsplit(url) for url in sources if is_remote(url)]
        self._keyring = keyring
        self._asked: dict[str, Login | None] = {}

    def _source(self, asked: SplitResult) -> SplitResult:
        """The configured URL that is nearest to this one. Two indexes on one host may have different users."""

        def nearness(source: SplitResult) -> int:
            parts = zip(source.path.split("/"), asked.path.split("/"), strict=False)
            return len(list(takewhile(lambda pair: pair[0] == pair[1], parts)))

        if asked.username is not None:
            return asked
        near = [source for source in self._sources if _covers(source, asked)]
        named = [source for source in near if source.username is not None]
        return max(named or near, key=nearness, default=asked._replace(path="", query=""))

    def known(self, url: str) -> Login | None:
        source = self._source(urlsplit(url))
        user = unquote(source.username or "")
        if source.password is not None:
            return user, unquote(source.password)
        if login := self._asked.get(source.geturl()):
            return login
        entry = self._netrc.authenticators(source.hostname or "") if self._netrc else None
        if entry and user in ("", entry[0]):
            return entry[0] or entry[1] or "", entry[2]
        # A token may stand alone, as the user's name.
        return (user, "") if user else None

    def ask_keyring(self, url: str) -> None:
        """Looks for a login in keyring. It is called once a server has refused what was known."""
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
        for name in [os.environ["NETRC"]] if os.environ.get("NETRC") else ["~/.netrc", "~/_netrc"]:
            with suppress(OSError, netrc.NetrcParseError, UnicodeError):
                return netrc.netrc(os.path.expanduser(name))
        return None


def _from_keyring(provider: KeyringProvider, service: str, user: str | None) -> Login | None:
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
    """Finds `keyring` on PATH, and like pip prefers one from outside this environment.

    The one beside wheelcheck mostly came with twine, and lacks the backend that the user installed for the index.
    """
    own_scripts = os.path.realpath(sysconfig.get_path("scripts"))
    elsewhere = [folder for folder in os.get_exec_path() if os.path.realpath(folder) != own_scripts]
    return shutil.which("keyring", path=os.pathsep.join(elsewhere)) or shutil.which("keyring")


def _from_keyring_program(service: str, user: str | None) -> Login | None:
    program = _keyring_program()
    if program is None:
        return None
    arguments = ["get", service, user] if user else ["--mode=creds", "get", service]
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
    lines = [user, *done.stdout.splitlines()] if user else done.stdout.splitlines()
    return (lines[0], lines[1]) if len(lines) == 2 else None
