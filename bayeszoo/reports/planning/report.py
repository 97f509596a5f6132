"""A plan's report: what an ethics board or a regulator would ask of a design."""

from collections.abc import Iterator

from bayeszoo.models.joint.model import Joint
from bayeszoo.planning.result import Plan
from bayeszoo.reports.document import Block, Bullets, Document, Paragraph, Section
from bayeszoo.reports.planning import assumptions, characteristics, record


def plan_document(plan: Plan) -> Document:
    example = assumptions.Example.of(plan)
    topics = {
        "Summary": characteristics.summary(plan),
        "Design": assumptions.design(plan, example),
        "Model and priors of the analysis": assumptions.analysis(plan, example),
        "Assumed truth": assumptions.truth(plan, example),
        "Rule for success": assumptions.rule(plan),
        "Operating characteristics": characteristics.rates(plan),
        "Failed fits": characteristics.failures(plan),
        "Reproducing this plan": record.reproduction(plan, example),
    }
    sections = [Section(title, list(blocks)) for title, blocks in topics.items()]
    return Document("Plan of a study", _formulas(plan), sections)


def plan_in_brief(plan: Plan, picture: str) -> Iterator[Block]:
    """For a section of another report, whose model may not be the plan's."""
    yield Paragraph(f"The plan was for the model {_formulas(plan)}.")
    yield from assumptions.truth(plan, assumptions.Example.of(plan))
    yield from assumptions.rule(plan)
    yield from characteristics.rates(plan, picture)
    if notes := [*plan.remarks, *plan.cautions]:
        yield Bullets(notes)


def _formulas(plan: Plan) -> str:
    parts = plan.model.parts if isinstance(plan.model, Joint) else [plan.model]
    return "; ".join(part.formula for part in parts)
