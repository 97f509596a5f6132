"""What a file of format 2, or of format 1, means where a new fit would mean something else."""

from bayeszoo.formula.functions import Constants


def upgraded(constants: Constants) -> Constants:
    """The design's constants, with the choices that such a file made without recording them."""
    return constants
