"""This module looks up installed files by path. Case and separators follow the target's rules, never the host's."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cached_property

from wheelcheck.machine.distribution import Distribution, File
from wheelcheck.target.target import Target


class Files:
    """This class is the file system of a modelled machine. It holds only what the distributions install."""

    def __init__(self, target: Target, distributions: Iterable[Distribution]) -> None:
        """Install the distributions in their order, so that later ones overwrite earlier ones."""
        platform = target.platform
        self.paths = paths = platform.paths
        self._ignores_case = platform.ignores_case
        self.base_prefix = target.expand(platform.base_prefix)
        self.user_base = target.expand(platform.user_base)
        self.working_folder: str = paths.join(paths.dirname(platform.prefix), "work")

        # Place the folder of each scheme. Only a venv has a prefix other than the base interpreter's.
        self.prefix = platform.prefix if target.layout == "venv" else self.base_prefix
        roots = {"venv": self.prefix, "user-site": self.user_base, "target": paths.join(self.working_folder, "target")}
        root = roots[target.layout]
        self.folders: dict[str, str] = {}
        for scheme, folder in zip(("site", "scripts", "headers"), platform.folders[target.layout], strict=True):
            self.folders[scheme] = paths.normpath(paths.join(root, target.expand(folder)))
        self.folders["data"] = root
        self.site = self.folders["site"]

        self.conflicts: list[tuple[File, File]] = []
        """Each file that was overwritten, with the file that overwrote it."""
        self._spellings: dict[str, str] = {}
        """The name of each folder in its own case, by the folder's key."""
        self._keys: dict[str, str] = {}
        self._by_path: dict[str, File] = {}
        self._install(distributions)

    def _install(self, distributions: Iterable[Distribution]) -> None:
        # The loop runs for every file of every dependency, so it builds the keys itself.
        prefixes = {scheme: self.key(folder) + "/" for scheme, folder in self.folders.items()}
        by_path = self._by_path
        fold = str.lower if self._ignores_case else str
        for distribution in distributions:
            for file in distribution.files:
                key = prefixes[file.scheme] + fold(file.relative)
                if key in by_path:
                    self.conflicts.append((by_path[key], file))
                by_path[key] = file

    def fold(self, name: str) -> str:
        """Return a name in lower case if the target ignores case, and else as it is."""
        return name.lower() if self._ignores_case else name

    def absolute(self, path: str) -> str:
        return str(self.paths.normpath(self.paths.join(self.working_folder, path)))

    def key(self, path: str) -> str:
        """Return the one spelling that all paths to a place share: absolute, folded, and with forward slashes."""
        if path not in self._keys:
            self._keys[path] = self.fold(self.absolute(path).replace(self.paths.sep, "/")).rstrip("/")
        return self._keys[path]

    def path_of(self, file: File) -> str:
        separator: str = self.paths.sep
        return self.folders[file.scheme].removesuffix("/") + separator + file.relative.replace("/", separator)

    def folder_of(self, file: File) -> str:
        return self.path_of(file).rpartition(self.paths.sep)[0]

    def get(self, path: str) -> File | None:
        return self._by_path.get(self.key(path))

    def find(self, folder: str, name: str) -> File | None:
        """Return the file of this name in a folder. The name may be a relative path without "." or ".."."""
        return self._by_path.get(f"{self.key(folder)}/{self.fold(name)}")

    def in_site(self, path: str) -> str | None:
        """Return a path relative to site-packages, or None if it lies elsewhere."""
        prefix = self.key(self.site) + "/"
        if not self.key(path).startswith(prefix):
            return None
        return self.absolute(path)[len(prefix) :].replace(self.paths.sep, "/")

    @cached_property
    def _folders(self) -> dict[str, dict[str, File | None]]:
        """Return the entries of every folder, by the folder's key. A subfolder's entry is None."""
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
        """Add a folder, and each of its parents up to the first one that is known already."""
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
        """Tell whether a path goes into a folder that is not there, and out again, as `lib/absent/../libf.so` does.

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
        """Return the names in a folder, in the order that NTFS gives them."""
        names = []
        for name, file in self.entries(path).items():
            if file is None:
                names.append(self._spellings.get(f"{self.key(path)}/{name}", name))
            else:
                names.append(file.basename)
        return sorted(names, key=str.upper)

    def entries(self, folder: str) -> Mapping[str, File | None]:
        """Return a folder's files by their folded names. A subfolder's entry is None."""
        return self._folders.get(self.key(folder), {})

    def named(self, name: str) -> list[File]:
        """Return every installed file of this name, in any folder. Python files and C headers are not indexed."""
        return self._by_name.get(self.fold(name), [])

    @cached_property
    def _by_name(self) -> dict[str, list[File]]:
        names: dict[str, list[File]] = {}
        for key, file in self._by_path.items():
            if not key.endswith((".py", ".h", ".pyi")):
                names.setdefault(key.rpartition("/")[2], []).append(file)
        return names
