"""What the targets of one call share: open wheels, caches, threads and the resolver."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

from wheelcheck.cache import Cache
from wheelcheck.errors import UsageError, WheelcheckError
from wheelcheck.loader.start import system_of
from wheelcheck.machine.distribution import Distribution, Shelf, WheelDistribution
from wheelcheck.machine.facts import FactStore
from wheelcheck.machine.machine import Machine, Setup
from wheelcheck.options import Environment
from wheelcheck.options.environment import RESOLUTIONS
from wheelcheck.platforms import LAYOUTS
from wheelcheck.progress import Progress
from wheelcheck.rules import Examination, judge
from wheelcheck.startup.replay import Replayer
from wheelcheck.startup.sources import Sources
from wheelcheck.target import Target

if TYPE_CHECKING:
    from packaging.version import Version

    from wheelcheck.resolve.catalog import Catalog
    from wheelcheck.resolve.resolver import Resolver


class Resources:
    def __init__(self, environment: Environment | None, progress: Progress | None) -> None:
        self.options = options = environment or Environment()
        self.progress = progress or Progress()
        self.python = _python_version(options.python_version)
        if options.layout not in LAYOUTS or options.resolution not in RESOLUTIONS:
            raise UsageError(f"unknown layout or resolution: {options.layout}, {options.resolution}")
        for name in options.import_:
            if not all(f"_{part}".isidentifier() and part for part in name.split(".")):
                raise UsageError(f"--import {name} is not a module's name")
        self.cache = Cache(Path(options.cache_dir) if options.cache_dir else None, enabled=not options.no_cache)
        self.shelf = Shelf()
        self.facts = FactStore(self.cache, self.progress)
        self.replayer = Replayer(Sources(self.cache))

    def __enter__(self) -> Self:
        options = self.options
        try:
            if options.constraint or options.with_ or options.lock or options.env or options.exclude_newer:
                # Faults in these are faults of the whole call, not of one target.
                self.resolver.installed  # noqa: B018
        except WheelcheckError:
            self.__exit__()
            raise
        return self

    def __exit__(self, *error: object) -> None:
        self.facts.close()
        self.shelf.close()
        if "catalog" in vars(self):
            self.catalog.close()
        self.cache.close()

    @cached_property
    def catalog(self) -> Catalog:
        from wheelcheck.resolve.catalog import Catalog

        return Catalog(self.options, self.cache, self.progress, self.shelf)

    @cached_property
    def resolver(self) -> Resolver:
        from wheelcheck.resolve.resolver import Resolver

        return Resolver(self.options, self.catalog, self.shelf)

    def setup(
        self,
        subject: Distribution,
        target: Target,
        siblings: Sequence[WheelDistribution],
        extras: Sequence[str] = (),
        pin: tuple[str, Version] | None = None,
    ) -> Setup:
        """What gets installed with `subject`. `siblings` are the call's wheels, which come before any index."""
        options = self.options
        setup = Setup(target, subject, assumed=tuple(options.assume), imports=imports_for(options, subject, siblings))
        if not (subject.metadata.requires_dist or options.with_):
            return setup
        subject.metadata.validate()
        found = self.resolver.resolve(subject, target, siblings, (*options.extra, *extras), pin)
        return setup._replace(dependencies=found.distributions, declared=found.declared, unresolved=found.unresolved)

    def examine(self, setup: Setup, *, only: Sequence[str] = (), first: Sequence[str] = ()) -> Examination:
        machine = Machine(setup, self.facts)
        self.facts.prefetch(machine.own_binaries, fresh=True)
        self.replayer.prepare(machine)
        trace = self.replayer.replay(machine, only=only, first=first)
        return Examination(machine, trace, judge(system_of(machine), trace))


def imports_for(options: Environment, subject: Distribution, siblings: Sequence[Distribution]) -> tuple[str, ...]:
    """Of `--import`, all but the modules of the call's other projects."""

    def holds(distribution: Distribution, module: str) -> bool:
        top = module.partition(".")[0]
        return any(file.relative.startswith((f"{top}/", f"{top}.")) for file in distribution.files)

    others = {other.name: other for other in siblings if other.name != subject.name}.values()
    return tuple(m for m in options.import_ if holds(subject, m) or not any(holds(other, m) for other in others))


def _python_version(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    if not (match := re.fullmatch(r"3\.?(\d{1,2})(\.\d+)?t?", text)):
        raise UsageError(f"--python-version {text} is not a version such as 3.12")
    return 3, int(match[1])
