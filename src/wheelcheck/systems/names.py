"""This module takes the names of libraries apart."""

import re

_HASHES = re.compile(r"(-[0-9a-f]{8,64})+(?=\.|$)")
_PYTHON_TAG = re.compile(r"\.(cp\d+t?-|cpython-|pypy|graalpy|abi3)[^.]*")
_OPENMP = re.compile(r"(lib)?(iomp5(md)?|omp(140)?|gomp(_64)?(-1)?|vcomp\d+)\.")


def leaf(name: str) -> str:
    """Return the last part of a path, with either kind of separator."""
    return name.replace("\\", "/").rpartition("/")[2]


def unhashed(name: str) -> str:
    """Return a library's file name without the hash that a repair tool added to it, in lower case."""
    return _HASHES.sub("", leaf(name).lower())


def untagged(name: str) -> str:
    """Return the `unhashed` name, without the tag of the Python that an extension module is named for."""
    return _PYTHON_TAG.sub("", unhashed(name))


def is_openmp(name: str) -> bool:
    return bool(_OPENMP.match(unhashed(name)))


def stem(name: str) -> str:
    """Return a library's name without "lib", hash, version and suffix: "mkl_core" for libmkl_core-0a1b2c3d.so.2."""
    return unhashed(name).removeprefix("lib").partition(".")[0]


def name_pattern(opened: str) -> str:
    """Return the file name that a binary opens, with `*` for the fields of a format such as "libcodec-%s.so".

    A format that says too little, such as "lib%s.so", is left as it is, and so matches no file.
    """
    name = leaf(opened)
    if len(name.removeprefix("lib").partition("%")[0]) < 3:
        return name
    return re.sub(r"%[sdu]", "*", name)
