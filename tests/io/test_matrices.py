"""Neighbours and covariances as people save them are read rightly, or refused with the cause."""

import numpy as np
import pandas as pd
import pytest

import bayeszoo as bz
from bayeszoo.cli.commands.inputs import model_named
from bayeszoo.io.covariance import read_covariance
from bayeszoo.io.neighbours import read_neighbours

KINSHIP = [[1, 0.5, 0.1], [0.5, 2, 0], [0.1, 0, 3]]
CHAIN = {("a", "b"), ("b", "c"), ("c", "d")}


@pytest.fixture
def file(tmp_path):
    def read(lines):
        (tmp_path / "file.csv").write_text(lines.replace("/", "\n"), encoding="utf-8")
        return bz.read_table(tmp_path / "file.csv")

    return read


def pairs_of(matrix):
    ends = zip(*matrix.values.nonzero(), strict=True)
    return {(matrix.labels[i], matrix.labels[j]) for i, j in ends if i < j}


@pytest.mark.parametrize(
    ("header", "names"),
    [
        (",1,2,3", ["1", "2", "3"]),
        (",01001,01003,10001", ["01001", "01003", "10001"]),
        (",X01001,X01003,X10001", ["01001", "01003", "10001"]),
        (",St..Ives,Łódź,Homo.sapiens", ["St. Ives", "Łódź", "Homo sapiens"]),
        (",V1,V2,V3", ["3", "1", "2"]),
        (",V1,V2,V3", ["0", "1", "2"]),
        ("id,7,8,9", ["007", "008", "009"]),
    ],
)
def test_a_matrix_keeps_the_labels_of_its_rows(file, header, names):
    lines = [",".join(map(str, [name, *row])) for name, row in zip(names, KINSHIP, strict=True)]
    matrix = read_covariance(file("/".join([header, *lines])), "K")
    assert [*matrix.labels] == names
    np.testing.assert_array_equal(matrix.values.toarray(), KINSHIP)


@pytest.mark.parametrize(
    "lines",
    [
        ",3,1,2/1,0.1,1,0.5/2,0,0.5,2/3,3,0.1,0",
        ",X3,X1,X2/1,0.1,1,0.5/2,0,0.5,2/3,3,0.1,0",
    ],
)
def test_columns_are_found_by_label_and_not_by_place(file, lines):
    np.testing.assert_array_equal(read_covariance(file(lines), "K").values.toarray(), KINSHIP)


def test_rows_without_labels_take_those_of_the_columns():
    assert [*read_covariance(pd.DataFrame(KINSHIP, columns=[*"cab"]), "K").labels] == [*"cab"]


def test_a_name_finds_the_only_label_that_is_spelt_like_it():
    labels = ["007", "Homo_sapiens", "ab", "AB", "1.10"]
    matrix = read_covariance(pd.DataFrame(np.eye(5), labels, labels), "K")
    names = ["7", "homo sapiens ", "AB", "Ab", "1.1", "70"]
    assert matrix.positions(names).tolist() == [0, 1, 3, -1, -1, -1]


@pytest.mark.parametrize(
    "lines",
    [
        "a,b/b,c/c,d/e,none/f,-/g,none",
        "a,b/b,c/c,d/e,0/f,0/g,0",
        'a,b/b,"a, c"/c,"b,d"/d,c/e,/f,/g,',
        "a,b/b,a c/c,b d/d,c/e,none/f,none/g,none",
        "a,['b']/b,\"['a', 'c']\"/c,\"['b', 'd']\"/d,['c']/e,[]/f,[]/g,[]",
    ],
)
def test_lists_in_cells_and_marks_of_islands_are_no_areas(file, lines):
    matrix = read_neighbours(file(f"area,neighbours/{lines}"), "W")
    assert ([*matrix.labels], pairs_of(matrix)) == ([*"abcdefg"], CHAIN)


@pytest.mark.parametrize(
    "pairs",
    [
        [("1", "0"), ("2", "1")],
        [("AO", "NA"), ("AO", "ZM")],
        [("Chad", "Congo, Rep."), ("Congo, Rep.", "Gabon")],
        [(2**60, 2**60 + 1), (2**60 + 1, 2**60 + 2)],
    ],
)
def test_areas_that_only_look_like_those_are_kept(pairs):
    matrix = read_neighbours(pd.DataFrame(pairs), "W")
    assert pairs_of(matrix) == {tuple(sorted(map(str, pair))) for pair in pairs}


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ("a,b/b,c/c,d", "looks like its first pair"),
        ("from,to/1001,01003/1003,01005", "both '01003' and '1003'"),
        ("from,to/Kent,Essex/essex,Suffolk", "both 'Essex' and 'essex'"),
        ("from,to/Kent,Essex/Kent.,Surrey", "both 'Kent' and 'Kent.'"),
        ("area,region/a,N/b,N/c,S/d,S", "no area is in both columns"),
        ("V1,V2,V3/0,1,0/1,0,1/0,1,0", "has no labels"),
        (",a,b,x/a,0,1,0/b,1,0,1/c,0,1,0", "only rows have 'c', and only columns have 'x'"),
        (",1,2/4,0,1/5,1,0", "numbers where the column names should be"),
    ],
)
def test_a_file_that_would_give_another_map_is_refused(file, lines, cause):
    with pytest.raises(bz.InputError, match=cause):
        read_neighbours(file(lines), "W")


def test_the_command_lines_encoding_is_that_of_the_neighbours_too(tmp_path):
    (path := tmp_path / "pairs.csv").write_text("od;do\nŁódź;Zgierz\n", encoding="cp1250")
    model = model_named("y ~ car(g)", settings=[f"neighbours.g={path}"], encoding="cp1250")
    assert pairs_of(model.neighbours["g"]) == {("Zgierz", "Łódź")}


def test_a_group_is_its_relatives_kin_however_it_is_spelt():
    labels = ["Felis_catus", "Canis_lupus", "Lynx_lynx"]
    rows = pd.DataFrame({"y": np.arange(8.0) % 3, "g": ["Lynx lynx", "Felis catus"] * 4})
    new = pd.DataFrame({"g": ["Canis lupus", "Felis_catus", "Lynx lynx"]})
    models = [
        bz.Linear("y ~ (1 | g)", covariance={"g": pd.DataFrame(KINSHIP, names, names)})
        for names in (labels, [label.replace("_", " ") for label in labels])
    ]
    first, second = (bz.fit(model, rows, seed=1).predict(new, seed=1) for model in models)
    pd.testing.assert_frame_equal(first, second)
    with pytest.raises(bz.InputError, match="has only 'Lynx_lynx'"):
        models[0].design(rows.assign(g=["Lynx lynx", "Lynx_lynx"] * 4))


def test_an_area_whose_code_lost_its_zero_is_found():
    pairs = pd.DataFrame([("01", "02"), ("02", "10")])
    model = bz.Linear("y ~ car(area)", neighbours={"area": pairs})
    rows = pd.DataFrame({"y": [1.0, 3, 2, 5], "area": [10, 1, 2, 1]})
    assert model.design(rows).training.arrays["areas_0_units"][:, 0].tolist() == [2, 0, 1, 0]
