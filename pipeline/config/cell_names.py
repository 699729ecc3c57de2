"""Names of statistics and parameters that belong to one cell of a design, such as `v_c[easy]`."""

from collections.abc import Iterable, Mapping


def format_cell(levels: Mapping[str, str]) -> str:
    """Return the levels without their columns, as in `easy, first`."""
    return ", ".join(levels.values())


def add_cell(name: str, levels: Mapping[str, str]) -> str:
    """Return the name of the statistic or parameter `name` in the cell with these `levels`."""
    return f"{name}[{format_cell(levels)}]"


def merge_cells[T](
    levels: Iterable[Mapping[str, str]], values: Iterable[Mapping[str, T]]
) -> dict[str, T]:
    """Return the `values` of the cells with these `levels` in one mapping, named by `add_cell`."""
    return {
        add_cell(name, cell_levels): value
        for cell_levels, cell_values in zip(levels, values, strict=True)
        for name, value in cell_values.items()
    }


def strip_cell(name: str) -> str:
    """Return `name` without any cell."""
    return name.partition("[")[0]
