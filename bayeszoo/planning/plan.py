"""`plan`: how often a study of each size would succeed, found by simulating and fitting many."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, Literal

import pandas as pd

from bayeszoo._support import limits
from bayeszoo._support.process_settings import computation
from bayeszoo._support.refits import on_all_cores, run_all
from bayeszoo._support.refitter import Refitter
from bayeszoo._support.runtime import Runtime
from bayeszoo.diagnostics.intervals import check_probability
from bayeszoo.errors import InputError, listing, require_between, require_count, warn
from bayeszoo.inference.sampling import Options, versions
from bayeszoo.models.base import Model
from bayeszoo.models.joint.model import Joint
from bayeszoo.planning import no_effect, remarks
from bayeszoo.planning.copies import Copier
from bayeszoo.planning.result import TRUTH, Plan
from bayeszoo.planning.simulation.simulator import Simulator
from bayeszoo.planning.studies import Line, Studies
from bayeszoo.planning.success import Success, Values
from bayeszoo.posterior.labelled_draws import labelled_draws
from bayeszoo.samplers.base import Sampler

# So many studies are tried beforehand, for what is wrong with all of them.
PROBES = 20
# The studies are shared out in about so many tasks, each of which moves the progress bar.
TASKS = 100
# Fewer studies than this would not repay the start of another process.
FEW_STUDIES = 200

type Null = Mapping[str, float] | Sequence[Mapping[str, float]] | Literal[False] | None
type Grid = dict[tuple[str, int], Studies]  # by scenario and repeats


@computation
def plan(
    model: Model | Joint,
    rows: pd.DataFrame,
    truth: Any,
    *,
    success: str | Sequence[str] | Mapping[str, str],
    level: float = 0.975,
    repeats: int | Iterable[int] = 1,
    new: str | Sequence[str] | None = None,
    null: Null = None,
    follow_up: float | str | None = None,
    simulations: int = 1000,
    prob: float = 0.95,
    sampler: str | Sampler = "auto",
    draws: int = 1000,
    chains: int = 4,
    seed: int | None = None,
    cores: int | None = None,
    progress: bool | None = None,
) -> Plan:
    """Simulate many studies of each size, fit each as a real one, and count those that succeed.

    As many again are simulated under no effect. A study whose table is refused, or whose draws
    fail their checks, is counted in `failed` and is no success. Each fit takes `sampler`, `draws`
    and `chains` as `fit` does.

    Args:
        model: The regression that will be fitted, with the priors that it will have.
        rows: The predictors of one copy of the design, such as a row for each arm.
        truth: As `simulate` takes it. With priors or a pilot's fit, the power is the assurance.
        success: A claim, as `hypothesis` reads it. Of several, each must reach `level`.
        level: The probability that the claim must have.
        repeats: How many copies of the rows a study has: one number, or one for each size.
        new: The columns of groups or series of which each copy has its own, such as `"clinic"`.
        null: The labels that differ from the truth under no effect, or a list of such scenarios.
            By default they are moved to where the claim is only just false. `False` skips them.
        follow_up: As `simulate` takes it.
        simulations: How many studies of each size.
        prob: The probability inside the interval whose width and coverage are given.
        cores: Processes to use. By default, what `joblib.parallel_config` says, or else all.

    Returns:
        A `table` of the sizes, their `false_success`, `size_for` a power, and all the `studies`.

    Warns:
        VerdictWarning: If more than 5% of the studies of a size failed, if the claim is false
            under the truth, or if `level` is below a half.

    Example:
        ```python
        import pandas as pd

        arms = pd.DataFrame({"arm": ["a", "b"]})
        truth = {"Intercept": 0, "arm[T.b]": 0.5, "sigma": 1}
        model, claim = bz.Linear("y ~ arm"), "`arm[T.b]` > 0"
        print(bz.plan(model, arms, truth, success=claim, repeats=64, simulations=20, seed=1))
        ```
    """
    if not isinstance(model, Model | Joint):
        raise InputError(
            f"A plan copies rows, so it needs a model of a table, such as bz.Linear('y ~ x'), and "
            f"not {model!r}."
        )
    require_between("level", level, 0, 1)
    require_count("simulations", simulations)
    check_probability(prob)
    options = Options.checked(sampler, draws, chains, seed, cores, progress)
    copier = Copier.of(model, rows, new, truth)
    sizes = _sizes(repeats, copier.size, int(simulations))

    grid: Grid = {}
    single = replace(options, runtime=Runtime(1, False))
    for size in sizes:
        simulator = Simulator(model, copier.copies(size), truth, follow_up=follow_up)
        grid[TRUTH, size] = Studies(model, simulator, single, size, size * copier.size)
    largest, refitter = grid[TRUTH, max(sizes)], Refitter()
    rule = refitter.follow(partial(_rule, success, level), largest)
    truths = [largest.truth(number) for number in range(PROBES)]
    no_effect.require_refutable(rule, truths[0])
    notes = [*remarks.on_model(model, follow_up), *remarks.on_rows(rule, largest), *copier.notes]
    try:
        under_null = _under_no_effect(grid, largest, rule, null, truths)
    except no_effect.NoBoundaryError as error:
        cause = f"False success was not simulated, as no null could be derived. {error}"
        under_null, notes = {}, [*notes, f"{cause} State it with null=."]
    grid |= under_null

    studies = _run(grid, rule, prob, int(simulations), options.runtime, refitter)
    margins = studies["margin"][(studies["scenario"] == TRUTH) & studies["margin"].notna()]
    slips = [*remarks.slips(rule, margins)]
    result = Plan(
        studies=studies,
        model=model,
        claims=tuple(claim.text for claim in rule.claims),
        level=rule.level,
        quantity=rule.quantity,
        prob=prob,
        truth=largest.simulator.described,
        null=tuple(dict.fromkeys(scenario for scenario, _ in under_null)),
        simulations=int(simulations),
        seed=options.seed,
        remarks=(*slips, *remarks.on_truth(margins), *notes),
        uncertain=tuple(k for k, own in pd.DataFrame(truths).items() if own.nunique() > 1),
        arguments={
            "rows": copier.rows,
            "truth": dict(truth) if isinstance(truth, Mapping) else truth,
            "success": success,
            "level": level,
            "repeats": sizes,
            "new": new,
            "null": null,
            "follow_up": follow_up,
            "simulations": simulations,
            "prob": prob,
            "sampler": sampler,
            "draws": draws,
            "chains": chains,
            "seed": options.seed,
        },
        versions=versions(),
        _table_of=partial(_table_of, grid),
    )
    if doubts := [*slips, *(() if result.ok else result.cautions)]:
        warn(" ".join(doubts))
    return result


def _sizes(repeats: Any, rows: int, simulations: int) -> list[int]:
    sizes = list(repeats) if pd.api.types.is_list_like(repeats) else [repeats]
    if not sizes:
        raise InputError("repeats needs one or more sizes, such as [32, 64, 128].")
    for size in sizes:
        require_count("repeats", size)
    sizes = [int(size) for size in sizes]
    if len(set(sizes)) < len(sizes):
        raise InputError("repeats has the same size twice. For more precision, raise simulations.")
    fewer = "Take fewer simulations, or fewer sizes."
    studies, work = simulations * len(sizes), simulations * rows * sum(sizes)
    limits.require_within(limits.PLANNED_STUDIES, studies, "Simulations × sizes", fewer)
    limits.require_within(
        limits.PLANNED_ROWS, rows * max(sizes), "Rows of one study", "Take fewer repeats."
    )
    limits.require_within(limits.PLANNED_WORK, work, "Simulations × rows of all sizes", fewer)
    return sizes


def _rule(success: object, level: float, studies: Studies) -> Success:
    """Read against the labels of a fit. This also builds the graphs that forks will inherit."""
    for number in range(PROBES):
        study = studies.study(number)
        try:
            fitted = labelled_draws(studies.posterior(study, number))
        except InputError as error:
            refusal = f"could be fitted. {error}"
            continue
        rule = Success.parse(success, dict.fromkeys([*studies.simulator.labels, *fitted]), level)
        if not (lacking := [label for label in rule.labels if label not in fitted]):
            return rule
        refusal = f"has a fit with {listing(lacking)}. A fit has {listing(fitted)}."
    raise InputError(f"None of {PROBES} simulated studies of {studies.rows:,} rows {refusal}")


def _under_no_effect(
    grid: Grid, largest: Studies, success: Success, null: Null, truths: Sequence[Values]
) -> Grid:
    if null is False:
        return {}
    scenarios = no_effect.derived(success, truths) if null is None else no_effect.stated(null)
    found: Grid = {}
    for position, scenario in enumerate(scenarios, 1):
        try:
            probe = largest.under(scenario, position)
            probe.study(0)
            margins = [success.margin(probe.truth(number)) for number in range(PROBES)]
        except InputError as error:  # as where the boundary is a scale of zero
            raise (no_effect.NoBoundaryError(error) if null is None else error) from None
        if null and all(margin > no_effect.ROUNDING for margin in margins):
            raise InputError(f"The claim is true under null, {scenario}, so no success is false.")
        found |= {(str(scenario), s.repeats): s.under(scenario, position) for s in grid.values()}
    return found


def _run(
    grid: Grid, success: Success, prob: float, count: int, runtime: Runtime, refitter: Refitter
) -> pd.DataFrame:
    numbers, total = range(count), count * len(grid)
    step = max(total // TASKS, 1)
    tasks = [(studies, numbers[k : k + step]) for studies in grid.values() for k in numbers[::step]]
    runtime = runtime if total < FEW_STUDIES else on_all_cores(runtime)
    lines = run_all(partial(_lines, success, prob), tasks, runtime, "Simulating", refitter)
    keys = [(*key, number) for key in grid for number in numbers]
    names = pd.DataFrame(keys, columns=["scenario", "repeats", "number"])
    return names.join(pd.DataFrame(list(chain(*lines))))


def _lines(success: Success, prob: float, task: tuple[Studies, range]) -> list[Line]:
    studies, numbers = task
    return studies.lines(numbers, success, prob)


def _table_of(grid: Grid, scenario: str, repeats: int, number: int) -> pd.DataFrame:
    return grid[scenario, repeats].study(number).table
