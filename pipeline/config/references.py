"""Find the reference values that apply to a study: its `[reference]`, or a built-in one."""

import tomllib
from functools import cache
from pathlib import Path

from catfit.config.base import Settings
from catfit.config.study import Design, Reference, Study

_EMPTY_REFERENCE = Reference()


class BuiltInReference(Settings):
    """A file in `reference_values/`: a paper's values, with its task and any design."""

    task: str
    design: Design | None = None
    reference: Reference

    def matches_design(self, study: Study) -> bool:
        """Return whether `study` has this paper's task and design."""
        if study.task != self.task or not self.design:
            return study.task == self.task
        expected = self.design.build_block_design()
        return bool(study.design and study.design.build_block_design() == expected)


@cache
def load_built_in_references() -> dict[str, BuiltInReference]:
    """Return every built-in reference by the stem of its file name."""
    files = sorted(Path(__file__).with_name("reference_values").glob("*.toml"))
    return {file.stem: BuiltInReference.parse(tomllib.loads(file.read_text())) for file in files}


def find_task_reference(study: Study) -> Reference:
    """Return the reference for the study's task, whatever its design; or an empty one."""
    papers = load_built_in_references().values()
    matches = (paper.reference for paper in papers if paper.task == study.task)
    return study.reference or next(matches, _EMPTY_REFERENCE)


def find_design_reference(study: Study) -> Reference:
    """Return the reference for the study's task and design, or an empty one."""
    papers = load_built_in_references().values()
    matches = (paper.reference for paper in papers if paper.matches_design(study))
    return study.reference or next(matches, _EMPTY_REFERENCE)


def find_sample_reference(study: Study) -> Reference:
    """Return the reference that describes the same people as the targets, or an empty one."""
    reference = find_design_reference(study)
    if study.reference or not reference.human:
        return reference
    shared_names = study.targets.keys() & reference.human.keys()
    values_match = all(study.targets[name].value == reference.human[name] for name in shared_names)
    return reference if shared_names and values_match else _EMPTY_REFERENCE


def find_targets_from_other_designs(study: Study) -> list[str]:
    """Return the targets whose values are a paper's, where the study lacks that paper's design."""
    return [
        name
        for paper in load_built_in_references().values()
        for name, target in study.targets.items()
        if target.value == paper.reference.human.get(name) and not paper.matches_design(study)
    ]
