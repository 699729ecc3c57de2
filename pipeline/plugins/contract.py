"""The contract test that a learner's author can run."""

from collections.abc import Sequence

from catfit.config.reading import ModelSource, read_study
from catfit.errors import require_known
from catfit.models.contract import find_violations
from catfit.models.registry import TASKS
from catfit.plugins.model_code import ModelCode


def check_model(
    model: ModelSource, tasks: Sequence[str] = tuple(TASKS), categories: Sequence[int] = (2, 5)
) -> None:
    """Test what tasks and searches assume of a learner.

    Args:
        model: A `Model`, a model's name, or `FILE.py:NAME`.
        tasks: The names of the tasks to run.
        categories: The category counts to run.

    Raises:
        AssertionError: With a line for each violation.
        InputError: The model cannot be loaded or compiled, or cannot do a task.
    """
    code = ModelCode.read(read_study(model=model).model, {})
    for task in tasks:
        require_known(task, TASKS, "task")
    with code.translate_errors():
        violations = find_violations(code.load_model(), tasks, categories)
    if violations:
        raise AssertionError(
            "\n".join(
                [
                    f"{model if isinstance(model, str) else code.name} breaks the contract:",
                    *violations,
                ]
            )
        )
