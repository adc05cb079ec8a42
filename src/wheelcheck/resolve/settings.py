"""Where packages come from: the options, then the environment, then pip's configuration files."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator
from datetime import UTC, date, datetime, time
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from wheelcheck.errors import InputError, UsageError
from wheelcheck.options import Environment
from wheelcheck.storage import read_text

DEFAULT_INDEX = "https://pypi.org/simple"
_TRUE = ("1", "true", "yes", "on")


class Settings(NamedTuple):
    indexes: tuple[str, ...]
    index_for: dict[str, str]
    find_links: tuple[str, ...]
    cert: str | None
    client_cert: str | None
    trusted_hosts: tuple[str, ...]
    timeout: float
    retries: int
    offline: bool
    exclude_newer: datetime | None


def redact(url: str) -> str:
    """Without the user, the password and the query, any of which may be a secret."""
    return re.sub(r"[?#].*", "", re.sub(r"(?<=://)[^/]*@", "", url)) if "://" in url else url


def _pip_files() -> Iterator[Path]:
    """In rising order of precedence. Names of all systems are tried, since only the host's exist."""
    env, home = os.environ, Path(os.path.expanduser("~"))
    chosen = env.get("PIP_CONFIG_FILE")
    if chosen == os.devnull:
        return
    shared = [
        *env.get("XDG_CONFIG_DIRS", "/etc/xdg").split(os.pathsep),
        env.get("PROGRAMDATA"),
        "/Library/Application Support",
    ]
    folders = [*(Path(folder, "pip") for folder in shared if folder), Path("/etc")]
    if not (chosen and os.path.exists(chosen)):
        personal = [
            home,
            home / "Library/Application Support",
            env.get("XDG_CONFIG_HOME") or home / ".config",
            env.get("APPDATA"),
        ]
        folders += [home / ".pip", *(Path(folder, "pip") for folder in personal if folder)]
    yield from (folder / name for folder in (*folders, Path(sys.prefix)) for name in ("pip.conf", "pip.ini"))
    if chosen:
        yield Path(chosen)


def _pip_settings() -> dict[str, str]:
    sections: dict[str, dict[str, str]] = {"global": {}, "install": {}}
    for path in filter(os.path.isfile, _pip_files()):
        import configparser

        parser = configparser.RawConfigParser(strict=False)
        try:
            parser.read_string(read_text(path))
        except configparser.Error:
            # The parser's message would quote the line, which may hold a password.
            raise InputError(path, "is not a valid pip configuration file") from None
        for name in sections.keys() & parser.sections():
            sections[name] |= {key.replace("_", "-"): value for key, value in parser.items(name)}
    variables = {
        key[4:].lower().replace("_", "-"): value for key, value in os.environ.items() if key.startswith("PIP_")
    }
    return sections["global"] | sections["install"] | {key: value for key, value in variables.items() if value}


def _moment(text: str) -> datetime:
    try:
        # As in uv, a date takes in the whole of that day.
        moment = (
            datetime.combine(date.fromisoformat(text), time.max) if len(text) <= 10 else datetime.fromisoformat(text)
        )
    except ValueError:
        raise UsageError(f"--exclude-newer {text} is not a date such as 2025-04-30 or 2025-04-30T12:00:00Z") from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def load_settings(options: Environment) -> Settings:
    pip, env = _pip_settings(), os.environ
    index = options.index_url or env.get("PIP_INDEX_URL") or env.get("UV_DEFAULT_INDEX") or env.get("UV_INDEX_URL")
    extras = (
        *options.extra_index_url,
        *pip.get("extra-index-url", "").split(),
        *env.get("UV_EXTRA_INDEX_URL", "").split(),
    )
    no_index = options.no_index or (pip.get("no-index", "").lower() in _TRUE and not options.index_url)
    links = tuple(os.fspath(link) for link in options.find_links)
    for link in links:
        if "://" not in link and not os.path.exists(link):
            raise InputError(link, "no such folder or file (--find-links)")
    try:
        timeout, retries = float(pip.get("timeout") or pip.get("default-timeout") or 30), int(pip.get("retries", 3))
    except ValueError:
        raise UsageError("pip's timeout and retries settings must be numbers") from None
    return Settings(
        indexes=() if no_index else tuple(dict.fromkeys((index or pip.get("index-url") or DEFAULT_INDEX, *extras))),
        index_for={canonicalize_name(name): url for name, url in options.index_for.items()},
        find_links=tuple(dict.fromkeys((*links, *pip.get("find-links", "").split()))),
        cert=pip.get("cert") or env.get("REQUESTS_CA_BUNDLE") or env.get("CURL_CA_BUNDLE"),
        client_cert=pip.get("client-cert"),
        trusted_hosts=tuple(pip.get("trusted-host", "").split()),
        timeout=timeout,
        retries=retries,
        offline=options.offline,
        exclude_newer=_moment(options.exclude_newer) if options.exclude_newer else None,
    )


def read_constraints(path: Path, depth: int = 0) -> Iterator[Requirement]:
    """The requirements of a constraints file, and of those that it includes."""
    text = read_text(path)
    number = 1
    for logical in re.split(r"(?<!\\)\n", text):
        line = " ".join(re.sub(r"(^|\s)#.*|\s--hash[= ]\S+", "", logical.replace("\\\n", " ")).split())
        if nested := re.fullmatch(r"(?:-[rc]|--requirement|--constraint)[ =]?(.+)", line):
            if depth > 16:
                raise InputError(path, "includes itself")
            yield from read_constraints(path.parent / nested[1], depth + 1)
        elif line and not line.startswith("-"):
            try:
                yield Requirement(line)
            except InvalidRequirement:
                raise InputError(path, f"line {number} is not a requirement: {redact(line)}") from None
        number += logical.count("\n") + 1
