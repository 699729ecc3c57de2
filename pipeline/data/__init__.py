"""Convert a user's table to the trials that models read."""
