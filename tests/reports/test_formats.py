"""A report says the same in every format."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest

import bayeszoo as bz
from bayeszoo.reports.document import (
    Banner,
    Bullets,
    Code,
    Document,
    Equations,
    Paragraph,
    Picture,
    Section,
    Table,
)
from bayeszoo.reports.writers import WRITERS, Writer
from tests.reports.reading import READERS, numbers, plain, text_of
from tests.reports.test_plan import planned

# As typed, and as shown where that differs.
AWKWARD = {
    r"\input{x} #a & 5%": None,
    "$x$ <b> &amp; @ref": None,
    "a--b --- \"q\" 'r' ''s''": None,
    "~ ^ _ { } *a* [b](c) |": None,
    "// c /* d */ www.a.invalid": None,
    "Возраст ηλικία Größe": None,
    "年 😀": None,  # pypdf cannot tell apart two characters that the fonts lack
    "two\nlines\tapart": None,
    "nul\x00 bell\x07 esc\x1b": "nul\ufffd bell\ufffd esc\ufffd",
}


def times_in(text, typed):
    """Spaces aside, since each format breaks its lines where it likes."""
    return "".join(text.split()).count("".join(plain(AWKWARD.get(typed) or typed).split()))


def blank_figure():
    from matplotlib.figure import Figure

    return Figure((1, 1))


def blank(form):
    from bayeszoo.figures.sheet import image

    return lambda _: image(blank_figure(), form)


@pytest.fixture
def in_each_format(tmp_path, monkeypatch):
    """The texts of one report. It is worked out once, and only its Word file has true figures."""

    def texts(result, **options):
        documents, write = [], Writer.write

        def keep(writer, document, path, images):
            documents.append(document)
            return write(writer, document, path, images)

        with monkeypatch.context() as patch:
            patch.setattr(Writer, "write", keep)
            found = {".docx": text_of(bz.report(result, tmp_path / "report.docx", **options))}
        others = READERS.keys() - found.keys()
        return found | {suffix: written(*documents, tmp_path, suffix) for suffix in others}

    return texts


def written(document, folder, suffix):
    writer, path = WRITERS[suffix], folder / f"report{suffix}"
    path.write_bytes(writer.write(document, path, blank(writer.pictures)))
    return text_of(path)


def check_numbers(texts, at_least):
    expected = numbers(texts[".html"])
    assert len(expected) >= at_least
    for suffix, text in texts.items():
        assert numbers(text) == expected, suffix


def test_every_format_can_be_read_back():
    assert READERS.keys() == WRITERS.keys() - {".htm"}


@pytest.mark.slow
def test_a_regressions_numbers_are_the_same_in_every_format(cars_fit, in_each_format):
    texts = in_each_format(cars_fit, focus="ShelveLoc", include=[bz.means(cars_fit, "ShelveLoc")])
    check_numbers(texts, at_least=100)


@pytest.mark.slow
def test_a_plans_numbers_are_the_same_in_every_format(in_each_format):
    check_numbers(in_each_format(planned(repeats=[8, 30], simulations=5)), at_least=60)


def test_a_tables_numbers_are_the_same_in_every_format(cars_fit, in_each_format):
    crude = bz.fit(bz.Linear("Sales ~ Price"), bz.dataset("carseats"), seed=1)
    table = bz.table({"Crude": crude, "Adjusted": cars_fit})
    texts = in_each_format(table)
    check_numbers(texts, at_least=20)
    cells = numbers(plain(" ".join(table.to_numpy().ravel())))
    shown = iter(numbers(texts[".html"]))
    assert all(cell in shown for cell in cells)  # in this order


@pytest.mark.slow
def test_a_pymc_models_numbers_are_the_same_in_every_format(rng, in_each_format):
    with pm.Model() as model:
        means = pm.Normal("means", pm.Normal("mu", -0.5, 2.5), 1.5, shape=8)
        pm.Normal("y", means, 1e-5, observed=rng.normal(size=8))
    long = pd.DataFrame({"95% limit": rng.normal(0, 1e4, 90)})  # its header repeats on each page
    check_numbers(in_each_format(bz.fit(model, seed=1), include=[long]), at_least=250)


@pytest.mark.parametrize("suffix", READERS)
def test_awkward_text_is_as_typed_in_every_kind_of_block(suffix, tmp_path):
    def section(text):
        table = Table(text, [text], [text], ["right"], [[text]], caption=text, notes=[text])
        blocks = [Banner(text, "ok"), Paragraph(text), Bullets([text]), Code(text), table]
        return Section(text, [*blocks, Equations([f"y = {text}"]), Picture("p", None, text)])

    typed = [*AWKWARD, "half\ud800"]
    document = Document(" ".join(typed), " ".join(typed), list(map(section, typed)))
    text = written(document, tmp_path, suffix)
    assert {each: times_in(text, each) for each in AWKWARD} == dict.fromkeys(AWKWARD, 15)
    assert times_in(text, "half\ufffd") == 15


@pytest.mark.slow
def test_a_users_awkward_text_is_as_typed_in_every_format(rng, in_each_format):
    """Each text has a prefix for each of its parts, so that one cannot stand in for another."""
    columns, levels = [f"C{text}" for text in AWKWARD], [f"V{text}" for text in AWKWARD]
    labels = {f"x{place}": f"L{text}" for place, text in enumerate(AWKWARD)}
    rows = pd.DataFrame(rng.normal(size=(180, 19)), columns=["y", *columns, *labels])
    rows["g"] = np.resize(levels, 180)
    formula = "y ~ g + " + " + ".join(f"`{name}`" for name in [*columns, *labels])
    texts = in_each_format(
        bz.fit(bz.Linear(formula), rows, seed=1),
        title=" ".join(f"T{text}" for text in AWKWARD),
        labels=labels,
        include={f"H{text}": f"P{text}" for text in AWKWARD},
    )
    missing = [
        (suffix, part + typed)
        for suffix, text in texts.items()
        for typed, shown in AWKWARD.items()
        for part in "CVLTHP"
        if not times_in(text, part + (shown or typed))
    ]
    assert missing == []
