"""The CatBoost ranker: training rows, labels, weights and fitting."""
