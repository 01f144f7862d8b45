"""The Universal Venue Ranker in plain Python. Nothing here imports Flyte."""
