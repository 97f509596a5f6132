"""A plan's report: what an ethics board or a regulator would ask of a design."""

from bayeszoo.models.joint.model import Joint
from bayeszoo.planning.result import Plan
from bayeszoo.reports.document import Document, Section
from bayeszoo.reports.planning import assumptions, characteristics, record


def plan_document(plan: Plan) -> Document:
    example = assumptions.Example.of(plan)
    topics = {
        "Summary": characteristics.summary(plan),
        "Design": assumptions.design(plan, example),
        "Model and priors of the analysis": assumptions.analysis(plan, example),
        "Assumed truth": assumptions.truth(plan),
        "Rule for success": assumptions.rule(plan),
        "Operating characteristics": characteristics.rates(plan),
        "Failed fits": characteristics.failures(plan),
        "Reproducing this plan": record.reproduction(plan),
    }
    parts = plan.model.parts if isinstance(plan.model, Joint) else [plan.model]
    sections = [Section(title, list(blocks)) for title, blocks in topics.items()]
    return Document("Plan of a study", "; ".join(part.formula for part in parts), sections)
