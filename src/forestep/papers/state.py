"""What the second paper's analyses need to know of the state task."""

from collections.abc import Sequence
from typing import Any

from forestep.dataset.state import state_task
from forestep.evaluation.tasks.state import state_errors
from forestep.evaluation.variants import Plan, Variant, compare_variants


def lead_variants(plan: Plan, leads_ms: Sequence[int]) -> dict[str, Any]:
    """One model has every lead as a horizon."""
    targets = state_task(plan.dataset.study).targets
    targets = {name: target.model_copy(update={"horizons_ms": leads_ms}) for name, target in targets.items()}
    outputs = compare_variants(plan, {"all": Variant(plan.model, task={"targets": targets})})["all"]["summary"].values()
    return {
        str(ms): {"errors": state_errors([output for output in outputs if output["horizon_ms"] == ms])}
        for ms in leads_ms
    }
