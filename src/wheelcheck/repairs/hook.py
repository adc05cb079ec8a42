"""The Python that a repair inserts."""

from __future__ import annotations

import posixpath
from collections.abc import Sequence

from wheelcheck.machine.files import Files
from wheelcheck.platforms import LAYOUTS
from wheelcheck.repairs.plan import Spot
from wheelcheck.target import Target

# The patch runs on every Python from 2.7, and does nothing where its files are absent, as in a frozen program.
# It climbs out only of a site-packages folder: above other entries of sys.path, anyone might have planted a library.
_START = """\
# wheelcheck: start of the library search patch
def _wheelcheck_patch():
    import os, sys
    sites = [entry for entry in sys.path if isinstance(entry, str) and os.path.isabs(entry)]
    if globals().get('__file__'):
        sites.insert(0, os.path.abspath(os.path.join(__file__, {up})))
    def find(*places):
        for site in sites:
            for place in places:
                path = os.path.normpath(os.path.join(site, place))
                if (site.lower().endswith('-packages') or not place.startswith('../')) and os.path.isfile(path):
                    return path
"""
_FOLDERS = """\
    for path in [{finds}]:
        if path and hasattr(os, 'add_dll_directory'):
            os.add_dll_directory(os.path.dirname(path))
        elif path:
            os.environ['PATH'] = os.path.dirname(path) + os.pathsep + os.environ.get('PATH', '')
"""
_ON_PATH = """\
    for path in [{finds}]:
        if path:
            os.environ['PATH'] = os.path.dirname(path) + os.pathsep + os.environ.get('PATH', '')
"""
_PRELOADS = """\
    for path in [{finds}]:
        try:
            if path:
                import ctypes
                ctypes.CDLL(path)
        except (ImportError, OSError):
            pass
"""
_ONLY_ON = """\
    if sys.platform != {platform!r}:
        return
"""
_END = """\
_wheelcheck_patch()
del _wheelcheck_patch
# wheelcheck: end of the library search patch
"""


def _find(target: Target, scheme: str, relative: str) -> str:
    """A call that tries the library's place in each layout. Names are only ever written as escaped literals."""
    places = []
    for files in (Files(target._replace(layout=layout), ()) for layout in LAYOUTS):
        folder, site = ("/" + files.folders[name].replace("\\", "/") for name in (scheme, "site"))
        places.append(posixpath.normpath(posixpath.join(posixpath.relpath(folder, site), relative)))
    return f"find({', '.join(map(ascii, dict.fromkeys(places)))})"


def patch_text(
    target: Target, relative: str, folders: Sequence[Spot], preloads: Sequence[Spot], on_path: Sequence[Spot] = ()
) -> str:
    """The patch for the file at this path below site-packages."""
    parts = [_START.format(up=ascii("/".join([".."] * (relative.count("/") + 1))))]
    parts += [_ONLY_ON.format(platform=target.platform.sys_platform)] * target.portable
    for template, spots in ((_FOLDERS, folders), (_ON_PATH, on_path), (_PRELOADS, preloads)):
        if spots:
            parts.append(template.format(finds=",\n                 ".join(_find(target, *spot) for spot in spots)))
    return "".join((*parts, _END))
