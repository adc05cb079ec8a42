"""This package models the standard library. The models act on the machine in memory, never on the host.

Each file fills an `Exports` table for each module that it models, and `registry` says which file that is. A model is
a plain function that gets the runtime and then the program's arguments:

    @exports.function("islink")
    def _is_link(rt: Runtime, path: Value) -> Value:
        return False

The parameters keep Python's own names where a program may pass them by keyword. By default a model sees only known
values; `takes=` lets it see unknowns and choices too. A name that has no model is an `Unknown`, and so is the result
of a call that does not fit the model's signature. `fail(rt, ValueError)` raises in the program, not in wheelcheck.
"""
