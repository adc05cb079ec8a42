"""What callers choose. Each field is named after its command-line flag."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

StrPath = str | os.PathLike[str]


@dataclass(frozen=True, kw_only=True)
class Environment:
    """The user's machine, and where dependencies come from."""

    index_url: str | None = None
    extra_index_url: Sequence[str] = ()
    index_for: Mapping[str, str] = field(default_factory=dict)
    """Package name to the only index that may supply it."""
    find_links: Sequence[StrPath] = ()
    no_index: bool = False
    constraint: Sequence[StrPath] = ()
    no_deps: bool = False
    pre: bool = False
    with_: Sequence[StrPath] = ()
    env: StrPath | None = None
    lock: StrPath | None = None
    exclude_newer: str | None = None
    offline: bool = False
    cache_dir: StrPath | None = None
    no_cache: bool = False
    extra: Sequence[str] = ()
    resolution: Literal["highest", "lowest", "all"] = "highest"
    max_versions: int = 12
    python_version: str | None = None
    platform: Sequence[str] = ()
    """The platform tags to fetch for a target such as `name==1.0`."""
    layout: Literal["venv", "user-site", "target"] = "venv"
    assume: Sequence[str] = ()


@dataclass(frozen=True, kw_only=True)
class Policy:
    """Which findings fail."""

    strict: bool = False
    ignore: Sequence[str] = ()
    baseline: StrPath | None = None
    severity: Mapping[str, str] = field(default_factory=dict)
    """Finding code to "error", "warning" or "ignore"."""


@dataclass(frozen=True, kw_only=True)
class RepairOptions:
    """How wheels are repaired."""

    wheel_dir: StrPath = "wheelhouse"
    dry_run: bool = False
    add_path: Sequence[StrPath] = ()
    include: Sequence[str] = ()
    exclude: Sequence[str] = ()
    ignore_existing: bool = False
    analyze_existing: bool = False
    analyze_existing_exes: bool = False
    no_mangle: Sequence[str] = ()
    no_mangle_all: bool = False
    with_mangle: bool = False
    strip: bool = False
    lib_sdir: str = ".libs"
    namespace_pkg: Sequence[str] = ()
    include_symbols: bool = False
    include_imports: bool = False
    custom_patch: bool = False
    no_diagnostic: bool = False
    extract_dir: StrPath | None = None
    keep_signed: bool = False
    sign_command: str | None = None
    license: Mapping[str, StrPath] = field(default_factory=dict)
    """Library glob to the file that holds its licence."""
    plat: str | None = None
    only_plat: bool = False
    require_archs: Sequence[str] = ()


class Progress:
    """Told about long work. This one says nothing; subclass it to show progress."""

    def say(self, message: str) -> None:
        """Something that the user should know now, such as how much will be downloaded."""

    def advance(self, task: str, done: int, total: int) -> None:
        """`done` of `total` bytes of `task` are finished. Called from any thread."""
