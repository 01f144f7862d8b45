"""Ranking quality: every contender on every data set, under one protocol."""
