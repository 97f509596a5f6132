"""The values of `--set`."""

import pytest

from bayeszoo.cli.settings import parse_settings


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("[relapse, non-relapse death,3]", ["relapse", "non-relapse death", 3]),
        ("[None,Some,Marked]", ["None", "Some", "Marked"]),
        ("[None,A little]", ["None", "A little"]),
        ("[0,5)", "[0,5)"),
        ("[not known]", "[not known]"),
    ],
)
def test_the_words_of_a_list_need_no_quotes(text, value):
    assert parse_settings([f"order={text}"]) == {"order": value}
