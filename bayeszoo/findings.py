"""What a fit has to tell its user."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Finding:
    """One thing worth knowing about the data, the model or the draws.

    Attributes:
        code: A stable name for this kind of finding.
        message: What was seen and what to try, in plain words.
        fatal: Whether it means that the draws cannot be trusted.
    """

    code: str
    message: str
    fatal: bool = False


@dataclass(frozen=True)
class Verdict:
    """Whether the draws can be trusted, and every finding."""

    findings: tuple[Finding, ...] = ()

    @property
    def ok(self) -> bool:
        """True when the draws represent the model's posterior."""
        return not any(finding.fatal for finding in self.findings)

    @property
    def failures(self) -> str:
        """The messages of the findings that make the verdict not ok."""
        return " ".join(finding.message for finding in self.findings if finding.fatal)

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        headline = "Verdict: ok" if self.ok else "Verdict: NOT OK. Do not use these numbers."
        return "\n".join([headline, *(f"- {f.message} [{f.code}]" for f in self.findings)])
