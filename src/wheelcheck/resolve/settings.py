"""This module works out where packages come from.

wheelcheck's options come first, then pip's and uv's variables, and then uv's and pip's configuration files.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, date, datetime, time, timedelta
from enum import Enum
from typing import NamedTuple

from packaging.utils import canonicalize_name

from wheelcheck.errors import InputError, UsageError
from wheelcheck.options import Environment
from wheelcheck.resolve.pip_config import PipConfig
from wheelcheck.resolve.remarks import IndexesFrom, Remark, Unhonoured
from wheelcheck.resolve.urls import is_remote, is_well_formed, local_path, redact
from wheelcheck.resolve.uv_config import UvConfig, UvSource
from wheelcheck.storage import short_path

DEFAULT_INDEX = "https://pypi.org/simple"
# These change what pip or uv installs here, and say nothing of what a wheel's users get.
_UNHONOURED_PIP = (
    "abi",
    "all-releases",
    "ignore-requires-python",
    "implementation",
    "no-binary",
    "no-deps",
    "no-dependencies",
    "only-final",
    "platform",
    "python-version",
    "require-hashes",
    "requirement",
)
_UNHONOURED_UV = (
    "UV_EXCLUDE",
    "UV_NO_BINARY",
    "UV_NO_BINARY_PACKAGE",
    "UV_OVERRIDE",
    "UV_PRERELEASE",
    "UV_REQUIRE_HASHES",
    "UV_RESOLUTION",
    "UV_TORCH_BACKEND",
)


class KeyringProvider(Enum):
    """How keyring is asked. The values are those of pip's `keyring-provider`."""

    AUTO = "auto"
    IMPORT = "import"
    SUBPROCESS = "subprocess"
    DISABLED = "disabled"


class Settings(NamedTuple):
    """These are the merged settings for indexes and for the network."""

    no_index: bool
    first_indexes: tuple[str, ...]
    """As in uv, the first of these that has a project is its only index."""
    indexes: tuple[str, ...]
    """As in pip, the files of all these compete."""
    index_for: Mapping[str, str]
    sources: Mapping[str, Sequence[UvSource]]
    """The entries of [tool.uv.sources], by project. `index_for` wins over them."""
    flat_indexes: frozenset[str]
    """The indexes that list the files of all projects in one page or folder."""
    find_links: tuple[str, ...]
    constraints: tuple[str, ...]
    prereleases: bool
    only_binary: frozenset[str]
    """The projects whose source does not count, or ":all:"."""
    prefer_binary: bool
    exclude_newer: datetime | None
    offline: bool
    proxy: str | None
    proxy_variables: bool
    """Whether HTTPS_PROXY and its kin count."""
    cert: str | None
    client_cert: str | None
    trusted_hosts: tuple[str, ...]
    keyring: KeyringProvider
    timeout: float
    retries: int
    remarks: tuple[Remark, ...]

    @property
    def index_urls(self) -> tuple[str, ...]:
        """Return every index that may be asked."""
        if self.no_index:
            return ()
        pinned = list(self.index_for.values())
        for sources in self.sources.values():
            pinned += [source.index_url for source in sources if source.index_url]
        return (*self.first_indexes, *self.indexes, *pinned)


def load_settings(options: Environment) -> Settings:
    """Merge the options with pip's and uv's settings."""
    pip = PipConfig()
    uv = UvConfig(options.project, options.extra)

    # Decide where to look.
    first = uv.first_indexes
    indexes = (*_main_index(options, pip, uv), *options.extra_index_url, *pip.words("extra-index-url"))
    if uv.indexes_compete:
        indexes = (*first, *indexes)
        first = ()
    links = [os.fspath(link) for link in options.find_links]
    for link in links:
        if not (is_remote(link) or os.path.exists(os.path.expanduser(local_path(link)))):
            raise InputError(redact(link), "no such folder or file (--find-links)")
    no_index = options.no_index or ((pip.switch("no-index") or uv.no_index) and not options.index_url)

    # Tell the user of settings that have no effect, and of those that may come as a surprise.
    remarks = list(_unhonoured(pip))
    if no_index and options.index_for and not options.no_index:
        origin = "uv's settings"
        if pip.switch("no-index"):
            origin = pip.values["no-index"].origin
        remarks.append(Unhonoured("--index-for", f"because of no-index in {origin}"))
    if not no_index:
        remarks += [IndexesFrom(short_path(file)) for file in uv.files_with_indexes]

    constraints = [os.fspath(file) for file in options.constraint]
    timeout_key = "timeout" if "timeout" in pip.values else "default-timeout"
    return Settings(
        no_index=no_index,
        first_indexes=first,
        indexes=tuple(dict.fromkeys(indexes)),
        index_for={canonicalize_name(name): url for name, url in options.index_for.items()},
        sources=uv.sources,
        flat_indexes=frozenset(index.url for index in uv.indexes if index.flat),
        find_links=tuple(dict.fromkeys((*links, *pip.words("find-links"), *uv.find_links))),
        constraints=(*pip.words("constraint"), *_words("UV_CONSTRAINT"), *constraints),
        prereleases=options.pre or pip.switch("pre"),
        only_binary=only_binary(pip.text("only-binary")),
        prefer_binary=pip.switch("prefer-binary"),
        exclude_newer=_exclude_newer(options, pip, remarks),
        offline=options.offline,
        proxy=pip.text("proxy") or None,
        proxy_variables=not pip.switch("no-proxy-env"),
        cert=pip.text("cert") or os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE"),
        client_cert=pip.text("client-cert") or os.environ.get("SSL_CLIENT_CERT"),
        trusted_hosts=(*pip.words("trusted-host"), *uv.insecure_hosts),
        keyring=_keyring_provider(pip, uv),
        timeout=_number(pip, timeout_key, 30) or 30,
        retries=int(_number(pip, "retries", 3)),
        remarks=tuple(remarks),
    )


def _main_index(options: Environment, pip: PipConfig, uv: UvConfig) -> tuple[str, ...]:
    """Return the one main index, or none where uv's default index serves only the projects that name it."""
    chosen = options.index_url or os.environ.get("PIP_INDEX_URL")
    if chosen:
        return (chosen,)
    default = uv.default_index
    if default is None:
        return (pip.text("index-url") or DEFAULT_INDEX,)
    if default.explicit:
        return ()
    return (default.url,)


def _keyring_provider(pip: PipConfig, uv: UvConfig) -> KeyringProvider:
    name = pip.text("keyring-provider") or uv.keyring_provider or "auto"
    try:
        return KeyringProvider(name)
    except ValueError:
        known = ", ".join(provider.value for provider in KeyringProvider)
        raise UsageError(f"the keyring-provider of pip or uv is {name}, and must be one of {known}") from None


def only_binary(text: str, earlier: frozenset[str] = frozenset()) -> frozenset[str]:
    """Add the projects of an `only-binary` value to the earlier ones. The word ":none:" empties the set."""
    projects = set(earlier)
    for name in text.replace(",", " ").split():
        if name == ":none:":
            projects.clear()
        else:
            projects.add(canonicalize_name(name))
    return frozenset(projects)


def check_sources(settings: Settings) -> None:
    """Refuse a mistyped index, which would otherwise look like one that lacks every project."""
    for location in (*settings.index_urls, *settings.find_links):
        check_url(location)
    for index in settings.index_urls:
        if not (is_remote(index) or index.startswith("file:") or os.path.isdir(os.path.expanduser(index))):
            shown = redact(index).rpartition("@")[2]
            raise UsageError(
                f"the index {shown} is neither a folder nor a URL that starts with https://, http:// or file:"
            )


def check_url(location: str) -> None:
    """Refuse a malformed URL, without showing the password that it may hold."""
    if is_remote(location) and not is_well_formed(location):
        shown = re.sub(r"[?#].*", "", re.sub(r"(?<=://).*@", "", location))
        raise UsageError(f"{shown} is not a valid URL; in a password, write / ? # as %2F %3F %23")


def _words(variable: str) -> list[str]:
    return os.environ.get(variable, "").split()


def _unhonoured(pip: PipConfig) -> Iterator[Remark]:
    for key in _UNHONOURED_PIP:
        if pip.text(key).lower() not in ("", "0", "false", "no", "off", ":none:"):
            yield Unhonoured(f"pip's setting {key}", pip.values[key].origin)
    for variable in _UNHONOURED_UV:
        if os.environ.get(variable):
            yield Unhonoured("uv's setting", variable)


def _number(pip: PipConfig, key: str, default: float) -> float:
    text = pip.text(key)
    if not text:
        return default
    if not re.fullmatch(r"\d{1,6}(\.\d*)?|\.\d+", text):
        raise UsageError(f"pip's setting {key} ({pip.values[key].origin}) must be a number")
    return float(text)


def _exclude_newer(options: Environment, pip: PipConfig, remarks: list[Remark]) -> datetime | None:
    """Return the latest upload time that is allowed. A limit of pip or uv that cannot be parsed adds a remark."""
    if options.exclude_newer:
        if moment := _moment(options.exclude_newer):
            return moment
        raise UsageError(
            f"--exclude-newer {options.exclude_newer} is not a date such as 2025-04-30 or 2025-04-30T12:00:00Z"
        )
    # pip's limit is the start of a day, and uv's is its end.
    if "uploaded-prior-to" in pip.values:
        text, origin = pip.values["uploaded-prior-to"]
        moment = _moment(text, time.min)
    else:
        origin = "UV_EXCLUDE_NEWER"
        text = os.environ.get(origin, "")
        moment = _moment(text, time.max)
    if text and not moment:
        remarks.append(Unhonoured(f"the limit {text}", origin))
    return moment


def _moment(text: str, time_of_day: time = time.max) -> datetime | None:
    """Parse a date, a timestamp or an age such as "7 days". Return None if the text is none of these."""
    if age := re.fullmatch(r"P?(\d{1,4}) *(d|days?|w|weeks?)", text, re.IGNORECASE):
        days = int(age[1])
        if age[2].lower().startswith("w"):
            days *= 7
        return datetime.now(UTC) - timedelta(days=days)
    try:
        if len(text) <= len("2025-04-30"):
            moment = datetime.combine(date.fromisoformat(text), time_of_day)
        else:
            moment = datetime.fromisoformat(text)
    except ValueError:
        return None
    if moment.tzinfo is None:
        moment = moment.replace(tzinfo=UTC)
    return moment
