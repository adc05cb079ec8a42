"""What a library's name tells."""

import re

_HASHES = re.compile(r"(-[0-9a-f]{8,64})+(?=\.|$)")
_PYTHON_TAG = re.compile(r"\.(cp\d+t?-|cpython-|pypy|graalpy|abi3)[^.]*")
_OPENMP = re.compile(r"(lib)?(iomp5(md)?|omp(140)?|gomp(_64)?(-1)?|vcomp\d+)\.")


def leaf(name: str) -> str:
    return name.replace("\\", "/").rpartition("/")[2]


def unhashed(name: str) -> str:
    """A library's name without what a repair tool added to it, in lower case."""
    return _HASHES.sub("", leaf(name).lower())


def untagged(name: str) -> str:
    """The same, and without the Python that an extension module is named for."""
    return _PYTHON_TAG.sub("", unhashed(name))


def is_openmp(name: str) -> bool:
    return bool(_OPENMP.match(unhashed(name)))
