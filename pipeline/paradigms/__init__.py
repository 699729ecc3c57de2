"""One module for each kind of experiment, behind the `Paradigm` interface."""
