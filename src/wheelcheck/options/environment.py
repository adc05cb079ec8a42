"""This module defines the options that every command takes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from wheelcheck.options.table import Options, StrPath, many, number, pairs, switch, text
from wheelcheck.target.platforms import LAYOUTS

RESOLUTIONS = ("highest", "lowest", "all")


@dataclass(frozen=True, kw_only=True)
class Environment(Options):
    """These options describe the user's machine, and where dependencies come from."""

    project: StrPath | None = text(
        None, "DIR", "Look for pyproject.toml and uv.toml from here, not the working folder.", path=True, whole_run=True
    )
    index_url: str | None = text(None, "URL", "The package index. pip's configuration is the default.", short="-i")
    extra_index_url: Sequence[str] = many("URL", "A further index.")
    index_for: Mapping[str, str] = pairs("NAME=URL", "Take this one package from this index alone.")
    find_links: Sequence[StrPath] = many("DIR|URL", "A folder or page of wheels.", short="-f", path=True)
    no_index: bool = switch("Use no index.", overrides=("index_url", "extra_index_url", "index_for"))
    constraint: Sequence[StrPath] = many("FILE|URL", "Limit the versions of dependencies.", short="-c", path=True)
    no_deps: bool = switch("Install no dependencies.")
    pre: bool = switch("Allow pre-releases.")
    with_: Sequence[StrPath] = many("WHEEL|REQUIREMENT", "Install this too. A version overrides the declared one.")
    env: StrPath | None = text(None, "PATH", "Take dependencies from this installed environment first.", path=True)
    lock: StrPath | None = text(None, "FILE", "Take dependencies from this pylock.toml.", path=True)
    exclude_newer: str | None = text(None, "DATE", "Use no file that was uploaded after this date.")
    offline: bool = switch("Use only local files and the cache.")
    cache_dir: StrPath | None = text(
        None, "DIR", "Where downloads and facts about binaries are kept.", path=True, whole_run=True
    )
    no_cache: bool = switch("Keep nothing between runs.", whole_run=True, overrides=("cache_dir",))
    extra: Sequence[str] = many("NAME", "Install as pkg[NAME].")
    resolution: Literal["highest", "lowest", "all"] = text(
        "highest", None, "Which allowed versions to try. Default: highest.", choices=RESOLUTIONS
    )
    max_versions: int = number(12, "Per dependency, for --resolution all. Default: 12.", minimum=2)
    python_version: str | None = text(
        None, "X.Y[.Z]", "For wheels that fit several Pythons. Default: the nearest to this one."
    )
    platform: Sequence[str] = many(
        "TAG", "Where to judge a pure wheel, and which wheels to fetch for name==1.0.", whole_run=True
    )
    layout: Literal["venv", "user-site", "target"] = text(
        "venv", None, "How it is installed. Default: venv.", choices=LAYOUTS
    )
    assume: Sequence[str] = many("vcredist|gpu-driver|GLOB", "What you require of users' machines.")
    import_: Sequence[str] = many("MODULE", "Also replay this import, which must succeed.")
