"""The installed files by path. Paths follow the target's rules of case and separators, never the host's."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cached_property

from wheelcheck.machine.distribution import Distribution, File
from wheelcheck.target.target import Target


class Files:
    def __init__(self, target: Target, distributions: Iterable[Distribution]) -> None:
        """Later distributions overwrite earlier ones."""
        platform = target.platform
        self.paths = paths = platform.paths
        self._ignores_case = platform.ignores_case
        self.base_prefix = target.expand(platform.base_prefix)
        self.user_base = target.expand(platform.user_base)
        self.working_folder: str = paths.join(paths.dirname(platform.prefix), "work")
        # The other layouts belong to the base interpreter.
        self.prefix = platform.prefix if target.layout == "venv" else self.base_prefix
        roots = {"venv": self.prefix, "user-site": self.user_base, "target": paths.join(self.working_folder, "target")}
        root = roots[target.layout]
        site, scripts, headers = (
            paths.normpath(paths.join(root, target.expand(part))) for part in platform.folders[target.layout]
        )
        self.folders: dict[str, str] = {"site": site, "scripts": scripts, "headers": headers, "data": root}
        self.site = self.folders["site"]
        self.conflicts: list[tuple[File, File]] = []
        self._spellings: dict[str, str] = {}
        self._keys: dict[str, str] = {}
        self._by_path: dict[str, File] = {}
        starts = {scheme: self.key(folder) + "/" for scheme, folder in self.folders.items()}
        by_path, fold = self._by_path, str.lower if self._ignores_case else str
        for distribution in distributions:
            for file in distribution.files:
                key = starts[file.scheme] + fold(file.relative)
                if key in by_path:
                    self.conflicts.append((by_path[key], file))
                by_path[key] = file

    def fold(self, name: str) -> str:
        return name.lower() if self._ignores_case else name

    def absolute(self, path: str) -> str:
        return str(self.paths.normpath(self.paths.join(self.working_folder, path)))

    def key(self, path: str) -> str:
        """One spelling for each place."""
        if path not in self._keys:
            self._keys[path] = self.fold(self.absolute(path).replace(self.paths.sep, "/")).rstrip("/")
        return self._keys[path]

    def path_of(self, file: File) -> str:
        return (
            self.folders[file.scheme].removesuffix("/")
            + str(self.paths.sep)
            + file.relative.replace("/", self.paths.sep)
        )

    def folder_of(self, file: File) -> str:
        return self.path_of(file).rpartition(self.paths.sep)[0]

    def get(self, path: str) -> File | None:
        return self._by_path.get(self.key(path))

    def find(self, folder: str, name: str) -> File | None:
        """The file of this plain name, or of this path of plain names, in a folder."""
        return self._by_path.get(f"{self.key(folder)}/{self.fold(name)}")

    def in_site(self, path: str) -> str | None:
        """The path below site-packages, if it lies there."""
        start = self.key(self.site) + "/"
        inside = self.key(path).startswith(start)
        return self.absolute(path)[len(start) :].replace(self.paths.sep, "/") if inside else None

    @cached_property
    def _folders(self) -> dict[str, dict[str, File | None]]:
        """For each folder, its files, and None for its subfolders."""
        folders: dict[str, dict[str, File | None]] = {}
        for key, file in self._by_path.items():
            parent, _, name = key.rpartition("/")
            if parent not in folders:
                self._add_folder(folders, self.folder_of(file))
            folders[parent][name] = file
        for folder in (self.site, self.folders["scripts"], self.base_prefix, self.working_folder):
            self._add_folder(folders, folder)
        return folders

    def _add_folder(self, folders: dict[str, dict[str, File | None]], path: str) -> None:
        child = None
        while True:
            key = self.fold(path.replace(self.paths.sep, "/"))
            known = key in folders
            entries = folders.setdefault(key, {})
            if child:
                entries[self.fold(child)] = None
                self._spellings[f"{key}/{self.fold(child)}"] = child
            if known or self.paths.sep not in path:
                return
            path, _, child = path.rpartition(self.paths.sep)

    def is_folder(self, path: str) -> bool:
        return self.key(path) in self._folders

    def is_dead_end(self, path: str) -> bool:
        """Whether a path goes into a folder that is not there, and out again, as `lib/absent/../libf.so` does.

        A POSIX kernel follows a path step by step, and installers make no empty folders.
        """
        steps = path.split("/")
        for index, step in enumerate(steps):
            if step != ".." or index == 0 or steps[index - 1] == "..":
                continue
            folder = self.absolute("/".join(steps[:index]) or "/")
            if folder.startswith(self.folders["data"]) and not self.is_folder(folder):
                return True
        return False

    def has_subfolder(self, folder: str, name: str) -> bool:
        return f"{self.key(folder)}/{self.fold(name)}" in self._folders

    def list_folder(self, path: str) -> list[str]:
        """Names in the order that NTFS gives them."""
        return sorted(
            (file.basename if file else self._spelled(path, name) for name, file in self.entries(path).items()),
            key=str.upper,
        )

    def _spelled(self, folder: str, name: str) -> str:
        return self._spellings.get(f"{self.key(folder)}/{name}", name)

    def entries(self, folder: str) -> Mapping[str, File | None]:
        """By folded name; None for a subfolder."""
        return self._folders.get(self.key(folder), {})

    def named(self, name: str) -> list[File]:
        """Every installed file of this name, in any folder."""
        return self._by_name.get(self.fold(name), [])

    @cached_property
    def _by_name(self) -> dict[str, list[File]]:
        names: dict[str, list[File]] = {}
        for key, file in self._by_path.items():
            if not key.endswith((".py", ".h", ".pyi")):
                names.setdefault(key.rpartition("/")[2], []).append(file)
        return names
