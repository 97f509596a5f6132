"""The family of ordered classes."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from bayeszoo.data.design import Design
from bayeszoo.data.responses import Classes
from bayeszoo.data.state import State
from bayeszoo.distributions.general import OrderedLogit, OrderedProbit
from bayeszoo.errors import InputError, listing, require_between, require_choice
from bayeszoo.findings import Finding
from bayeszoo.formula.terms import response_of
from bayeszoo.graphs.graph import Tensor
from bayeszoo.io.columns import as_levels
from bayeszoo.models.families.base import Parameters, Regression
from bayeszoo.models.families.ordinal.corners import corners_of, terms_named
from bayeszoo.models.families.ordinal.outcome import WithCutpoints
from bayeszoo.models.families.ordinal.unequal import PRIOR, WithUnequalEffects, cutpoints
from bayeszoo.observation.links import LOGIT, PROBIT, Link
from bayeszoo.priors.cutpoints import Cutpoints
from bayeszoo.priors.resolved import PRIOR_WIDTH, ResolvedPrior
from bayeszoo.properties import Property


@dataclass(frozen=True, kw_only=True)
class Ordinal(Regression):
    """P(y ≤ k) = F(cutₖ − η): one of several ordered classes, such as ratings.

    Attributes:
        order: The classes from lowest to highest. Numbers and ordered categoricals need none.
        link: `"probit"` or `"logit"`.
        unequal: Terms of the formula that have an effect of their own at each cutpoint, such as
            `"~ g"`. Under the logit, these are partial proportional odds.
        expected_shares: For each class, the share of rows that you expect in it, with the
            predictors at their means. The cutpoints' wide prior is set around these, and otherwise
            around the observed shares.
    """

    order: Sequence[Any] | None = None
    link: str = "probit"
    unequal: str | None = None
    expected_shares: Sequence[float] | None = None

    log_concave = True
    classifies = True
    outcome_class = WithCutpoints

    def __post_init__(self) -> None:
        require_choice("link", self.link, ("probit", "logit"))
        if self.intercept is not None:
            raise InputError(
                "Ordinal has cutpoints and no intercept, so it takes no such prior. For theirs, "
                "give expected_shares."
            )
        if self.order is not None:
            if np.ndim(self.order) != 1:
                raise InputError(f"order must be a list such as [low, high], not {self.order!r}.")
            object.__setattr__(self, "order", tuple(np.array(self.order, dtype=object).tolist()))
        if (text := self.unequal) is not None and not (
            isinstance(text, str) and "~" in text and response_of(text) is None
        ):
            raise InputError(f"unequal must be a formula such as '~ g', not {text!r}.")
        self._read_expected_shares()
        super().__post_init__()

    def _read_expected_shares(self) -> None:
        if (shares := self.expected_shares) is None:
            return
        if np.ndim(shares) != 1:
            raise InputError(f"expected_shares must be a list such as [0.3, 0.7], not {shares!r}.")
        for share in shares:
            require_between("Each of expected_shares", share, 0, 1)
        if abs(sum(shares) - 1) > 0.02:  # so that thirds may be rounded
            raise InputError(f"expected_shares must add up to 1, and not {sum(shares):g}.")
        object.__setattr__(self, "expected_shares", tuple(map(float, shares)))

    def without_priors(self) -> Self:
        return replace(super().without_priors(), expected_shares=None)

    @property
    def link_function(self) -> Link:
        return PROBIT if self.link == "probit" else LOGIT

    @property
    def equation(self) -> str:
        function = "Φ" if self.link == "probit" else "logistic"
        return f"P(y ≤ class) = {function}(cut − η{' − departure' * bool(self.unequal)})"

    @property
    def ratio(self) -> str | None:
        return "cumulative odds" if self.link == "logit" else None

    def response(self, label: str, values: Any) -> Classes:
        return Classes.in_order(label, values, self.order)

    def classes_named(self, labels: Collection[str], declared: Sequence[Any]) -> Sequence[Any]:
        """Without `order`, the chain of the cutpoints, as in `cut[low|mid]` and `cut[mid|top]`."""
        cuts = filter(None, (re.fullmatch(r"cut\[([^|]*)\|([^|]*)\]", k) for k in labels))
        above = {cut[1]: cut[2] for cut in cuts}
        if self.order or (declared and not above):
            return self.order or declared
        chain = [name for name in above if name not in above.values()]
        if len(chain) == 1:
            while chain[-1] in above:
                chain.append(above.pop(chain[-1]))
        if above or not chain:
            raise InputError(
                "The cutpoints must lead from the lowest class to the highest, as 'cut[low|mid]' "
                "and 'cut[mid|top]' do. Or list the classes in order=[...]."
            )
        return as_levels(chain)

    def design(self, data: object, saved: State | None = None) -> Design:
        design = super().design(data, saved)
        if not design.formula.intercept:
            raise InputError("Ordinal's cutpoints act as its intercept. Remove '0 +' or '- 1'.")
        if (shares := self.expected_shares) and len(shares) != len(names := design.classes.names):
            raise InputError(
                f"expected_shares has {len(shares)} shares, but the classes are {listing(names)}. "
                "List them all in order=[...]."
            )
        if self.unequal:
            self._require_unequal(design)
        return design

    def _require_unequal(self, design: Design) -> None:
        if len(design.classes.levels) < 3:
            raise InputError("Two classes have one cutpoint, so no effect can be unequal.")
        # Either would move the draws or the rows after the cutpoints were put in order.
        self.parts(design).require("unequal", Property.RANDOM_SAMPLE | Property.EXACT_PREDICTORS)

    def outcome(self, design: Design) -> WithCutpoints:
        if not self.unequal:
            return WithCutpoints(self, design)
        corners = corners_of(terms_named(self.unequal, design), design)
        return WithUnequalEffects(self, design, corners)

    def unequal_with(self, design: Design, column: str) -> str | None:
        """The setting that gives this column an effect at each cutpoint too, if there is one."""
        given = terms_named(self.unequal, design) if self.unequal else []
        own = [t for t in design.formula.terms if len(t) == 1 and t[0].columns == [column]]
        if not own or own[0] in given:
            return None
        text = "~ " + " + ".join(":".join(f.source for f in term) for term in given + own)
        try:
            replace(self, unequal=text)._require_unequal(design)
        except InputError:
            return None
        return text

    def likelihood(self, eta: Tensor, parameters: Parameters) -> Tensor:
        family = OrderedProbit if self.link == "probit" else OrderedLogit
        return family.dist([eta, cutpoints(parameters)])

    def default_intercept(self, design: Design, spread: float) -> ResolvedPrior:
        rows = design.training
        # Half a row keeps a class that never occurs from having no width.
        seen = design.classes.counts(rows, rows.multiplicity).clip(0.5)
        counts = seen if self.expected_shares is None else np.array(self.expected_shares)
        mu = self.link_function.function(counts.cumsum()[:-1] / counts.sum()) + rows.offset.mean()
        return ResolvedPrior(Cutpoints, {"mu": mu, "sigma": PRIOR_WIDTH})

    def design_findings(self, design: Design) -> Iterable[Finding]:
        outcome = self.outcome(design)
        return outcome.empty_cells() if isinstance(outcome, WithUnequalEffects) else ()

    def describe_priors(self, design: Design) -> dict[str, str]:
        outcome = self.outcome(design)
        labels = outcome.by_cutpoint if isinstance(outcome, WithUnequalEffects) else {}
        return super().describe_priors(design) | dict.fromkeys(labels, PRIOR)

    def equations(self, design: Design) -> list[str]:
        terms = (self.unequal or "").partition("~")[2].strip()
        own = f"departure = the effect of {terms} at that cut, less its mean over the cuts"
        return super().equations(design) + [own] * bool(terms)

    def reading(self, design: Design) -> str:
        own = (
            " A label that ends in a cutpoint is the effect on being above that cutpoint, and the "
            "same label without one is the mean of those effects."
        )
        return super().reading(design) + own * bool(self.unequal)
