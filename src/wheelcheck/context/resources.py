"""This module holds what the targets of one call share: open wheels, caches, threads and the resolver."""

from __future__ import annotations

import re
from collections.abc import Sequence
from copy import copy
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Self

from wheelcheck.cache import Cache, size_limit
from wheelcheck.errors import UsageError, WheelcheckError
from wheelcheck.loader.start import system_of
from wheelcheck.machine.distribution import Distribution, Shelf, WheelDistribution
from wheelcheck.machine.facts import FactStore
from wheelcheck.machine.machine import Machine, Setup
from wheelcheck.options import Environment
from wheelcheck.options.environment import RESOLUTIONS
from wheelcheck.progress import Progress
from wheelcheck.pysource.sources import Sources
from wheelcheck.replay.replayer import Replayer
from wheelcheck.rules import Examination, judge
from wheelcheck.rules.significance import weigh
from wheelcheck.target.platforms import LAYOUTS
from wheelcheck.target.target import Target, parse_platform_tag

if TYPE_CHECKING:
    from packaging.version import Version

    from wheelcheck.resolve.catalog import Catalog
    from wheelcheck.resolve.remarks import Remark
    from wheelcheck.resolve.resolver import Resolver


class Resources:
    """The shared state of one call. Use it in a `with` block, which closes its files and threads.

    The options may differ by system. Each such system gets a view, which is a copy with its own options, catalog and
    resolver, and which shares everything else.
    """

    def __init__(
        self, environment: Environment | None, progress: Progress | None, *, whole_downloads: bool = False
    ) -> None:
        """With `whole_downloads`, no dependency is read in ranges, so each is checked against its listed hash."""
        self._whole_downloads = whole_downloads
        options = environment or Environment()
        self._set_options(options)
        self.progress = progress or Progress()
        self.cache = Cache(Path(options.cache_dir) if options.cache_dir else None, enabled=not options.no_cache)
        self.shelf = Shelf()
        self.facts = FactStore(self.cache, self.progress)
        self.replayer = Replayer(Sources(self.cache))
        self._remarks: dict[object, tuple[Remark, ...]] = {}
        # The views are copied while this is still empty, so that they have no views of their own.
        self._views: dict[str, Resources] = {}
        self._views = {system: self._view(chosen) for system, chosen in options.per_system.items()}

    def _set_options(self, options: Environment) -> None:
        self.options = options
        self.python, self._patch = _python_version(options.python_version)
        if options.layout not in LAYOUTS or options.resolution not in RESOLUTIONS:
            raise UsageError(f"unknown layout or resolution: {options.layout}, {options.resolution}")
        for name in options.import_:
            # A module's name may start with a digit, as those of mypyc do.
            if not all(part and f"_{part}".isidentifier() for part in name.split(".")):
                raise UsageError(f"--import {name} is not a module's name")
        for tag in options.platform:
            if parse_platform_tag(tag) is None:
                raise UsageError(f"--platform {tag} is not a Windows, Linux or macOS platform tag")

    def _view(self, options: Environment) -> Resources:
        view = copy(self)
        view._set_options(options)
        return view

    def _all_views(self) -> list[Resources]:
        return [self, *self._views.values()]

    def on(self, *systems: str) -> Resources:
        """Return the resources with the options for a wheel of these systems."""
        if len(set(systems)) != 1:
            return self
        return self._views.get(systems[0], self)

    def __enter__(self) -> Self:
        """Raise for a mistake in the settings now, since it concerns the whole call and not one wheel."""
        size_limit()
        try:
            for view in self._all_views():
                view._check_sources()
        except WheelcheckError:
            self.__exit__()
            raise
        return self

    def _check_sources(self) -> None:
        """Make the resolver or the catalog if the options configure it, since making it validates them."""
        options = self.options
        indexes = options.index_url or options.extra_index_url or options.index_for
        if options.constraint or options.with_ or options.lock or options.env:
            self.resolver.installed  # noqa: B018
        elif indexes or options.find_links or options.exclude_newer:
            self.catalog  # noqa: B018

    def __exit__(self, *error: object) -> None:
        self.facts.close()
        self.shelf.close()
        for catalog in self._catalogs():
            catalog.close()
        self.cache.close()

    def _catalogs(self) -> list[Catalog]:
        """Return the catalogs that have been made, without making any."""
        return [view.catalog for view in self._all_views() if "catalog" in vars(view)]

    def notes(self) -> tuple[str, ...]:
        """Return the notes on the run so far: settings that are not honoured, and sources that were left out."""
        notes: list[str] = []
        for catalog in self._catalogs():
            notes += map(str, catalog.remarks)
        return tuple(dict.fromkeys(notes))

    def notes_on(self, setup: Setup) -> tuple[str, ...]:
        """Return the resolver's notes on the choice of this setup's dependencies."""
        remarks = self._remarks.get((setup.subject, setup.target, *setup.dependencies), ())
        return tuple(map(str, remarks))

    @cached_property
    def catalog(self) -> Catalog:
        from wheelcheck.resolve.catalog import Catalog

        return Catalog(self.options, self.cache, self.progress, self.shelf, whole_downloads=self._whole_downloads)

    @cached_property
    def resolver(self) -> Resolver:
        from wheelcheck.resolve.resolver import Resolver

        return Resolver(self.options, self.catalog)

    def setup(
        self,
        subject: Distribution,
        target: Target,
        siblings: Sequence[WheelDistribution],
        extras: Sequence[str] = (),
        pin: tuple[str, Version] | None = None,
    ) -> Setup:
        """Resolve what gets installed with `subject`. `siblings` are the call's wheels, which win over any index."""
        view = self.on(target.platform.name)
        if view is not self:
            return view.setup(subject, target, siblings, extras, pin)
        options = self.options
        if self._patch is not None and target.python == self.python:
            target = target._replace(patch=self._patch)
        elif options.lock:
            target = self.resolver.on_locked_python(target)
        setup = Setup(target, subject, assumed=tuple(options.assume), imports=imports_for(options, subject, siblings))
        if not (subject.metadata.requires_dist or options.with_):
            return setup
        subject.metadata.validate()
        found = self.resolver.resolve(subject, target, siblings, (*options.extra, *extras), pin)
        self._remarks.setdefault((subject, target, *found.distributions), found.remarks)
        return setup._replace(dependencies=found.distributions, declared=found.declared, unresolved=found.unresolved)

    def examine(self, setup: Setup, *, only: Sequence[str] = (), first: Sequence[str] = ()) -> Examination:
        """Build the machine, replay its imports, and judge the trace.

        `only` limits the replay to these modules, and `first` names modules that are imported before the subject's.
        """
        machine = Machine(setup, self.facts)
        self.facts.prefetch(machine.own_binaries, fresh=True)
        system = system_of(machine)
        trace = self.replayer.replay(machine, partial(weigh, system), only=only, first=first)
        return Examination(machine, trace, judge(system, trace))


def imports_for(options: Environment, subject: Distribution, siblings: Sequence[Distribution]) -> tuple[str, ...]:
    """Return the modules of `--import`, without those that belong only to the call's other projects."""
    if not options.import_:
        return ()
    other_projects = {other.name: other for other in siblings if other.name != subject.name}
    modules = []
    for module in options.import_:
        if _holds(subject, module) or not any(_holds(other, module) for other in other_projects.values()):
            modules.append(module)
    return tuple(modules)


def _holds(distribution: Distribution, module: str) -> bool:
    """Tell whether the distribution has the top-level package of this module."""
    top = module.partition(".")[0]
    return any(file.relative.startswith((f"{top}/", f"{top}.")) for file in distribution.files)


def _python_version(text: str | None) -> tuple[tuple[int, int] | None, int | None]:
    """Split --python-version into a version such as (3, 12) and a patch release. Each is None if it is not given."""
    if text is None:
        return None, None
    match = re.fullmatch(r"3\.?(\d{1,2})(?:\.(\d{1,2}))?t?", text)
    if not match:
        raise UsageError(f"--python-version {text} is not a version such as 3.12 or 3.12.4")
    python = 3, int(match[1])
    if match[2] is None:
        return python, None
    return python, int(match[2])
