"""Which parts are tied, and which cannot be."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from graphlib import CycleError, TopologicalSorter

from bayeszoo.data.times import causes_of
from bayeszoo.errors import InputError, listing
from bayeszoo.models.joint.model import Joint
from bayeszoo.models.joint.ties import GroupTie, Tie
from bayeszoo.models.regression.outcome import Outcome
from bayeszoo.properties import Property
from bayeszoo.terms.group import LKJ_ETA, Grouped

type Outcomes = Mapping[str, Outcome]

# Tied parts are sampled as one posterior, whose draws are then used as they are.
TO_BE_TIED = (
    Property.LINEAR_PREDICTOR
    | Property.TRUE_LIKELIHOOD
    | Property.FULL_DISTRIBUTION
    | Property.INDEPENDENT_ROWS
    | Property.RANDOM_SAMPLE
    | Property.COMPLETE_TABLE
    | Property.EXACT_PREDICTORS
    | Property.ONE_COMPONENT
)


def inputs_of(outcomes: Outcomes) -> dict[str, list[str]]:
    """For each response, the others that it is predicted from."""
    formulas = {response: outcome.design.formula for response, outcome in outcomes.items()}
    given = {k: {*f.predictor_columns, *f.known_columns} for k, f in formulas.items()}
    # Of `I(after - before) ~ before`, it is only `after` that the part explains.
    explained = {k: {*f.response_columns} - given[k] for k, f in formulas.items()}
    return {k: [other for other in formulas if explained[other] & given[k]] for k in formulas}


def causal_order(inputs: Mapping[str, list[str]]) -> list[str]:
    try:
        return list(TopologicalSorter(inputs).static_order())
    except CycleError as error:
        raise InputError(
            f"The responses predict each other in a circle, {' → '.join(error.args[1])}, so the "
            "parts make no distribution of them. Leave one out of the next one's formula."
        ) from None


def ties_of(joint: Joint, outcomes: Outcomes) -> list[Tie]:
    lkj_eta = joint.cor.arguments["eta"] if joint.cor else LKJ_ETA
    ties: list[Tie] = []
    if joint.correlate_noise:
        ties += _noise_ties(outcomes, lkj_eta)
    if joint.correlate_groups:
        ties += _group_ties(outcomes, lkj_eta)
    return ties


def connected(responses: Iterable[str], links: Iterable[Collection[str]]) -> list[list[str]]:
    """The sets of responses that the links join, all in their given order."""
    company = {response: {response} for response in responses}
    for link in links:
        joined = {other for response in link for other in company[response]}
        company |= dict.fromkeys(joined, joined)
    sets = dict.fromkeys(tuple(k for k in company if k in own) for own in company.values())
    return [*map(list, sets)]


def _noise_ties(outcomes: Outcomes, lkj_eta: float) -> Iterator[Tie]:
    """Noise stays independent of all that its part is predicted from, as a regression's must."""
    inputs, causes = inputs_of(outcomes), dict[str, set[str]]()
    for response in causal_order(inputs):
        causes[response] = set(inputs[response]).union(*(causes[k] for k in inputs[response]))
    needs = Property.NORMAL_NOISE | Property.LINEAR_PREDICTOR
    normal = [k for k, o in outcomes.items() if o.has(needs) and "sigma" in o.family.own_settings]
    links = [
        (a, b)
        for i, a in enumerate(normal)
        for b in normal[:i]
        if a not in causes[b] and b not in causes[a]
    ]
    for position, owners in enumerate(own for own in connected(normal, links) if len(own) > 1):
        what, advice = f"Correlating the noise of {listing(owners)}", "Give correlate_noise=False."
        for response in owners:
            _require_tiable(outcomes[response], what, Property.PLAIN_LIKELIHOOD, advice)
            if "se" in outcomes[response].family.known:
                raise InputError(f"{what} needs noise with no known part, such as se. {advice}")
        pairs = [(owners.index(a), owners.index(b)) for a, b in links if a in owners]
        yield Tie(f"noise_{position}", owners, pairs, lkj_eta)


def _group_ties(outcomes: Outcomes, lkj_eta: float) -> Iterator[GroupTie]:
    by_title = defaultdict[str, list[tuple[str, Grouped]]](list)
    for response, outcome in outcomes.items():
        # Only a saved fit's priors change its terms, and other priors may need a response.
        latent = outcome.priors.latent if outcome.design.state.priors else outcome.latent[None]
        own = (term for term in latent if isinstance(term, Grouped))
        for term in sorted(own, key=lambda term: term.position):
            groups = term.title.removesuffix(outcome.family.label_ending(None))
            by_title[groups].append((response, term))
    shared = {groups: terms for groups, terms in by_title.items() if len(dict(terms)) > 1}
    for position, (groups, terms) in enumerate(shared.items()):
        what = f"Correlating the effects of {groups!r} across the parts"
        advice = "Give correlate_groups=False."
        for response, term in terms:
            _require_tiable(outcomes[response], what, Property.PARAMETRIC, advice)
            if causes_of(outcomes[response].design.response):
                raise InputError(
                    f"{what} needs one set of them in each, but {response!r} has a set for each "
                    f"cause. {advice}"
                )
            if term.is_dense or term.remark:
                raise InputError(f"{what} needs groups that are not linked to each other. {advice}")
        owners = [response for response, term in terms for _ in range(term.width)]
        pairs = [(i, j) for i, a in enumerate(owners) for j, b in enumerate(owners[:i]) if a != b]
        yield GroupTie(f"groups_{position}", owners, pairs, lkj_eta, terms)


def _require_tiable(outcome: Outcome, what: str, needs: Property, advice: str) -> None:
    outcome.parts.require(what, TO_BE_TIED | needs, advice)
    for term in (term for part in outcome.latent.values() for term in part):
        if not term.is_independent:
            raise InputError(
                f"{what} needs terms whose units are independent, which rules out {term.title}. "
                f"{advice}"
            )
