"""`audit`: what would flatter a study's figures, without training. Needs no torch."""

from pathlib import Path

from ..evaluation.audit import Audit, audit_plan, audit_tables
from ..evaluation.tables import write_tables
from ..files import PathLike
from ..learning.names import ModelName, RecipeName
from ..learning.plan import check_options, make_plan
from ..learning.recipes import recipe_named
from ..learning.runs import AUDIT
from ..progress import Listener, silent
from .preparing import prepare_for_training


def audit(
    study: PathLike,
    *,
    model: ModelName = "radioformer",
    recipe: RecipeName = "auto",
    folds: int = 5,
    seed: int = 0,
    listener: Listener = silent,
) -> Audit:
    """The audit that `train` makes with the same options. Its tables go into the study's folder `audit`."""
    check_options(folds, seed)
    chosen = recipe_named(model, recipe)
    found = audit_plan(make_plan(prepare_for_training(study, chosen, listener), chosen, folds, seed))
    write_tables(Path(study) / AUDIT, audit_tables(found))
    return found


def audit_lines(
    study: PathLike, model: ModelName, recipe: RecipeName, folds: int, listener: Listener = silent
) -> list[str]:
    """For a panel."""
    return audit(study, model=model, recipe=recipe, folds=folds, listener=listener).lines
