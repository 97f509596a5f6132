"""Rows that are not independent: like residuals in time, in space or in clusters."""

from bayeszoo.criticism.case import Case
from bayeszoo.criticism.dependence import series
from bayeszoo.criticism.dependence.clusters import clustered_residuals
from bayeszoo.criticism.dependence.space import spatial_residuals
from bayeszoo.findings import Finding


def dependent_rows(case: Case) -> list[Finding]:
    design, level = case.design, case.false_alarms / 4
    if design.whereabouts.findings is not None:
        return design.whereabouts.findings
    if "counts" in design.auxiliaries:  # a row's fellows are then its own copies
        return []
    simulation, in_time = case.simulation, series.orders_in_time(design)
    in_series = [] if in_time else series.orders_in_series(design)
    # The likeliest causes come first, since each would also show as the next.
    return (
        [*series.autocorrelation(simulation, in_time, level), *spatial_residuals(simulation, level)]
        or list(clustered_residuals(simulation, level))
        or list(series.autocorrelation(simulation, in_series, level))
        or list(series.autocorrelation(simulation, series.order_of_table(design), level))
    )
