"""What a file of format 2, or of format 1, means where a new fit would mean something else."""

from dataclasses import asdict, replace

from bayeszoo.data.design import Design
from bayeszoo.formula.functions import Memory
from bayeszoo.models.bart.priors import TreePriors


def upgraded(constants: Memory) -> Memory:
    """The design's constants, with the choices that such a file made without recording them."""
    # Rows of no weight were fitted, tied times were exact, and an empty start was a gap.
    return {"needs_weight": False, "tied_times": [], "empty_starts": False} | constants


def upgraded_terms(record: Memory) -> Memory:
    """A formula's record, in which each kind of special term had a key of its own."""
    if "calls" in record:
        return record
    return record | {
        "calls": [*record["smooths"], *filter(None, [record.get("series")])],
        "groups": [g | {"effects": upgraded_terms(g["effects"])} for g in record["groups"]],
        "parameters": {name: upgraded_terms(own) for name, own in record["parameters"].items()},
    }


def with_tree_priors(design: Design) -> Design:
    """BART's, which had a logistic link for classes, and a fixed share for the noise."""
    if (today := TreePriors.of(design)).link == "identity":
        priors = replace(today, noise_scale=0.15, leaf_scale=None)
    else:
        priors = replace(today, link="logit", level=0.0, leaf_scale=None)
    return replace(design, state=replace(design.state, priors=asdict(priors)))
