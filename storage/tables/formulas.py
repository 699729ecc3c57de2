"""Find the formulas of an .xlsx workbook that no spreadsheet program has calculated.

Calamine returns only a formula's stored value, so such a cell would read as empty or as 0.
"""

import re
from io import BytesIO
from pathlib import Path
from xml.etree import ElementTree
from zipfile import ZipFile


def find_uncalculated_cells(path: Path, sheet_name: str) -> list[tuple[int, int]]:
    """Return the zero-based (row, column) of every formula without a calculated value."""
    with ZipFile(path) as archive:
        workbook = ElementTree.fromstring(archive.read("xl/workbook.xml"))
        content = archive.read(_find_sheet_part(archive, workbook, sheet_name))
    if not re.search(rb"[<:]f[ >]", content):
        return []
    # openpyxl stores no value. XlsxWriter stores 0, and requests a calculation on loading.
    is_stale = any(
        properties.get("fullCalcOnLoad") in ("1", "true")
        for properties in workbook.iterfind("{*}calcPr")
    )
    cells = []
    for _, element in ElementTree.iterparse(BytesIO(content)):
        if element.tag.endswith("}row"):
            cells += [
                _parse_reference(cell.attrib["r"])
                for cell in element.iterfind("{*}c[@r]")
                if _is_uncalculated(cell, is_stale)
            ]
            element.clear()
    return cells


def _find_sheet_part(archive: ZipFile, workbook: ElementTree.Element, sheet_name: str) -> str:
    sheets = {sheet.get("name"): sheet for sheet in workbook.iterfind("{*}sheets/{*}sheet")}
    (identifier,) = (value for key, value in sheets[sheet_name].items() if key.endswith("}id"))
    relationships = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = next(link.attrib["Target"] for link in relationships if link.get("Id") == identifier)
    return target[1:] if target.startswith("/") else f"xl/{target}"


def _is_uncalculated(cell: ElementTree.Element, is_stale: bool) -> bool:
    if cell.find("{*}f") is None or cell.get("t") == "str":  # a string result may be empty
        return False
    value = cell.findtext("{*}v")
    return not value or (is_stale and value == "0")


def _parse_reference(reference: str) -> tuple[int, int]:
    """Convert a reference such as AB12 to its zero-based row and column."""
    letters = reference.rstrip("0123456789")
    column = sum(
        (ord(letter) - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(letters))
    )
    return int(reference[len(letters) :]) - 1, column - 1
