"""This module words the fixes of `doctor`, whose user has installed a package and can neither rebuild nor repair it."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from wheelcheck.host.installed import Installation, InstalledDistribution
from wheelcheck.host.installer import Installer
from wheelcheck.machine.distribution import Distribution
from wheelcheck.machine.machine import Machine
from wheelcheck.model import Detail, Finding, Remedy
from wheelcheck.systems.library_abis import library_abis
from wheelcheck.systems.names import leaf
from wheelcheck.target.installable import installable_on
from wheelcheck.target.platforms import LINUX, MACOS


class UserAdvice:
    """The fixes for the findings of one installed distribution."""

    def __init__(self, installation: Installation, machine: Machine) -> None:
        self._installation = installation
        self._installed = installation.distributions
        self._installer = Installer(installation)
        self._machine = machine

    def reworded(self, findings: Iterable[Finding]) -> list[Finding]:
        """Give each finding a fix that the user can follow. Those about loose files keep their author's fix."""
        results = []
        for finding in findings:
            # The owner of a fault inside a dependency is the last of those that it involves.
            name = finding.involves[-1] if finding.owner else self._machine.subject.name
            culprit = self._installed.get(name)
            finding = self._with_real_paths(finding)
            if culprit:
                hint = self._fix(finding, culprit)
                finding = replace(finding, hint=hint, remedy=Remedy(hint))
            results.append(finding)
        return results

    def _with_real_paths(self, finding: Finding) -> Finding:
        """Put the environment's own folders in place of those of the modelled one, such as /venv."""
        installation = self._installation
        files = self._machine.files
        if not installation.is_environment or len(installation.sites) > 1:
            return finding
        real = {files.site: str(installation.sites[0])}
        real.setdefault(files.folders["data"], str(installation.root))
        # This matches a modelled folder only at the start of a path, and only as a whole name.
        modelled = re.compile(r"(?<![\w./\\])(" + "|".join(map(re.escape, real)) + r")(?![\w.-])")

        def relocated(text: str) -> str:
            return modelled.sub(lambda match: real[match[0]], text)

        details: list[tuple[str, str]] = []
        for row in finding.details:
            label, text = row
            if isinstance(row, Detail):
                # The class of the row decides how reports show it.
                details.append(row._replace(text=relocated(text)))
            else:
                details.append((label, relocated(text)))
        headline = finding.headline and relocated(finding.headline)
        return replace(finding, message=relocated(finding.message), headline=headline, details=tuple(details))

    def _fix(self, finding: Finding, culprit: InstalledDistribution) -> str:
        """Return what the user can do about a finding. `culprit` is the distribution that the fault lies in."""
        installer = self._installer
        library = leaf(finding.library or "")
        provider = None
        if finding.provider and finding.involves:
            provider = self._installed.get(finding.involves[0])
        match finding.code:
            case "corrupt-file":
                return installer.reinstall(provider or culprit)
            case "file-conflict" if provider and provider is not culprit:
                removal = installer.uninstall(provider.name, culprit.name)
                return f"keep only one: run `{removal}`, and then install the one that you need"
            case "abi-mismatch":
                older = f"{library}<{library_abis()[library].breaks_at}"
                return f"{self._upgrade(culprit)}; if there is no newer release, run `{installer.install(older)}`"
            case "needs-redistributable":
                return "install the latest Visual C++ Redistributable"
            case "name-collision" | "missing-symbol" if self._is_displaced(library, culprit, provider):
                return f"import {_package_of(culprit)} before the other package, and tell the authors of {culprit}"
            case "unreachable-library":
                step = self._way_to_reach(finding)
                if step:
                    return f"{step}; and tell the authors of {culprit}"
            case "missing-library" | "missing-module" | "missing-symbol" if self._unmet_requirements(culprit):
                command = installer.install(*self._unmet_requirements(culprit))
                return f"install what {culprit} requires: run `{command}`"
            case "missing-library":
                return f"install what supplies {library}, and tell the authors of {culprit}"
            case "missing-module" if "." not in library:
                return f"install the package that holds {library}, and tell the authors of {culprit}"
            case "missing-symbol" if provider and provider is not culprit:
                command = installer.install("--upgrade", culprit.name, provider.name)
                return f"{culprit} was built for another release of {provider.name}: run `{command}`"
            case "wrong-python" | "wrong-architecture" if self._is_for_another_machine(provider or culprit):
                return f"it was installed for another Python or machine: {installer.reinstall(provider or culprit)}"
            case "platform-too-new" | "needs-cpu-feature" | "page-size":
                command = installer.install(f"{culprit.name}<{culprit.version.partition('+')[0]}")
                return f"if it fails on this machine, try an older release: run `{command}`"
            case "needs-driver":
                return f"install the driver that supplies {library}"
            case "optional-windows-feature":
                return f"if this machine lacks {library}, add the Windows feature that holds it"
            case "duplicate-runtime":
                return "if the two crash together, import the packages in separate processes"
            case "undeclared-dependency":
                return f"keep {finding.provider} installed, and tell the authors of {culprit}"
            case "unproven":
                return f'to see whether it works, import it: `{installer.python} -c "import {_package_of(culprit)}"`'
        return f"only the authors of {culprit} can fix this: {self._upgrade(culprit)}, or send them this report"

    def _is_displaced(self, library: str, culprit: Distribution, provider: Distribution | None) -> bool:
        """Tell whether another distribution's library is loaded in place of one that the culprit ships."""
        ships_its_own = any(file.owner is culprit for file in self._machine.files.named(library))
        return ships_its_own and provider is not None and provider is not culprit

    def _way_to_reach(self, finding: Finding) -> str | None:
        """Say how to show the loader a library that a binary links to, without changing any installed file."""
        copies = self._machine.installed_as(leaf(finding.library or ""))
        path = copies[0].content if copies else None
        if not finding.chain or not isinstance(path, Path):
            return None
        platform = self._machine.target.platform
        if platform is LINUX:
            return f"add {path.parent} to LD_LIBRARY_PATH"
        if platform is MACOS:
            return f"add {path.parent} to DYLD_LIBRARY_PATH"
        if finding.chain[0].lower().endswith(".exe"):
            return f"add {path.parent} to PATH"
        return f"before the import, run `import ctypes; ctypes.CDLL({str(path)!r})`"

    def _upgrade(self, distribution: InstalledDistribution) -> str:
        return f"run `{self._installer.install('--upgrade', distribution.name)}`"

    def _is_for_another_machine(self, distribution: InstalledDistribution) -> bool:
        return bool(distribution.tags) and not installable_on(self._machine.target).rank(distribution.tags)

    def _unmet_requirements(self, distribution: InstalledDistribution) -> list[str]:
        """List the requirements that are not installed, or not in an allowed version."""
        if distribution.metadata.invalid_requirement:
            return []
        unmet = []
        for requirement in distribution.metadata.requirements:
            if not self._applies(requirement):
                continue
            present = self._installed.get(canonicalize_name(requirement.name))
            if present is None or not requirement.specifier.contains(present.version, prereleases=True):
                unmet.append(f"{requirement.name}{requirement.specifier}")
        return unmet

    def _applies(self, requirement: Requirement) -> bool:
        # The name of a direct reference means nothing on an index.
        if requirement.url:
            return False
        if requirement.marker is None:
            return True
        try:
            return requirement.marker.evaluate({**self._machine.target.markers(), "extra": ""})
        except (ValueError, KeyError):
            return False


def _package_of(distribution: InstalledDistribution) -> str:
    """Guess the name to import: the one that is most like the distribution's own."""
    modules = sorted(distribution.top_level_modules, key=lambda name: (name.startswith("_"), name))
    for module in modules:
        if canonicalize_name(module) == distribution.name:
            return module
    return modules[0] if modules else distribution.name
