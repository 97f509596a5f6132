"""Tables as statistical offices, survey tools, archivers and other keyboards write them."""

import bz2
import gzip
import io
import lzma
import tarfile
import tracemalloc
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import bayeszoo as bz
from bayeszoo._support import limits

SURVEY = [
    "Q1,Q2,age,minutes",
    '"Do you agree?","Where do you\nlive?",Your age,Time taken',
    ",".join(f'"{{""ImportId"":""QID{k}""}}"' for k in range(4)),
    *(f"{'yes' if k % 3 else 'no'},{'ab'[k % 2]},{20 + k},{k % 7}" for k in range(12)),
]


def saved(folder, lines):
    (folder / "table.csv").write_text("\n".join(lines), encoding="utf-8")
    return folder / "table.csv"


def wide(text):
    return "".join(chr(ord(letter) + 0xFEE0) for letter in text)


@pytest.mark.parametrize("gap", [":", ": ", ": c", "..", "…"])
def test_an_offices_sign_for_a_gap_is_one(gap, tmp_path):
    table = bz.read_table(saved(tmp_path, ["geo,gdp", "AT,1.5", f"BE,{gap}", "CZ,2"]))
    np.testing.assert_array_equal(table["gdp"], [1.5, np.nan, 2])


def test_full_width_digits_are_digits(tmp_path):
    rows = [("1.5", "12", "2024/01/31"), ("-2", "3", "2024/02/01")]
    table = bz.read_table(saved(tmp_path, ["x,n,day", *(",".join(map(wide, r)) for r in rows)]))
    assert (table["x"].tolist(), table["n"].tolist()) == ([1.5, -2], [12, 3])
    assert table["day"].tolist() == [pd.Timestamp(2024, 1, 31), pd.Timestamp(2024, 2, 1)]
    frame = pd.DataFrame({"y": ["1.5", wide("2.5"), "4"]})
    assert bz.Linear("y ~ 1").design(frame).training.response.tolist() == [1.5, 2.5, 4]


def test_a_surveys_further_header_rows_are_named(tmp_path):
    path, model = saved(tmp_path, SURVEY), bz.Softmax("Q1 ~ Q2")
    with pytest.raises(bz.InputError, match="header in line 3 and line 4"):
        bz.read_table(path)
    with pytest.raises(bz.InputError, match="header at index '0', '1'"):
        model.design(pd.read_csv(path))
    assert len(model.design(pd.read_csv(path).iloc[2:]).training) == 12
    with pytest.raises(bz.InputError, match="index '0' looks like a second header"):
        model.design(bz.read_table(saved(tmp_path, SURVEY[:2] + SURVEY[3:])))


@pytest.mark.parametrize(
    ("typed", "code", "levels"),
    [
        ("squamous.", "merged_levels", 2),
        ("Squamous ,", "merged_levels", 2),
        (wide("squamous"), "merged_levels", 2),
        ("squamos", "similar_levels", 3),
        ("large", None, 3),
    ],
)
def test_a_level_typed_once_in_another_way_is_merged_or_named(typed, code, levels):
    table = pd.DataFrame({"y": np.arange(21.0), "cell": ["squamous", "adeno"] * 10 + [typed]})
    design = bz.Linear("y ~ cell").design(table)
    assert len(design.kinds["cell"].levels) == levels
    assert [(f.code, typed in f.message) for f in design.findings] == [(code, True)] * bool(code)


def archive(path, files):
    if path.suffix in (".zip", ".xlsx"):
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as file:
            for name, content in files.items():
                file.writestr(name, content)
        return path
    with tarfile.open(path, "w:gz") as file:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size, member.type = len(content), b"5" if name.endswith("/") else b"0"
            file.addfile(member, io.BytesIO(content))
    return path


@pytest.mark.parametrize("name", ["a.zip", "a.tar.gz"])
def test_an_archive_may_hold_what_a_mac_adds(name, tmp_path):
    litter = ["data/", "__MACOSX/", "__MACOSX/data/._a.csv", "data/.DS_Store", "data/._a.csv"]
    files = dict.fromkeys(litter, b"") | {"data/a.csv": b"x,y\n1,2\n"}
    assert bz.read_table(archive(tmp_path / name, files)).to_dict("list") == {"x": [1], "y": [2]}
    with pytest.raises(bz.InputError, match=r"holds 2: 'data/a\.csv', 'b\.csv'"):
        bz.read_table(archive(tmp_path / name, files | {"b.csv": b"x\n1\n"}))


@pytest.mark.parametrize("suffix", ["zst", "gz", "bz2", "xz", "zip", "xlsx", "tar.gz"])
def test_a_small_file_that_unpacks_past_the_limit_is_refused_unread(suffix, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "UNPACKED_BYTES", 30_000_000)
    packers = {"gz": gzip.compress, "bz2": bz2.compress, "xz": lambda b: lzma.compress(b, preset=0)}
    packers["zst"] = lambda content: pa.compress(content, "zstd", asbytes=True)
    path = tmp_path / f"a.{suffix}"
    if suffix in packers:
        path.write_bytes(packers[suffix](bytes(10**6)) * 10_000)  # 10 GB
    else:
        archive(path, {"a.csv": bytes(31_000_000)})
    tracemalloc.start()
    try:
        with pytest.raises(bz.InputError, match="more than the limit of 30,000,000 bytes"):
            bz.read_table(path)
        assert tracemalloc.get_traced_memory()[1] < 25_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("foot", [["Mean,4.5"], ["Average:,4.5", "SD,3.03"]])
def test_a_marked_row_of_means_is_refused(foot, tmp_path):
    with pytest.raises(bz.InputError, match="row of means"):
        bz.read_table(saved(tmp_path, ["id,y", *(f"p{k},{k}" for k in range(10)), *foot]))


def test_a_rating_of_average_is_no_row_of_means(tmp_path):
    lines = ["rating,y", *(f"{'Good' if k % 2 else 'Poor'},{k}" for k in range(10)), "Average,3"]
    assert len(bz.read_table(saved(tmp_path, lines))) == 11
