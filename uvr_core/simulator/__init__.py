"""A synthetic marketplace with known ground truth."""
