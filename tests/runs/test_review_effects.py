"""What `review apply` says of a file's decisions, and what `review list` says of a run's."""

from datetime import UTC, datetime

from cellsight.runs.review_effects import effect_lines, listed_reviews
from cellsight.runs.reviews import Decision, Reviews, Seen, TypeDecision


def on(day, year=2020):
    return datetime(year, 1, day, tzinfo=UTC)


def typed(name, cells, at, reviewer="Ada"):
    return TypeDecision(
        subject="s", cell_type=name, cell_ids=tuple(cells), reviewer=reviewer, at=at
    )


def called(call, cell, at, **more):
    return Decision(subject="s", cell_id=cell, call=call, reviewer="Ada", at=at, **more)


STORED = Reviews(
    decisions=[called("Doublet", "a", on(2), seen=Seen(image_call="Singlet"))],
    cell_types=[typed("B", "abc", on(2)), typed("NK", "de", on(9), "Grace")],
)


def test_each_decided_cell_is_counted_once_by_what_becomes_of_it():
    new = Reviews(
        decisions=[called("Doublet", "a", on(2), seen=Seen(image_call="Singlet", n_counts=5))],
        cell_types=[
            typed("T", "adef", on(3)),
            typed("CD8 T", "f", on(4)),
            typed(None, "bz", on(5)),
        ],
    )
    assert effect_lines([(STORED, new)]) == [
        "Decisions applied: 2",
        "Earlier decisions withdrawn: 1",
        "Applied before, so unchanged: 1",
        "Withdrawals with nothing to withdraw: 1",
        "Not applied, since a later decision stands: 2",
        "  They are about d, e. For d, Grace decided NK at 2020-01-09 00:00 UTC. To overrule that, "
        "decide again.",
    ]
    assert STORED.with_those_of(new).decisions == STORED.decisions


def test_a_stored_decision_from_the_future_gives_way_to_a_new_one():
    stored = Reviews(decisions=[called("Doublet", cell, on(1, 2999)) for cell in "ab"])
    new = Reviews(decisions=[called("Singlet", "a", on(3))])
    assert effect_lines([(stored, new)]) == ["Decisions applied: 1"]
    calls = stored.with_those_of(new).calls_in_force()
    assert (calls["a"].call, calls["b"].call) == ("Singlet", "Doublet")


def test_a_listed_decision_says_for_how_many_cells_it_still_stands():
    reviews = STORED.with_those_of(Reviews(cell_types=[typed(None, "bc", on(5))]))
    assert [row[2:] for row in listed_reviews({"s1": reviews})] == [
        ("Ada", "call", "Doublet", "1", "1", "a"),
        ("Ada", "type", "B", "3", "1", "a, ..."),
        ("Ada", "type", "(withdrawn)", "2", "2", "b, ..."),
        ("Grace", "type", "NK", "2", "2", "d, ..."),
    ]
