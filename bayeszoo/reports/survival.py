"""The survival curves that a report shows."""

from bayeszoo._support.text import percent
from bayeszoo.data.counterfactuals import distinct_values, has_levels
from bayeszoo.data.times import Times
from bayeszoo.figures.survival import survival_bands
from bayeszoo.io.columns import level_name
from bayeszoo.posterior.fitted import FormulaPosterior
from bayeszoo.questions.averaging import population_rows
from bayeszoo.questions.survival import average_curve
from bayeszoo.reports.document import Picture

ROWS, DRAWS, MAX_LEVELS = 300, 200, 6


def survival_picture(posterior: FormulaPosterior, prob: float) -> Picture | None:
    """A curve for each level of the first factor that has few, or else one for all the rows."""
    design = posterior.design
    if not isinstance(design.response, Times):
        return None
    names = [name for factor in design.formula.factors for name in factor.columns]
    few = (k for k in names if has_levels(design, k) and design.used[k].nunique() <= MAX_LEVELS)
    settings, caption = {"": dict[str, object]()}, ""
    if (name := next(few, None)) is not None:
        settings = {f"{name} {level_name(v)}": {name: v} for v in distinct_values(design, name)}
        caption = f" with {name} set to each level"
    rows, shares = population_rows(posterior, ROWS)
    curves = {
        title: average_curve(posterior, rows.with_values(at).having(share=shares), prob, DRAWS)
        for title, at in settings.items()
    }
    over = "the rows" if len(shares) == len(design.used) else f"{len(shares)} rows chosen at random"
    return Picture(
        "survival",
        survival_bands(curves, design.response.label),
        f"Fitted survival, averaged over {over}{caption}, and its {percent(prob)} band.",
    )
