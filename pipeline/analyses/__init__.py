"""One package for each analysis, with its `run`, `result`, `report` and `figures` modules."""
