"""Ranker features, each defined once for training and serving."""
