"""Operations that belong to no single analysis, for the command line and the Python API."""
