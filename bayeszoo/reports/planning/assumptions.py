"""What a plan takes as given: the design, the analysis, the truth and the rule for success."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import pandas as pd
from pandas.api.types import is_list_like, is_numeric_dtype

from bayeszoo._support.display import readable
from bayeszoo._support.text import counted, percent, series
from bayeszoo.data.design import Design
from bayeszoo.fitting import BaseFit
from bayeszoo.io.columns import level_name
from bayeszoo.models.base import Model
from bayeszoo.models.families.base import Regression
from bayeszoo.models.families.survival import Survival
from bayeszoo.models.joint.design import design_jointly
from bayeszoo.models.joint.model import Joint
from bayeszoo.models.regression.outcome import Outcome
from bayeszoo.models.unobserved import observed_columns
from bayeszoo.planning.result import TRUTH, Plan
from bayeszoo.priors.prior import Prior
from bayeszoo.reports.document import Block, Code, Equations, Paragraph, Table
from bayeszoo.reports.paper.prior_sentences import given_labels
from bayeszoo.reports.plain_priors import PlainTerms

MAX_ROWS, MAX_COLUMNS, MAX_LEVELS = 12, 6, 6


@dataclass(frozen=True)
class Example:
    """The model, bound to the largest simulated study that could be fitted.

    Attributes:
        across: The priors of a `Joint`'s correlations.
    """

    rows: int
    parts: Sequence[tuple[Model, Design]]
    across: Mapping[str, str]

    @classmethod
    def of(cls, plan: Plan) -> Self | None:
        studies, model = plan.studies, plan.model
        fitted = studies[(studies["scenario"] == TRUTH) & studies["probability"].notna()]
        if fitted.empty:
            return None
        line = fitted.loc[fitted["rows"].idxmax()]
        table = plan.study(line["repeats"], line["number"])
        if not isinstance(model, Joint):
            return cls(line["rows"], [(model, model.design(table))], {})
        joint = design_jointly(model, table)
        parts = [(outcome.family, outcome.design) for outcome in joint.outcomes.values()]
        return cls(line["rows"], parts, joint.describe_priors())

    @property
    def inputs(self) -> set[str]:
        """The columns that the model reads and the study does not give."""
        formulas = [design.formula for _, design in self.parts]
        read = {name for formula in formulas for name in formula.predictor_columns}
        read |= {name for f in formulas for _, known in f.known for name in known.columns}
        read |= {name for formula in formulas for name in formula.response_columns}
        return read.difference(*map(observed_columns, formulas))


def used_rows(plan: Plan, example: Example | None) -> pd.DataFrame:
    """The design, in the columns that the plan reads."""
    rows: pd.DataFrame = plan.arguments["rows"]
    used = {*example.inputs, str(plan.arguments["follow_up"])} if example else set(rows)
    return rows[[name for name in rows if name in used]]


def design(plan: Plan, example: Example | None) -> Iterator[Block]:
    rows, sizes = used_rows(plan, example), plan.table["rows"].sort_index()
    total = series([f"{count:,}" for count in sizes])
    if list(sizes.index) == [1]:
        text = f"The study has {counted(len(rows), 'row')}."
    else:
        repeats = series([f"{count:,}" for count in sizes.index])
        text = (
            f"A study is made of repeats of the same {counted(len(rows), 'row')}. Studies of "
            f"{repeats} repeats were simulated, which have {total} rows."
        )
    adds = [f"Each repeat adds {counted(n, 'new group')} of {k}." for k, n in groups(plan).items()]
    yield Paragraph(" ".join([text, *adds, *_follow_up(plan)]))
    if len(rows.columns):
        yield Table.of(_described(rows), "left")


def _described(rows: pd.DataFrame) -> pd.DataFrame:
    """Each kind of row with its count, or if they are many, what each column holds."""
    kinds = Counter(map(tuple, rows.astype(object).map(_cell).to_numpy()))
    if len(kinds) <= MAX_ROWS and len(rows.columns) <= MAX_COLUMNS:
        counts = pd.Index([f"{count:,}" for count in kinds.values()], name="rows")
        return pd.DataFrame(list(kinds), counts, rows.columns)
    contents = {name: _contents(column) for name, column in rows.items()}
    return pd.Series(contents, name="holds").rename_axis("column").to_frame()


def _contents(column: pd.Series) -> str:
    counts = Counter(column.astype(object).map(_cell))
    if len(counts) <= MAX_LEVELS:
        return "; ".join(f"{level} in {counted(count, 'row')}" for level, count in counts.items())
    span = f", from {column.min():.6g} to {column.max():.6g}" if is_numeric_dtype(column) else ""
    gaps = column.isna().sum()
    return f"{column.nunique():,} different values{span}" + f"; {counted(gaps, 'gap')}" * bool(gaps)


def _cell(value: object) -> str:
    if pd.isna(value):
        return "–"
    return f"{value:.6g}" if isinstance(value, float) else level_name(value)


def groups(plan: Plan) -> dict[str, int]:
    """By column, how many groups of its own each repeat has."""
    new, rows = plan.arguments["new"], plan.arguments["rows"]
    return {name: rows[name].nunique() for name in ([new] if isinstance(new, str) else new or ())}


def _follow_up(plan: Plan) -> Iterator[str]:
    if isinstance(length := plan.arguments["follow_up"], str):
        yield f"A row with no event by the time in {length} is censored then."
    elif is_list_like(length):
        yield f"Each row is seen at the times {series([f'{time:g}' for time in length])}."
    elif length is not None:
        yield f"A row with no event by the time {length:g} is censored then."
    elif isinstance(plan.model, Survival):
        yield "Every row is followed to its event, so none is censored."


def analysis(plan: Plan, example: Example | None) -> Iterator[Block]:
    if example is None:
        yield Code(repr(plan.model))
        return
    sources = set[str]()
    for part, bound in example.parts:
        priors = _priors(part, bound)
        sources |= set(priors["source"])
        yield Paragraph(f"Each study's {bound.response.label} is fitted with this model.")
        yield Equations(part.equations(bound))
        yield Paragraph(part.reading(bound))
        yield Table.of(priors, "left")
    if across := example.across:
        yield Table.of(pd.Series(across, name="prior").rename_axis("parameter").to_frame(), "left")
    if "default" in sources:
        yield Paragraph(
            "A default prior is wide, and may take its centre and scale from the data that it is "
            "fitted to, so it differs from study to study. Those above are from one simulated "
            f"study of {example.rows:,} rows."
        )


def _outcome(model: Model, design: Design) -> Outcome | None:
    return model.outcome(design) if isinstance(model, Regression) else None


def _priors(model: Model, design: Design) -> pd.DataFrame:
    outcome = _outcome(model, design)
    plain = PlainTerms(model, outcome)
    given, priors = given_labels(model, design, outcome), model.describe_priors(design)
    lines = {
        label: (
            ": ".join(filter(None, [text, plain.of_prior(label, text)])),
            "given" if label in given or text.startswith("fixed at") else "default",
        )
        for label, text in priors.items()
    }
    columns = ["prior, in the data's units", "source"]
    return pd.DataFrame.from_dict(lines, "index", columns=columns).rename_axis("parameter")


def truth(plan: Plan, example: Example | None) -> Iterator[Block]:
    if not plan.uncertain:
        text = (
            "Every study was simulated from these values. The share that succeed is the power, "
            "which holds only if the values are right."
        )
    else:
        is_stated = not isinstance(plan.arguments["truth"], BaseFit)
        source = "the distributions below" if is_stated else "the posterior of a pilot study"
        text = (
            f"The truth is uncertain, so each simulated study drew its own from {source}. The "
            "share that succeed is the assurance: the power, averaged over that uncertainty. It "
            "counts every success, even one in a study whose truth makes the claim false. Unlike "
            "power, it need not approach 100% as the study grows."
        )
    yield Paragraph(f"{text} The analysis is never told the truth.")
    values = pd.Series(dict(plan.truth), name="truth", dtype=object)
    if isinstance(pilot := plan.arguments["truth"], BaseFit):
        estimates = readable(pilot.summary()[["mean", "lower", "upper"]])
        words = estimates.apply(lambda line: "{} ({} to {})".format(*line), axis="columns")
        values = words.reindex(values.index).fillna(values)
        values.name = "mean in the pilot (95% interval)"
    table = values.rename_axis("parameter").to_frame()
    if example and len(example.parts) == 1:
        ((model, bound),) = example.parts
        terms = PlainTerms(model, _outcome(model, bound))
        if any((plain := _plain_truth(plan, terms)).values()):
            table["in plain terms"] = [plain.get(label) or "–" for label in table.index]
    yield Table.of(table, "left")


def _plain_truth(plan: Plan, terms: PlainTerms) -> dict[str, str]:
    if isinstance(given := plan.arguments["truth"], BaseFit):
        ends = given.summary()[["lower", "upper"]]
        return {label: terms.of_values(label, *both) for label, *both in ends.itertuples()}
    plain = {}
    for label, value in given.items():
        if not isinstance(value, Prior):
            plain[label] = terms.of_values(label, value)
        elif value.bounds:
            plain[label] = terms.of_bounds(label, value.bounds)
    return plain


def rule(plan: Plan) -> Iterator[Block]:
    subject = "each of these claims" if len(plan.claims) > 1 else "this claim"
    yield Paragraph(
        f"A study succeeds if {subject} has a posterior probability of at least "
        f"{percent(plan.level)}. It is analysed once, when all of its rows are in."
    )
    yield Code("\n".join(plan.claims))
