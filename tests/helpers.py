import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bayeszoo._support.runtime import Runtime
from bayeszoo.samplers.target import Target

REFERENCE = os.environ.get("BAYESZOO_REFERENCE")
needs_reference = pytest.mark.skipif(REFERENCE is None, reason="BAYESZOO_REFERENCE is not set")


def slow_unless(quick, *values):
    """A case of a parametrised test, left to `-m slow` where a cheaper one runs the same code."""
    return pytest.param(*values, marks=() if quick else pytest.mark.slow)


def exhaustive_unless(in_ci, *values, **options):
    """A case of a slow test that takes minutes, left out of CI where others run the same code."""
    return pytest.param(*values, marks=() if in_ci else pytest.mark.exhaustive, **options)


def reference(*parts):
    return Path(REFERENCE, *parts)


def reference_case(file, position):
    return json.loads(reference(file).read_text())[position]


def study(name):
    """A published fit: its table, its coefficients, and its whole entry."""
    entry = reference_case("studies/expected.json", name)
    table = pd.read_csv(reference("studies", entry["data"]))
    return table, pd.DataFrame(entry["coefficients"]).T, entry


def log_likelihood(model, table, rows=None, **draws):
    """Of each row, at one value of each variable."""
    design = model.design(table)
    predictor = model.predictor(design, {k: np.array([v], float) for k, v in draws.items()})
    return predictor.log_likelihood(
        design.read(table if rows is None else rows, with_response=True)[0]
    )[0]


def codes(fit):
    return {finding.code for finding in fit.verdict.findings}


def message(fit, code):
    return " ".join(finding.message for finding in fit.verdict.findings if finding.code == code)


def assert_same_posterior(first, second, kurtosis=0):
    """Two summaries agree within their Monte Carlo errors. An sd's grows with excess kurtosis."""
    errors = np.hypot(first["mcse"].to_numpy(), second["mcse"].to_numpy())
    np.testing.assert_array_less(
        abs(first["mean"].to_numpy() - second["mean"].to_numpy()), 4.5 * errors
    )
    stretch = abs(first["sd"].to_numpy() / second["sd"].to_numpy() - 1)
    sd_error = np.sqrt((np.asarray(kurtosis) + 2) / 2 / second["ess_bulk"].to_numpy())
    np.testing.assert_array_less(
        stretch, np.maximum(0.12, 4.5 * sd_error * (np.asarray(kurtosis) > 3))
    )


def assert_same_density(model, table):
    """The density that is sampled is the model's own, times a Jacobian found by differences."""
    design = model.design(table)
    target = Target(model.problem(design, design.training), Runtime(1, False))
    plain = target.untransformed()
    points = target.start + np.random.default_rng(0).normal(0, 0.1, (2, target.size))
    for point in points:
        steps = 1e-6 * np.eye(target.size)
        ahead, behind = (target.carried_to(plain, point + s) for s in (steps, -steps))
        log_jacobian = np.linalg.slogdet((ahead - behind) / 2e-6)[1]
        expected = plain.log_density(target.carried_to(plain, point[None])) + log_jacobian
        np.testing.assert_allclose(target.log_density(point[None]), expected, atol=1e-5, rtol=1e-8)


def run_python(source, folder, **environment):
    """Run a script, with no main guard, in a new process."""
    script = Path(folder, "script.py")
    script.write_text(source)
    return subprocess.run(
        [sys.executable, str(script)],
        capture_output=True,
        text=True,
        cwd=folder,
        env=os.environ | environment,
        timeout=900,
    )
