"""Copies of a design's rows, with groups of their own."""

import numpy as np
import pandas as pd
import pytest

import bayeszoo as bz
from bayeszoo.planning.copies import Copier

CLUSTERED = bz.Linear("y ~ arm + (1 | clinic)")
ROWS = pd.DataFrame(
    {"arm": [*"aabb"], "clinic": [*"nnss"], "patient": [1, 2, 3, 4], "item": [1, 2, 1, 2]},
    index=[7, 7, 3, 1],
)


def groups(model, table):
    design = model.design(table.assign(y=np.sin(np.arange(len(table)))))
    return {own.name: len(own.levels) for own in design.groups.values()}


def test_copies_repeat_the_rows_and_leave_them_as_they_were():
    before = ROWS.copy()
    table = Copier.of(bz.Linear("y ~ arm"), ROWS, None).copies(3)
    pd.testing.assert_frame_equal(table, pd.concat([ROWS] * 3, ignore_index=True))
    pd.testing.assert_frame_equal(ROWS, before)


@pytest.mark.parametrize(
    "labels",
    [
        [1, 1, 11, 11],
        [2**62, 2**62, 2**62 + 1, 2**62 + 1],
        [0.5, 0.5, 1.0, 1.0],
        [True, True, False, False],
        ["North", "north ", "south", "south"],
        ["07", "07", "7", "7"],
        ["a", "a", "a (1)", "a (1)"],
        pd.Categorical([*"nnss"], [*"xsn"], ordered=True),
        pd.array([1, 1, 2, 2], "Int64"),
        pd.to_datetime(["2024-01-01"] * 2 + ["2024-02-01"] * 2),
    ],
)
def test_each_copy_has_groups_of_its_own(labels):
    table = Copier.of(CLUSTERED, ROWS.assign(clinic=labels), "clinic").copies(12)
    assert groups(CLUSTERED, table) == {"clinic": 24}
    assert (table["clinic"][::2].array == table["clinic"][1::2].array).all()


def test_a_missing_group_stays_missing():
    table = Copier.of(CLUSTERED, ROWS.assign(clinic=["n", None, "s", "s"]), "clinic").copies(2)
    assert table["clinic"].isna().tolist() == [False, True, False, False] * 2


def test_nested_groups_are_renewed_too_and_crossed_ones_are_shared():
    model = bz.Linear("y ~ arm + (1 | clinic) + (1 | patient) + (1 | item) + (1 | clinic:item)")
    rows = pd.concat([ROWS, ROWS])
    copier = Copier.of(model, rows, "clinic")
    expected = {"clinic": 6, "patient": 12, "item": 2, "clinic:item": 12}
    assert groups(model, copier.copies(3)) == expected
    nested, shared = copier.notes
    assert "'patient' lies within 'clinic'" in nested
    assert "share their groups of 'item'" in shared
    assert groups(model, Copier.of(model, rows, ["clinic", "item"]).copies(3))["item"] == 6


def test_members_of_one_term_keep_their_common_labels():
    model = bz.Linear("y ~ 1 + (1 | mm(home, away))")
    rows = pd.DataFrame({"home": [*"ab"], "away": [*"bc"]})
    assert [*groups(model, Copier.of(model, rows, "home").copies(2)).values()] == [6]


@pytest.mark.parametrize(
    "model",
    [
        bz.Linear("y ~ arm + ar(item, by=clinic)"),
        bz.Linear("y ~ arm + unstr(item, by=clinic)"),
        bz.Linear("y ~ arm", clusters="clinic"),
        bz.Linear("y ~ arm", sigma="~ (1 | clinic)"),
        bz.Joint(bz.Linear("z ~ arm"), CLUSTERED),
    ],
)
def test_series_and_clusters_can_be_new(model):
    assert Copier.of(model, ROWS, "clinic").copies(5)["clinic"].nunique() == 10


def test_a_series_is_not_laid_over_itself():
    copier = Copier.of(bz.Linear("y ~ ar(item, by=clinic)"), ROWS, None)
    assert len(copier.copies(1)) == 4
    with pytest.raises(bz.InputError, match=r"repeat each time of ar\(item, by=clinic\).* in new"):
        copier.copies(2)


def test_a_row_counts_for_as_many_as_it_stands_for():
    assert Copier.of(bz.Linear("y ~ arm", counts="patient"), ROWS, None).size == 10


@pytest.mark.parametrize(
    ("model", "new", "cause"),
    [
        (CLUSTERED, "clinc", "Did you mean 'clinic'"),
        (CLUSTERED, 3, "a column's name"),
        (CLUSTERED, "arm", "has a coefficient.*can take 'clinic'"),
        (bz.Linear("y ~ arm"), "clinic", r"no groups or series of it.*\(1 \| clinic\)"),
        (bz.Linear("y ~ ar(patient)"), "patient", "no groups or series"),
    ],
)
def test_what_cannot_be_new_is_refused(model, new, cause):
    with pytest.raises(bz.InputError, match=cause):
        Copier.of(model, ROWS, new)
