"""Symbol names are shown as people write them, with or without a demangler."""

import pytest

from wheelcheck.binary import symbols
from wheelcheck.binary.symbols import demangle, nearest, without_result


@pytest.mark.parametrize(
    ("symbol", "declaration"),
    [
        ("_ZN2at3addEi", "at::add(int)"),
        ("__ZN2at3addEi", "at::add(int)"),
        ("_ZN2at3addEi@V1", "at::add(int)@V1"),
        ("?add@at@@YAHH@Z", "int at::add(int)"),
        ("?not valid", "?not valid"),
        ("open", "open"),
    ],
)
def test_a_mangled_name_becomes_its_declaration(symbol, declaration):
    assert demangle(symbol) == declaration


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        ("_ZN2at3addEi", "at::add(...)"),
        ("_Z3addi", "add(...)"),
        ("_ZN2at5countE", "at::count"),
        ("?add@at@@YAHH@Z", "at::add(...)"),
        ("?count@at@@3HA", "at::count"),
        ("_ZN2at6TensorC1Ev", "_ZN2at6TensorC1Ev"),
    ],
)
def test_without_a_demangler_only_plain_names_are_spelled_out(monkeypatch, symbol, name):
    monkeypatch.setattr(symbols, "_demangler", lambda: None)
    assert demangle(symbol) == name


@pytest.mark.parametrize(
    ("declaration", "short"),
    [
        ("std::pair<int, int> *at::add(int)", "at::add(int)"),
        ("bool at::operator<(A, A)", "at::operator<(A, A)"),
        ("int at::count", "int at::count"),
    ],
)
def test_the_result_type_is_dropped_from_a_function(declaration, short):
    assert without_result(declaration) == short


def test_the_nearest_export_is_the_same_function_with_another_signature():
    assert nearest("_ZN2at3addEi", ["_ZN2at3subEi", "_ZN2at3addEib", "_ZN2at4addsEi"]) == "_ZN2at3addEib"
    assert nearest("ucnv_open_72", ["ucnv_close_74", "ucnv_open_74"]) == "ucnv_open_74"
    assert nearest("solve", ["resolve"]) is None
