"""`help()` on a model explains each of its settings once, in the words nearest to that model."""

import pydoc
import re
from dataclasses import dataclass, fields

import pytest

import bayeszoo as bz
from bayeszoo.models.registry import zoo


def explanations(kind, setting):
    return re.findall(rf"^    {setting}: (\S+ .*)", pydoc.getdoc(kind), re.MULTILINE)


@pytest.mark.parametrize("kind", zoo().values(), ids=zoo())
def test_every_setting_is_explained_once(kind):
    counts = {field.name: len(explanations(kind, field.name)) for field in fields(kind)}
    assert counts == dict.fromkeys(counts, 1)


def test_a_users_family_inherits_the_explanations_that_it_does_not_replace():
    @dataclass(frozen=True, kw_only=True)
    class Documented(bz.Poisson):
        """Visits.

        Attributes:
            counts: The column of households.
        """

    assert explanations(Documented, "counts") == ["The column of households."]
    assert explanations(Documented, "hurdle") == explanations(bz.Poisson, "hurdle") != []
