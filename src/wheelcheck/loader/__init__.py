"""This package models the dynamic loaders: their search order, their loaded modules and their symbol binding.

Start reading at `process`, which Python code drives, and at `walk`, which carries out one load. Each system
subclasses both: `windows`; `linux`, `musl` and `android` by way of `elf`; `macos` and `ios`; and `pyodide`.
What happened is recorded as a `trace` with `faults`. What could not be known is in `doubts` and `gaps`.
"""
