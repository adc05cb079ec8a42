"""This module works out where uv would look for packages, from its variables and its configuration files."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeVar
from urllib.parse import quote

from packaging.utils import canonicalize_name

from wheelcheck.errors import InputError
from wheelcheck.options import StrPath
from wheelcheck.resolve.urls import file_name, is_remote, is_url, without_user
from wheelcheck.resolve.uv_files import Table, is_switched_on, project_tables, settings_tables

if TYPE_CHECKING:
    from wheelcheck.target.target import Target

T = TypeVar("T")


class UvIndex(NamedTuple):
    url: str
    name: str | None = None
    default: bool = False
    """Whether it takes the place of PyPI."""
    explicit: bool = False
    """Whether it serves only the projects that name it in [tool.uv.sources]."""
    flat: bool = False
    """Whether it is one page or folder of files, like those of --find-links."""
    file: Path | None = None
    """The file that defines it, or None if a variable does."""


class UvSource(NamedTuple):
    """An entry of [tool.uv.sources]. One with neither an index nor a wheel stands for source code."""

    file: Path
    marker: str | None
    index_url: str | None
    wheel: str | None

    def applies_on(self, target: Target | None) -> bool:
        """Evaluate the marker. A published release has wheels for every target, so without one each entry applies."""
        if self.marker is None or target is None:
            return True
        from packaging.markers import Marker

        try:
            return Marker(self.marker).evaluate(target.markers())
        except (ValueError, KeyError):
            raise InputError(self.file, f"[tool.uv.sources] has an invalid marker: {self.marker}") from None


class UvConfig:
    """This class merges uv's settings as uv does: the first single value wins, and lists add up."""

    def __init__(self, project: StrPath | None, extras: Iterable[str]) -> None:
        if project is not None and not os.path.isdir(project):
            raise InputError(project, "no such folder (--project)")
        start = Path(os.path.abspath(project or "."))
        projects = project_tables(start)
        self._tables: list[Table] = []
        for table in settings_tables(start, projects):
            self._tables += [table.table("pip"), table]
        self.indexes = self._all_indexes(projects)
        self.sources: dict[str, list[UvSource]] = {}
        if not (is_switched_on("UV_NO_SOURCES") or self._value("no-sources", bool)):
            wanted = {canonicalize_name(extra) for extra in extras}
            # A member's entry replaces that of its workspace's root.
            for table in reversed(projects):
                self.sources |= self._sources_of(table.table("sources"), wanted)

    @property
    def first_indexes(self) -> tuple[str, ...]:
        """Return the indexes that are asked in turn, before the default one."""
        return tuple(index.url for index in self.indexes if not (index.default or index.explicit))

    @property
    def default_index(self) -> UvIndex | None:
        for index in self.indexes:
            if index.default:
                return index
        return None

    @property
    def files_with_indexes(self) -> list[Path]:
        return list(dict.fromkeys(index.file for index in self.indexes if index.file))

    @property
    def indexes_compete(self) -> bool:
        """Tell whether all indexes are searched for a project, as in pip, and not only the first that has it."""
        strategy = os.environ.get("UV_INDEX_STRATEGY") or self._value("index-strategy", str)
        return strategy in ("unsafe-best-match", "unsafe-first-match", "unsafe-any-match")

    @property
    def no_index(self) -> bool:
        return bool(self._value("no-index", bool))

    @property
    def keyring_provider(self) -> str | None:
        return os.environ.get("UV_KEYRING_PROVIDER") or self._value("keyring-provider", str)

    @property
    def find_links(self) -> list[str]:
        links = [link.strip() for link in os.environ.get("UV_FIND_LINKS", "").split(",") if link.strip()]
        for table in self._tables:
            links += [_located(link, table) for link in table.items("find-links", str)]
        return links

    @property
    def insecure_hosts(self) -> list[str]:
        hosts = os.environ.get("UV_INSECURE_HOST", "").split()
        for table in self._tables:
            hosts += table.items("allow-insecure-host", str)
        return hosts

    def _value(self, key: str, kind: type[T]) -> T | None:
        for table in self._tables:
            if key in table.values:
                return table.get(key, kind)
        return None

    def _all_indexes(self, projects: list[Table]) -> list[UvIndex]:
        """List the indexes in uv's order. Of several with one name, only the first counts."""
        found = _indexes_of_variables()
        for table in self._tables:
            found += _indexes_of(table)
        # A workspace's member, or a project beside a uv.toml, still defines the indexes that its sources name.
        settings_files = {table.file for table in self._tables}
        for table in projects:
            if table.file not in settings_files:
                named = [index for index in _indexes_of(table) if index.name]
                found += [index._replace(explicit=True, default=False) for index in named]
        indexes: list[UvIndex] = []
        for index in found:
            if index.name is None or all(index.name != earlier.name for earlier in indexes):
                indexes.append(index)
        return indexes

    def _sources_of(self, table: Table, extras: Collection[str]) -> dict[str, list[UvSource]]:
        """Return the entries of a [tool.uv.sources] table that apply with these extras, by project."""
        sources: dict[str, list[UvSource]] = {}
        for name in table.values:
            kept = []
            for entry in table.tables(name):
                extra = entry.get("extra", str)
                # Dependency groups are for the project's developers, and are no part of a wheel.
                if "group" not in entry.values and (extra is None or canonicalize_name(extra) in extras):
                    kept.append(self._source(entry))
            sources[canonicalize_name(name)] = kept
        return sources

    def _source(self, entry: Table) -> UvSource:
        index = wheel = None
        index_name = entry.get("index", str)
        location = entry.get("url", str) or entry.get("path", str)
        if index_name is not None:
            index = self._url_of(index_name, entry.file)
        elif location and file_name(location).endswith(".whl") and "git" not in entry.values:
            wheel = _located(location, entry)
        return UvSource(entry.file, entry.get("marker", str), index, wheel)

    def _url_of(self, name: str, file: Path) -> str:
        for index in self.indexes:
            if index.name == name:
                return index.url
        raise InputError(file, f"[tool.uv.sources] names the index {name}, which no [[tool.uv.index]] defines")


def _indexes_of_variables() -> list[UvIndex]:
    indexes = []
    for variable in ("UV_INDEX", "UV_EXTRA_INDEX_URL"):
        indexes += [_parse_index(text) for text in os.environ.get(variable, "").split()]
    default = os.environ.get("UV_DEFAULT_INDEX") or os.environ.get("UV_INDEX_URL")
    if default:
        indexes.append(_parse_index(default)._replace(default=True))
    return indexes


def _parse_index(text: str) -> UvIndex:
    """Read an index of a variable, which is written URL or NAME=URL."""
    named = re.fullmatch(r"([\w.-]+)=(.+)", text)
    if named is None:
        return UvIndex(text)
    return UvIndex(_with_credentials(named[2], named[1]), named[1])


def _indexes_of(table: Table) -> list[UvIndex]:
    indexes = []
    for entry in table.tables("index"):
        name, url = entry.get("name", str), entry.get("url", str)
        if not url:
            raise InputError(table.file, "one of uv's indexes has no url")
        index = UvIndex(
            url=_with_credentials(_located(url, table), name),
            name=name,
            default=bool(entry.get("default", bool)),
            explicit=bool(entry.get("explicit", bool)),
            flat=entry.get("format", str) == "flat",
            file=table.file,
        )
        indexes.append(index)
    for url in table.items("extra-index-url", str):
        indexes.append(UvIndex(_located(url, table), file=table.file))
    for url in table.items("index-url", str):
        indexes.append(UvIndex(_located(url, table), default=True, file=table.file))
    return indexes


def _located(location: str, table: Table) -> str:
    """Return a URL as it is. Turn a path, which starts from the folder of the table's file, into a URL."""
    if is_url(location):
        return location
    return (table.file.parent / os.path.expanduser(location)).as_uri()


def _with_credentials(url: str, name: str | None) -> str:
    """Add the login that UV_INDEX_NAME_USERNAME and UV_INDEX_NAME_PASSWORD give a named index."""
    if name is None or not is_remote(url):
        return url
    prefix = "UV_INDEX_" + re.sub(r"\W", "_", name).upper()
    login = quote(os.environ.get(f"{prefix}_USERNAME", ""), safe="")
    password = quote(os.environ.get(f"{prefix}_PASSWORD", ""), safe="")
    if password:
        login += f":{password}"
    if not login:
        return url
    return without_user(url).replace("://", f"://{login}@", 1)
