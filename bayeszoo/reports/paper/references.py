"""The works that a paragraph of methods, or a table's notes, may cite."""

from typing import NamedTuple


class Reference(NamedTuple):
    short: str
    full: str


PYMC = Reference(
    "Abril-Pla et al., 2023",
    "Abril-Pla, O., Andreani, V., Carroll, C., Dong, L., Fonnesbeck, C. J., Kochurov, M., Kumar, "
    "R., Lao, J., Luhmann, C. C., Martin, O. A., Osthege, M., Vieira, R., Wiecki, T., & Zinkov, R. "
    "(2023). PyMC: A modern and comprehensive probabilistic programming framework in Python. PeerJ "
    "Computer Science, 9, e1516.",
)
IMPUTATION = Reference(
    "Bartlett et al., 2015",
    "Bartlett, J. W., Seaman, S. R., White, I. R., & Carpenter, J. R. (2015). Multiple imputation "
    "of covariates by fully conditional specification: Accommodating the substantive model. "
    "Statistical Methods in Medical Research, 24(4), 462–487.",
)
CLUSTERS = Reference(
    "Bell & McCaffrey, 2002",
    "Bell, R. M., & McCaffrey, D. F. (2002). Bias reduction in standard errors for linear "
    "regression with multi-stage samples. Survey Methodology, 28(2), 169–181.",
)
TREES = Reference(
    "Chipman et al., 2010",
    "Chipman, H. A., George, E. I., & McCulloch, R. E. (2010). BART: Bayesian additive regression "
    "trees. The Annals of Applied Statistics, 4(1), 266–298.",
)
SMC = Reference(
    "Del Moral et al., 2006",
    "Del Moral, P., Doucet, A., & Jasra, A. (2006). Sequential Monte Carlo samplers. Journal of "
    "the Royal Statistical Society: Series B, 68(3), 411–436.",
)
R_SQUARED = Reference(
    "Gelman et al., 2019",
    "Gelman, A., Goodrich, B., Gabry, J., & Vehtari, A. (2019). R-squared for Bayesian regression "
    "models. The American Statistician, 73(3), 307–309.",
)
NUTS = Reference(
    "Hoffman & Gelman, 2014",
    "Hoffman, M. D., & Gelman, A. (2014). The No-U-Turn sampler: Adaptively setting path lengths "
    "in Hamiltonian Monte Carlo. Journal of Machine Learning Research, 15(47), 1593–1623.",
)
MEDIATION = Reference(
    "Imai et al., 2010",
    "Imai, K., Keele, L., & Tingley, D. (2010). A general approach to causal mediation analysis. "
    "Psychological Methods, 15(4), 309–334.",
)
INTRACLASS = Reference(
    "Nakagawa et al., 2017",
    "Nakagawa, S., Johnson, P. C. D., & Schielzeth, H. (2017). The coefficient of determination R² "
    "and intra-class correlation coefficient from generalized linear mixed-effects models "
    "revisited and expanded. Journal of the Royal Society Interface, 14(134), 20170213.",
)
AREAS = Reference(
    "Riebler et al., 2016",
    "Riebler, A., Sørbye, S. H., Simpson, D., & Rue, H. (2016). An intuitive Bayesian spatial "
    "model for disease mapping that accounts for scaling. Statistical Methods in Medical "
    "Research, 25(4), 1145–1165.",
)
R_HAT = Reference(
    "Vehtari et al., 2021",
    "Vehtari, A., Gelman, A., Simpson, D., Carpenter, B., & Bürkner, P.-C. (2021). "
    "Rank-normalization, folding, and localization: An improved R-hat for assessing convergence of "
    "MCMC (with discussion). Bayesian Analysis, 16(2), 667–718.",
)
PARETO_SMOOTHING = Reference(
    "Vehtari et al., 2024",
    "Vehtari, A., Simpson, D., Gelman, A., Yao, Y., & Gabry, J. (2024). Pareto smoothed importance "
    "sampling. Journal of Machine Learning Research, 25(72), 1–58.",
)
SURVEYS = Reference(
    "Williams & Savitsky, 2021",
    "Williams, M. R., & Savitsky, T. D. (2021). Uncertainty estimation for pseudo-Bayesian "
    "inference under complex sampling. International Statistical Review, 89(1), 72–107.",
)
# In the order of a list of references.
_ALL = (
    PYMC,
    IMPUTATION,
    CLUSTERS,
    TREES,
    SMC,
    R_SQUARED,
    NUTS,
    MEDIATION,
    INTRACLASS,
    AREAS,
    R_HAT,
    PARETO_SMOOTHING,
    SURVEYS,
)


def cited_in(text: str) -> list[str]:
    return [reference.full for reference in _ALL if reference.short in text]
