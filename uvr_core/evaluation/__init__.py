"""MRR, the promotion gate and the run report."""
