"""The transformer over purchase histories. Needs only torch and numpy."""
