"""What a plan takes as given: the design, the analysis, the truth and the rule for success."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import pandas as pd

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
from bayeszoo.models.unobserved import observed_columns
from bayeszoo.planning.result import TRUTH, Plan
from bayeszoo.reports.document import Block, Bullets, Code, Equations, Paragraph, Table
from bayeszoo.reports.paper.prior_sentences import given_labels

MAX_ROWS, MAX_COLUMNS = 12, 6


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


def design(plan: Plan, example: Example | None) -> Iterator[Block]:
    rows, sizes = plan.arguments["rows"], plan.table["rows"].sort_index()
    if example:
        used = {*example.inputs, str(plan.arguments["follow_up"])}
        rows = rows[[name for name in rows if name in used]]
    total = series([f"{count:,}" for count in sizes])
    if list(sizes.index) == [1]:
        text = f"The study has {counted(len(rows), 'row')}."
    else:
        repeats = series([f"{count:,}" for count in sizes.index])
        text = (
            f"A study is made of repeats of the same {counted(len(rows), 'row')}. Studies of "
            f"{repeats} repeats were simulated, which have {total} rows."
        )
    yield Paragraph(" ".join([text, *_groups(plan), *_follow_up(plan)]))
    if len(rows.columns):
        shown = rows.iloc[:MAX_ROWS, :MAX_COLUMNS].astype(object).map(_cell)
        yield Table.of(shown.set_axis(pd.RangeIndex(1, len(shown) + 1, name="row")), "left")
        shapes = zip(shown.shape, rows.shape, ("rows", "columns"), strict=True)
        if cuts := [f"{part} of {whole:,} {noun}" for part, whole, noun in shapes if part < whole]:
            yield Paragraph(f"Those are the first {series(cuts)}.")
    if plan.remarks:
        yield Bullets(list(plan.remarks))


def _cell(value: object) -> str:
    if pd.isna(value):
        return "–"
    return f"{value:.6g}" if isinstance(value, float) else level_name(value)


def _groups(plan: Plan) -> Iterator[str]:
    new, rows = plan.arguments["new"], plan.arguments["rows"]
    for name in [new] if isinstance(new, str) else new or ():
        yield f"Each repeat adds {counted(rows[name].nunique(), 'new group')} of {name}."


def _follow_up(plan: Plan) -> Iterator[str]:
    if isinstance(length := plan.arguments["follow_up"], str):
        yield f"A row with no event by the time in {length} is censored then."
    elif pd.api.types.is_list_like(length):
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


def _priors(model: Model, design: Design) -> pd.DataFrame:
    outcome = model.outcome(design) if isinstance(model, Regression) else None
    given, priors = given_labels(model, design, outcome), model.describe_priors(design)
    lines = {
        label: (text, "given" if label in given or text.startswith("fixed at") else "default")
        for label, text in priors.items()
    }
    columns = ["prior, in the data's units", "source"]
    return pd.DataFrame.from_dict(lines, "index", columns=columns).rename_axis("parameter")


def truth(plan: Plan) -> Iterator[Block]:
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
    yield Table.of(values.rename_axis("parameter").to_frame(), "left")


def rule(plan: Plan) -> Iterator[Block]:
    subject = "each of these claims" if len(plan.claims) > 1 else "this claim"
    yield Paragraph(
        f"A study succeeds if {subject} has a posterior probability of at least "
        f"{percent(plan.level)}. It is analysed once, when all of its rows are in."
    )
    yield Code("\n".join(plan.claims))
