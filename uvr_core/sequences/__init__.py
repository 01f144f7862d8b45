"""Histories and slates as flat arrays with offsets. Needs only numpy."""
