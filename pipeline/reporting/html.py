"""Write a run's self-contained HTML report, its figure files and its CSV exports."""

import base64
import json
from collections.abc import Sequence
from typing import NamedTuple

import jinja2

from catfit.reporting.results import RunResult
from catfit.storage.run_directory import RunDirectory
from catfit.storage.run_layout import FIGURES, REPORT, TABLES
from catfit.storage.tables.writing import to_csv

MAX_CSV_ROWS = 1_000_000  # about the most that a spreadsheet opens
ALL_FIGURE_FORMATS = ("svg", "pdf")


class _EmbeddedFigure(NamedTuple):
    title: str
    caption: str
    data: str  # SVG in base64


def write_report(
    directory: RunDirectory,
    result: RunResult,
    figure_formats: Sequence[str] = ("svg",),
    export: bool = False,
) -> None:
    """Write `report.html`, and each figure in the `figure_formats`, which must include SVG.

    `export` adds PDF figures and CSV tables. Existing exports are always regenerated.
    """
    if export or directory.files.list_names(TABLES):
        figure_formats = ALL_FIGURE_FORMATS
        _export_tables(directory, result)
    figures = []
    for spec in result.build_figures(directory):
        contents = spec.render(figure_formats)
        for suffix, content in contents.items():
            directory.files.write(f"{FIGURES}/{spec.name}.{suffix}", content)
        title = spec.name.replace("_", " ").capitalize()
        data = base64.b64encode(contents["svg"]).decode()
        figures.append(_EmbeddedFigure(title, spec.caption, data))
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("catfit.reporting", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    settings = json.dumps(directory.read_manifest()["study"], indent=2, ensure_ascii=False)
    page = templates.get_template("report.html").render(
        result=result, document=result.build_document(), figures=figures, settings=settings
    )
    directory.files.write(REPORT, page.encode())


def _export_tables(directory: RunDirectory, result: RunResult) -> None:
    for name in set(result.tables) - {"candidates"}:
        parts = directory.list_parts(name)
        if sum(len(directory.read_part(part, ["fit_id"])) for part in parts) > MAX_CSV_ROWS:
            continue  # without loading the table
        if 0 < len(table := directory.read_table(name)) <= MAX_CSV_ROWS:
            directory.files.write(f"{TABLES}/{name}.csv", to_csv(table))
