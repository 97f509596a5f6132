"""Findings about the model. They never change whether the draws can be trusted."""

from collections.abc import Iterator

from bayeszoo.errors import listing
from bayeszoo.findings import Finding
from bayeszoo.inference.posterior import Posterior
from bayeszoo.models.separation import separating_labels
from bayeszoo.runtime import serial_blas


def criticise(posterior: Posterior) -> list[Finding]:
    with serial_blas():
        return [finding for check in (_empty_classes, _separation) for finding in check(posterior)]


def _empty_classes(posterior: Posterior) -> Iterator[Finding]:
    if empty := posterior.design.empty_classes:
        yield Finding(
            "empty_class",
            f"No row is in the class {listing(empty)}. It keeps its cutpoint and its probability, "
            "which rest partly on the prior.",
        )


def _separation(posterior: Posterior) -> Iterator[Finding]:
    if labels := separating_labels(posterior.design):
        yield Finding(
            "separation",
            f"Separation: {listing(labels)} predicts the response perfectly on some rows, so the "
            "data give the direction of that effect and only the prior limits its size. Choose "
            "that prior with care, merge levels, or collect more rows.",
        )
