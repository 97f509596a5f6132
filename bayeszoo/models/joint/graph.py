"""One graph for tied parts: their own graphs side by side, and a potential for each tie."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.graph.replace import graph_replace

from bayeszoo.gaussian import LOG_TAU
from bayeszoo.graphs import triangles
from bayeszoo.graphs.graph import Tensor
from bayeszoo.graphs.problem import Problem, Reparameterisation
from bayeszoo.models.joint.design import JointDesign
from bayeszoo.models.joint.names import name_among
from bayeszoo.models.joint.normal_parts import collapse_of
from bayeszoo.models.joint.ties import GroupTie
from bayeszoo.models.shortcuts.non_centring import NonCentring, from_standard

type Models = Mapping[str, pm.Model]


def tied_problem(design: JointDesign) -> Problem:
    """The variables are the parts' own, so that each part's reparameterisations still apply."""
    own = {k: o.family.problem(o.design, o.design.training) for k, o in design.outcomes.items()}
    models = {response: problem.model for response, problem in own.items()}
    sizes = _sizes_of_effects(design, models)
    with pm.Model(model=None, check_bounds=False) as model:
        factors = {tie: tie.declare() for tie in design.ties}
        for response, part in models.items():
            _adopt(model, response, part)
        model.free_RVs.sort(key=lambda rv: sizes.get(rv, 0))  # where samplers expect effects
        for tie in design.noise_ties:
            density = _log_likelihood(design.only(tie.owners), models, factors[tie])
            pm.Potential(tie.name, density)
        for response, problem in own.items():
            if design.noise_shared_with(response) == [response]:
                pm.Potential(name_among(response, "y"), _own_log_likelihood(problem))
        groups = [_TiedGroups(tie, models, factors[tie]) for tie in design.group_ties]
        for tied in groups:
            pm.Potential(tied.tie.name, tied.log_copula())
    return Problem(
        model,
        unimodal=all(problem.unimodal for problem in own.values()),
        multimodal=any(problem.multimodal for problem in own.values()),
        latent=tuple(name_among(k, name) for k, problem in own.items() for name in problem.latent),
        collapse=collapse_of(design),
        is_stated=True,
        deferred=partial(_reparameterised, list(own.values()), groups, sizes),
    )


def _sizes_of_effects(design: JointDesign, models: Models) -> dict[Tensor, float]:
    """Terms are taken from the smallest to the largest, and tied ones together."""
    sizes: dict[Tensor, float] = {
        models[response][term.name]: term.size
        for response, outcome in design.outcomes.items()
        for term in outcome.priors.latent
    }
    for tie in design.group_ties:
        variables = [models[response][term.name] for response, term in tie.terms]
        sizes |= dict.fromkeys(variables, float(np.mean([sizes[rv] for rv in variables])))
    return sizes


def _adopt(model: pm.Model, response: str, part: pm.Model) -> None:
    """Rename a part's unknowns, and add them to the model with the value variables they have."""
    unknowns = {*part.free_RVs, *part.deterministics}
    for name, variable in part.named_vars.items():
        if variable not in unknowns:
            continue
        variable.name = name_among(response, name)
        dims = {name_among(response, dim): dim for dim in part.named_vars_to_dims.get(name, ())}
        model.add_coords({new: part.coords[old] for new, old in dims.items()})
        model.add_named_variable(variable, tuple(dims) or None)
        if (value := part.rvs_to_values.get(variable)) is None:
            model.deterministics.append(variable)
            continue
        value.name = name_among(response, value.name)
        transform = part.rvs_to_transforms[variable]
        model.free_RVs.append(variable)
        model.create_value_var(
            variable, default_transform=None, transform=transform, value_var=value
        )
        model.set_initval(variable, part.rvs_to_initial_values[variable])


def _own_log_likelihood(problem: Problem) -> Tensor:
    response = problem.model["y"]
    by_row = pm.logp(response, problem.model.rvs_to_values[response], warn_rvs=False)
    return (by_row * problem.row_weights).sum()


def _log_likelihood(design: JointDesign, models: Models, factor: Tensor) -> Tensor:
    """Of parts with tied noise. A row's is that of the responses which it has."""
    correlation, terms = factor @ factor.T, list[Tensor]()
    for present, shared in design.patterns():
        scores = []
        for response in np.array(list(design.outcomes), object)[present]:
            outcome = design.outcomes[response]
            rows = outcome.design.training[design.places[response][shared]]
            data = {name: pytensor.shared(a.astype(float)) for name, a in rows.arrays.items()}
            eta, parameters = outcome.arguments({**models[response].named_vars, **data})
            scores.append((data["response"] - eta) / parameters["sigma"])
            terms.append(-len(rows) * (pt.log(parameters["sigma"]).mean() + LOG_TAU / 2))
        root = triangles.cholesky([[correlation[i, j] for j in present if j <= i] for i in present])
        terms.append(_log_kernel(root, scores, len(shared)))
    return sum(terms[1:], terms[0])


def _log_kernel(root: triangles.Triangle, scores: list[Tensor], count: int) -> Tensor:
    """The log density of so many sets of correlated normal scores, without its constant."""
    squares = sum(pt.sqr(each).sum() for each in triangles.solve(root, scores))
    return -squares / 2 - count * sum(pt.log(row[-1]) for row in root)


@dataclass(frozen=True, eq=False)
class _TiedGroups:
    tie: GroupTie
    models: Models
    factor: Tensor

    @property
    def effects(self) -> list[Tensor]:
        return [self.models[response][term.name] for response, term in self.tie.terms]

    def log_copula(self) -> Tensor:
        """What turns the parts' independent densities of their effects into the joint one."""
        own = zip(self.effects, self._whiteners, self.tie.terms, strict=True)
        scores = [effects @ w[i] for effects, w, (_, term) in own for i in range(term.width)]
        joint = _log_kernel(self._root, scores, len(self.tie.terms[0][1].units))
        return joint + sum(pt.sqr(each).sum() for each in scores) / 2

    def non_centred(self, model: pm.Model, own: Sequence[NonCentring]) -> list[Reparameterisation]:
        """As each term's `own`, with the information of all the parts and their joint prior."""
        count, spans = len(self.tie.owners), self.tie.spans
        rows = [
            whitener[i] @ np.eye(count)[span]
            for whitener, span in zip(self._whiteners, spans, strict=True)
            for i in range(span.stop - span.start)
        ]
        whitener = pt.stack(triangles.solve(self._root, rows))
        (prior,) = model.replace_rvs_by_values([whitener.T @ whitener])
        information = [
            [*[0.0] * span.start, *row]
            for change, span in zip(own, spans, strict=True)
            for row in change.information
        ]
        # One part may have two terms here, and a change of coordinates cannot go by its own result.
        zeros = {change.variable: pt.zeros_like(change.variable) for change in own}
        right_sides = [side for change in own for side in change.right_sides]
        right_sides = graph_replace(right_sides, zeros, strict=False)
        standard = [c.variable[:, i] for c in own for i in range(len(c.information))]
        values, log_scales = from_standard(information, prior, right_sides, standard)
        changes = [
            Reparameterisation(
                change.variable,
                pt.specify_shape(pt.stack(values[span], axis=1), change.variable.type.shape),
                sum(log_scales[span]),
            )
            for change, span in zip(own, spans, strict=True)
        ]
        return changes[::-1]  # each reads the stand-ins of those after it

    @property
    def _whiteners(self) -> list[Tensor]:
        return [term.population(self.models[response])[0] for response, term in self.tie.terms]

    @property
    def _root(self) -> triangles.Triangle:
        return [[self.factor[i, j] for j in range(i + 1)] for i in range(len(self.tie.owners))]


def _reparameterised(
    parts: list[Problem],
    groups: list[_TiedGroups],
    sizes: Mapping[Tensor, float],
    problem: Problem,
) -> Problem:
    model, parts = problem.model, [part.with_all_shortcuts() for part in parts]
    changes = [change for part in parts for change in part.reparameterisations]
    for tied in groups:
        apart = {c.variable: c for c in changes if isinstance(c, NonCentring)}
        own = [apart[model.rvs_to_values[rv]] for rv in tied.effects]
        others = [change for change in changes if not any(change is each for each in own)]
        changes = [*tied.non_centred(model, own), *others]
    changes.sort(key=lambda change: -sizes.get(model.values_to_rvs[change.variable], 0))
    is_standard = {rv for part in parts for rv in _standard_variables(part)}
    standard = 0
    for rv in reversed(model.free_RVs):
        if rv not in is_standard:
            break
        standard += _size(rv)
    return replace(problem, reparameterisations=tuple(changes), standard=standard)


def _standard_variables(problem: Problem) -> list[Tensor]:
    found, left = list[Tensor](), problem.standard
    while left:
        found.append(problem.model.free_RVs[-1 - len(found)])
        left -= _size(found[-1])
    return found


def _size(effects: Tensor) -> int:
    return int(np.prod(effects.type.shape))
