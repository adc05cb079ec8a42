"""How findings become cards, and how a graph is arranged for drawing."""

from wheelcheck.model import Finding, Group, ListDetail, SearchDetail, SymptomDetail
from wheelcheck.report.cards import card_for, rows_of
from wheelcheck.report.graph_layout import Slot, lay_out
from wheelcheck.rules.repeats import merge_repeats


def finding(**fields):
    return Finding(**{"code": "missing-library", "severity": "error", "message": "long: f", "hint": "ship it"} | fields)


def test_the_class_of_a_detail_decides_its_place_and_not_its_label():
    details = SymptomDetail("a", "crash"), SearchDetail("b", "x\ny"), ListDetail("c", "1"), ListDetail("c", "2")
    typed = finding(details=details, chain=("m.pyd",), library="z.dll")
    top, bottom = [("a", "crash"), ("chain", "m.pyd -> z.dll")], [("c", "1"), ("", "2"), ("fix", "ship it")]
    assert rows_of(typed) == (*top, ("b", "x"), ("", "y"), *bottom)
    assert rows_of(typed, with_search=False) == (*top, *bottom)

    plain = (("users see", "crash"), ("searched", "x"), ("searched", "y"))
    rows = rows_of(finding(details=plain, chain=("m.pyd",), library="z.dll"), with_search=False)
    assert rows == (("chain", "m.pyd -> z.dll"), *plain, ("fix", "ship it"))


def test_the_headline_of_merged_findings_counts_them():
    alike = [finding(headline="long", binary=name, group=Group("others too")) for name in "abc"]
    assert card_for(alike[0]).headline == "long"
    (merged,) = merge_repeats(alike)
    card = card_for(merged)
    assert card.headline == "long: f; others too (3 in all)"
    assert card.rows[:2] == (("also", "b"), ("", "c"))


def test_the_layout_drops_implied_arrows_and_gives_long_ones_a_lane():
    columns, steps = lay_out({"a": {"b", "c"}, "b": {"c"}, "c": set(), "d": {"c", "e"}, "e": set()})
    lane = Slot("c", 1, is_lane=True)
    assert [{slot.node for slot in column if slot != lane} for column in columns] == [{"a", "d"}, {"b", "e"}, {"c"}]
    assert steps[Slot("a", 0, is_lane=False)] == {Slot("b", 1, is_lane=False)}
    assert steps[Slot("d", 0, is_lane=False)] == {lane, Slot("e", 1, is_lane=False)}
    assert steps[lane] == {Slot("c", 2, is_lane=False)}
