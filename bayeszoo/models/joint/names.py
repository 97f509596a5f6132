"""A part's labels and variables, as they are called among those of the other parts."""

from collections.abc import Mapping

# A trace takes "/" for a path, and a second "|" would hide where the response begins.
_STAND_INS = str.maketrans("/|", "÷¦")


def labels_among[T](response: str, by_label: Mapping[str, T]) -> dict[str, T]:
    return {f"{label} | {response}": value for label, value in by_label.items()}


def name_among(response: str, name: object) -> str:
    """Of a variable, or of one of its dimensions."""
    return f"{name} | {response.translate(_STAND_INS)}"


def own_names[T](response: str, by_name: Mapping[str, T]) -> dict[str, T]:
    """Those that are this part's, under the names that it knows."""
    ending = name_among(response, "")
    return {k.removesuffix(ending): value for k, value in by_name.items() if k.endswith(ending)}
