"""What a plan found: how often each size succeeds, rightly and falsely, and what failed."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from bayeszoo._support.text import capitalised, counted, percent, rounded, series
from bayeszoo.figures.planning.power import exact_interval
from bayeszoo.planning.result import USUAL_POWER, Plan
from bayeszoo.reports.document import Banner, Block, Bullets, Paragraph, Picture, Table
from bayeszoo.reports.planning.assumptions import groups

HIGH_POWER = 0.9


def summary(plan: Plan) -> Iterator[Block]:
    """The banner speaks only of a size that was simulated."""
    table = plan.table.sort_index()
    # A size counts only if no larger one falls back.
    enough = table[table["power"][::-1].cummin()[::-1] >= USUAL_POWER]
    repeats = enough.index[0] if len(enough) else table.index[-1]
    power, wanted = table.at[repeats, "power"], percent(USUAL_POWER)
    share, lower, upper = _percentages(power, plan.simulations)
    within = [f"{counted(count * repeats, 'group')} of {k}" for k, count in groups(plan).items()]
    size = counted(table.at[repeats, "rows"], "row") + f" in {series(within)}" * bool(within)
    text = (
        f"With {size}, the {plan.measure} is {share}% (95% Monte Carlo interval {lower}% to "
        f"{upper}%)."
    )
    if len(table) > 1 and len(enough):
        doubt = ", though Monte Carlo error allows less" * (float(lower) < 100 * USUAL_POWER)
        text += f" That is the smallest simulated size from which it is {wanted} or more{doubt}."
    elif len(table) > 1:
        doubt = ", though Monte Carlo error allows that" * (float(upper) >= 100 * USUAL_POWER)
        text += f" That is the largest simulated size, and it falls short of {wanted}{doubt}."
    doubts = list(_doubts(plan))
    yield Banner(text, "ok" if len(enough) and not doubts else "warning")
    lines = [*_false_success(plan, repeats), *doubts, *plan.remarks]
    if len(table) > 1:
        targets = (USUAL_POWER, HIGH_POWER) if len(enough) else (USUAL_POWER,)
        lines += [plan.size_for(target).sentence for target in targets]
    lines.append(
        f"These figures are from {counted(plan.simulations, 'simulation')} of each size, "
        "and hold under the model and the truth that are assumed below."
    )
    yield Bullets(lines)


def _false_success(plan: Plan, repeats: int) -> Iterator[str]:
    """If no null could be derived, the plan's remarks say so."""
    if plan.false_success is not None:
        line = plan.false_success.loc[repeats]
        share, lower, upper = _percentages(line["rate"], plan.simulations)
        yield (
            f"Under the null hypothesis ({line['null']}), {share}% ({lower}% to {upper}%) of "
            "studies of that size succeed falsely."
        )
    elif plan.arguments["null"] is False:
        yield "The rate of false success was not simulated."


def _doubts(plan: Plan) -> Iterator[str]:
    if (null := plan.false_success) is not None:
        # Each size and scenario is a chance to look high by luck.
        prob, nominal = 1 - 0.05 / (len(null) * len(plan.null)), 1 - plan.level
        is_high = exact_interval(null["rate"], plan.simulations, prob)[0] > nominal
        if sizes := [f"{rows:,}" for rows in sorted(plan.table["rows"][is_high])]:
            yield (
                f"With {series(sizes)} rows, false success is above {percent(nominal)} by more "
                "than Monte Carlo error."
            )
    if len(failed := plan.studies[plan.studies["failure"] != ""]):
        sizes = [
            f"{rows:,}" for rows in plan.table["rows"][failed["repeats"].unique()].sort_values()
        ]
        yield (
            f"The fit failed in {len(failed):,} of all {len(plan.studies):,} simulated studies. "
            f"Those had {series(sizes)} rows."
        )


def _percentages(share: float, count: int) -> list[str]:
    """A share and its interval, with digits enough that one just short of 80% shows as that."""
    digits = 0 if 100 % count == 0 else 1 if count <= 1000 else 2
    return [f"{100 * x:.{digits}f}" for x in (share, *exact_interval(share, count))]


def _with_error(share: float, count: int) -> str:
    return "{}% ({} to {})".format(*_percentages(share, count))


def rates(plan: Plan, picture: str = "power") -> Iterator[Block]:
    table, null = plan.table.sort_index(), plan.false_success
    cells: dict[str, Any] = {"rows": table["rows"].map("{:,}".format)}
    cells[plan.measure] = [_with_error(share, plan.simulations) for share in table["power"]]
    if null is not None:
        cells["false success"] = [
            _with_error(share, plan.simulations) for share in null["rate"].sort_index()
        ]
    if table["coverage"].notna().any():
        counts = plan.simulations - table["failed"]
        cells["coverage"] = [
            "–" if np.isnan(share) else _with_error(share, count)
            for share, count in zip(table["coverage"], counts, strict=True)
        ]
    if table["width"].notna().any():
        cells["width"] = [rounded(width, width) for width in table["width"]]
    if table["failed"].any():
        cells["failed"] = table["failed"].map("{:,}".format)
    yield Table.of(pd.DataFrame(cells, table.index))
    yield Bullets(list(_meanings(plan, list(cells))))
    caption = f"{capitalised(plan.measure)}{' and false success' * (null is not None)} by size. "
    yield Picture(picture, plan.plot, f"{caption}Lines only join the simulated sizes.")


def _meanings(plan: Plan, columns: list[str]) -> Iterator[str]:
    yield (
        f"{capitalised(plan.measure)} is the share of studies that succeed under the assumed "
        "truth. Each share has its exact 95% interval for Monte Carlo error, which more "
        "simulations would narrow."
    )
    if plan.null:
        which = f"the null hypothesis, {plan.null[0]}"
        if len(plan.null) > 1:
            which = f"each null hypothesis, of which the highest is given: {'; '.join(plan.null)}"
        yield (
            f"False success, or the type I error rate, is that share under {which}. The rest of "
            "the truth is unchanged. The rule does not fix this rate, though at the edge of a "
            f"one-sided claim, wide priors and many rows bring it near {percent(1 - plan.level)}."
        )
    interval = f"{percent(plan.prob)} credible interval for {plan.quantity}"
    if "coverage" in columns:
        yield f"Coverage is the share of studies whose {interval} holds its true value."
    if "width" in columns:
        yield f"Width is the median width of the {interval}."
    if "failed" in columns:
        yield f"Failed is the number of fits that failed, of {plan.simulations:,} under the truth."


def failures(plan: Plan) -> Iterator[Block]:
    rule = "A fit fails if its table is refused, or if its draws fail their checks."
    if plan.failures.empty:
        yield Paragraph(f"{rule} None did, of {counted(len(plan.studies), 'fit')}.")
    else:
        lenient = " Under the null it still counts as a success if its draws say so."
        yield Paragraph(rule + lenient * bool(plan.null))
        failed = plan.studies.assign(failed=plan.studies["failure"] != "")
        counts = failed.pivot_table("failed", "rows", "scenario", "sum", sort=False).sort_index()
        yield Table.of(counts.add_prefix("failed under ").map("{:,}".format))
    if plan.cautions:
        yield Bullets(list(plan.cautions))
