"""Model bundles, MLflow runs and promotion."""
