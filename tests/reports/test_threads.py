"""Threads that draw at the same time get the figures that they would alone."""

import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import arviz_plots as azp
import matplotlib
import pytest

import bayeszoo as bz
from bayeszoo.figures import canvas


def test_a_figure_does_not_take_the_colours_of_one_that_another_thread_is_making(cars_fit):
    def own_figure():
        figure, (axis,) = canvas.panels()
        axis.plot([0, 1])
        return canvas.png(figure, dpi=20)

    def plot_while_the_other_tries(*arguments, **options):
        other.start()
        other.join(0.3)
        return azp.plot_dist(*arguments, **options)

    drawn, alone = [], own_figure()
    other = threading.Thread(target=lambda: drawn.append(own_figure()))
    canvas.from_arviz(plot_while_the_other_tries, cars_fit.idata, var_names=["sigma"])
    other.join()
    assert drawn == [alone]


@pytest.mark.slow
def test_reports_from_several_threads_are_those_from_one(table, tmp_path):
    def page(name):
        return bz.report(fit, tmp_path / f"{name}.html").read_bytes()

    fit = bz.fit(bz.Linear("y ~ x"), table, seed=1)
    alone, settings, filters = page("alone"), matplotlib.rcParams.copy(), list(warnings.filters)
    with ThreadPoolExecutor(2) as pool:
        assert [content == alone for content in pool.map(page, "ab")] == [True] * 2
    assert (matplotlib.rcParams, warnings.filters) == (settings, filters)
