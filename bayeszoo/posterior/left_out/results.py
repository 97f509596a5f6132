"""Leave-one-out as users get it, of any kind of posterior."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from bayeszoo._support.arrays import Array
from bayeszoo.data.design import Design
from bayeszoo.diagnostics.loo import BUDGET, Loo, is_unreliable, pointwise_table
from bayeszoo.errors import InputError, require_count
from bayeszoo.posterior.base import Posterior
from bayeszoo.posterior.fitted import FormulaPosterior
from bayeszoo.posterior.joint.posterior import JointPosterior
from bayeszoo.posterior.left_out.groups import codes_of, labels_of
from bayeszoo.posterior.left_out.repairs import needs_repair, repaired
from bayeszoo.posterior.left_out.table_units import TIED, SingleRows, WholeGroups, require_separable
from bayeszoo.posterior.left_out.units import OwnObservations
from bayeszoo.posterior.own.posterior import OwnPosterior

_WHOLE_GROUPS = "Leaving out whole groups"


def loo_of(posterior: Posterior, labels: pd.Series | None = None, budget: int = BUDGET) -> Loo:
    """Repaired, and kept for all who ask for the same. `labels` are from `group_labels`."""
    require_count("budget", budget, 0)
    made = posterior.once(_results)
    key = budget, None if labels is None else (labels.name, *labels.astype(str).fillna(""))
    if key not in made:
        made[key] = _computed(posterior, labels, budget)
    return made[key]


def group_labels(
    posterior: Posterior, groups: object, rivals: Iterable[Posterior] = ()
) -> pd.Series:
    """By position in its table. A rival that was fitted to the same table may have the column."""
    own = _designs(posterior)
    others = [design for rival in rivals for design in _designs(rival)]
    return labels_of(groups, own + [d for d in others if d.table.index.equals(own[0].table.index)])


def group_of_each_row(posterior: Posterior, labels: pd.Series) -> Array:
    """Its name, for the training rows, or in a joint model for the rows that any part uses."""
    if not isinstance(posterior, JointPosterior):
        codes, names = codes_of(labels, _designs(posterior)[0])
        return names.to_numpy()[codes]
    result = np.empty(len(posterior.observations), object)
    for response, part in posterior.fitted.items():
        result[posterior.structure.positions[response]] = group_of_each_row(part, labels)
    return result


def _designs(posterior: Posterior) -> list[Design]:
    if isinstance(posterior, JointPosterior):
        return [part.design for part in posterior.fitted.values()]
    if isinstance(posterior, FormulaPosterior):
        return [posterior.design]
    raise InputError(
        f"{_WHOLE_GROUPS} needs a model with a formula and a table. In a PyMC model, observe each "
        "group as one vector, with its effects integrated out."
    )


def _results(posterior: Posterior) -> dict[object, Loo]:
    return {}


def _computed(posterior: Posterior, labels: pd.Series | None, budget: int) -> Loo:
    if isinstance(posterior, JointPosterior):
        return _of_responses(posterior, labels, budget)
    if isinstance(posterior, OwnPosterior):
        return _of_own(posterior, budget)
    assert isinstance(posterior, FormulaPosterior)
    if labels is not None:
        return _of_groups(posterior, labels, budget)
    if not needs_repair(loo := posterior.loo):
        return loo
    codes = posterior.observation_of_row
    is_by_row = codes.max() + 1 == len(codes)
    units = SingleRows(posterior) if is_by_row else WholeGroups(posterior, codes)
    return repaired(loo, posterior.left_out.by_draw, units, budget)


def _of_own(posterior: OwnPosterior, budget: int) -> Loo:
    if isinstance(kept := posterior.kept.get("loo"), str):
        raise InputError(kept)
    if kept and (budget == BUDGET or (kept.ok and not kept.repairs)):
        return kept
    posterior.graph_for("Leave-one-out under another budget")
    if not needs_repair(loo := posterior.loo):
        return loo
    return repaired(loo, posterior.left_out.by_draw, OwnObservations(posterior), budget)


def _of_groups(posterior: FormulaPosterior, labels: pd.Series, budget: int) -> Loo:
    require_separable(posterior, _WHOLE_GROUPS)
    codes, names = codes_of(labels, posterior.design)
    units = WholeGroups(posterior, codes)
    values, by_draw = units.reweighted
    table, error = pointwise_table(values, names), posterior.error_of(by_draw)
    caveat = f"All the rows of one {names.name} are left out together, and predicted as a new one."
    loo = Loo(table, error, units.max_k, 0, caveat, "group")
    return repaired(loo, by_draw, units, budget)


def _of_responses(posterior: JointPosterior, labels: pd.Series | None, budget: int) -> Loo:
    """A unit's density is the product of its independent blocks', also without that unit."""
    if labels is not None:
        loos = [loo_of(posterior.part(k), labels, budget) for k in posterior.responses]
        index = loos[0].pointwise.index.append([x.pointwise.index for x in loos[1:]]).unique()
        return _product(loos, [index.get_indexer(x.pointwise.index) for x in loos], index)
    posterior.require_true_likelihood()
    loos, places, advice = [], [], f"A repair {TIED}"
    for block in posterior.blocks:
        first, *others = block.fitted.values()
        loos.append(replace(block.loo, _advice=advice) if others else loo_of(first, None, budget))
        places.append(np.searchsorted(posterior.structure.row_keys, block.structure.row_keys))
    return replace(_product(loos, places, posterior.observations), _caveat=posterior.loo_caveat)


def _product(loos: Sequence[Loo], places: Sequence[Array], index: pd.Index) -> Loo:
    """A line counts as repaired only if none of its factors is still unreliable."""
    values = np.tile([0, 0, np.nan], (len(index), 1))
    how, is_left = np.full(len(index), "", object), np.zeros(len(index), bool)
    for loo, lines in zip(loos, places, strict=True):
        values[lines, :2] += loo.pointwise[["elpd", "p"]].to_numpy()
        values[lines, 2] = np.fmax(values[lines, 2], loo.pareto_k.to_numpy())
        how[lines] = np.where(loo.pointwise["repair"] == "", how[lines], loo.pointwise["repair"])
        is_left[lines] |= is_unreliable(loo)
    return replace(
        loos[0],
        pointwise=pointwise_table(values, index).assign(repair=np.where(is_left, "", how).tolist()),
        mcse=float(np.linalg.norm([loo.mcse for loo in loos])),
        _max_k=min(loo._max_k for loo in loos),
        _advice=" ".join(dict.fromkeys(loo._advice for loo in loos if not loo.ok)),
    )
