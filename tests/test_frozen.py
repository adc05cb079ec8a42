"""The public values behave as the standard library's frozen dataclasses do."""

import dataclasses
import pickle
from itertools import product
from typing import get_type_hints

import pytest

from wheelcheck import Environment, Policy, RepairOptions, model

CLASSES = [*filter(dataclasses.is_dataclass, vars(model).values()), Environment, Policy, RepairOptions]


@pytest.mark.parametrize("cls", CLASSES)
def test_values_compare_hash_and_print_as_plain_dataclasses_do(cls):
    names = [field.name for field in dataclasses.fields(cls)]
    plain = dataclasses.make_dataclass(cls.__name__, names, frozen=True)
    # Options check the keys of `per_system`.
    first = {name: {} if name == "per_system" else (name,) for name in names}
    rows = [first, dict(first), *(first | {name: {"linux": 1} if name == "per_system" else 1} for name in names)]
    for one, other in product(rows, repeat=2):
        assert (cls(**one) == cls(**other)) == (plain(**one) == plain(**other))
    value = cls(**first)
    assert repr(value) == repr(plain(**first))
    assert value != plain(**first)
    assert "per_system" in names or hash(value) == hash(plain(**first))
    assert pickle.loads(pickle.dumps(value)) == value
    assert list(get_type_hints(cls)) == names
    with pytest.raises(dataclasses.FrozenInstanceError):
        setattr(value, names[0], None)
