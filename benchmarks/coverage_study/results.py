"""The records of the simulations, as tables in Markdown."""

from collections import Counter

import numpy as np
import pandas as pd

from benchmarks.coverage_study.entries import ENTRIES
from benchmarks.coverage_study.mediations import PARTS

LEAST, MOST = 0.91, 0.995
# Where nearly every line is doubted, the few that are left cannot measure a coverage.
MIN_SHARE_TRUSTED = 0.1
HEADINGS = ["Means", "Difference", "Ratio", "Effects", "Dependence", "Prediction"]
OF_GROUPS = ["Each group", "New group"]
OF_DEPENDENCE = ["Unseen mean", "Unseen row", "Each area"]
OF_PARAMETERS = ["Ratio of parameters", "Difference of parameters", "Correlation"]


def coverages(records):
    """For each entry and answer. A simulation's lines are correlated, so it counts as a cluster."""
    tallies = pd.DataFrame(
        {"entry": record["entry"], "answer": answer, **tally}
        for record in records
        for answer, tally in record["answers"].items()
    )
    found = {}
    for (name, answer), own in tallies.groupby(["entry", "answer"]):
        total = own.sum(numeric_only=True)
        is_measured = total["trusted"] >= MIN_SHARE_TRUSTED * total["lines"]
        trusted = total["trusted"] if is_measured else np.nan
        covered, strictly = total["covered"] / trusted, total["covered_strictly"] / trusted
        found[name, answer] = {
            "covered": covered,
            "strictly": strictly,
            "error": np.linalg.norm(own["covered"] - covered * own["trusted"]) / trusted,
            "doubted": 1 - total["trusted"] / total["lines"],
            "of_all": total["covered_of_all"] / total["lines"],
            "missed": covered < LEAST or (strictly > MOST and not ENTRIES[name].few_groups),
        }
    return found


def markdown(records):
    """The tables, then each miss and each error. Also whether there was none of either."""
    found, names = coverages(records), {record["entry"] for record in records}
    names = [name for name in ENTRIES if name in names]
    times = [name for name in names if "Curves" in ENTRIES[name].answers]
    grouped = [name for name in names if ENTRIES[name].answers.keys() & OF_GROUPS]
    dependent = [name for name in names if ENTRIES[name].answers.keys() & OF_DEPENDENCE]
    parametric = [name for name in names if ENTRIES[name].answers.keys() & OF_PARAMETERS]
    mediated = [name for name in names if ENTRIES[name].answers.keys() & PARTS]
    apart = times + mediated + [name for name in parametric if "Means" not in ENTRIES[name].answers]
    of_times = list(dict.fromkeys(answer for name in times for answer in ENTRIES[name].answers))
    misses = [
        f"- `{name}`, {answer}: {100 * cell['covered']:.1f} ± {100 * cell['error']:.1f}"
        for (name, answer), cell in found.items()
        if cell["missed"]
    ]
    errors = Counter(
        (record["entry"], *error) for record in records for error in record["errors"].items()
    )
    parts = [
        _entries(records, names),
        _answers(found, [name for name in names if name not in apart], HEADINGS),
        _answers(found, grouped, OF_GROUPS),
        _answers(found, dependent, OF_DEPENDENCE),
        _answers(found, parametric, OF_PARAMETERS),
        _answers(found, mediated, PARTS),
        _answers(found, times, of_times),
        "\n".join([f"{len(misses)} of {len(found)} figures are outside the limits.", *misses]),
        "\n".join(f"- `{k}`, {what}, {count} ×: {why}" for (k, what, why), count in errors.items()),
    ]
    has_crashed = any(not why.startswith("InputError") for _, _, why in errors)
    return "\n\n".join(filter(None, parts)), not (misses or has_crashed)


def _entries(records, names):
    runs, lines = pd.DataFrame(records).groupby("entry"), []
    for name in names:
        entry, own = ENTRIES[name], runs.get_group(name)
        model, failed = f"`{type(entry.model).__name__}`", f"{1 - own['ok'].mean():.1%}"
        lines.append([name, model, entry.design, len(own), failed, f"{own['seconds'].mean():.2f}"])
    return _table(["Entry", "Model", "Design"], ["Runs", "Not ok or refused", "CPU s"], lines)


def _answers(found, names, answers):
    lines = [[name, *(_cell(found.get((name, answer))) for answer in answers)] for name in names]
    return _table(["Entry"], answers, lines) if names else ""


def _cell(cell):
    if cell is None:
        return ""
    if np.isnan(cell["covered"]):
        return f"doubted: {100 * cell['of_all']:.1f}"
    text = f"{100 * cell['covered']:.1f}"
    if cell["covered"] - cell["strictly"] > 0.001:
        text = f"{100 * cell['strictly']:.0f}–{text}"
    text = f"**{text}**" if cell["missed"] else text
    return f"{text} ({cell['doubted']:.0%})" if cell["doubted"] >= 0.005 else text


def _table(words, figures, lines):
    head, *body = (f"| {' | '.join(map(str, line))} |" for line in [[*words, *figures], *lines])
    return "\n".join([head, f"|{'---|' * len(words)}{'--:|' * len(figures)}", *body])
