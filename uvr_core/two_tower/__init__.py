"""The ranker for tag collections: a store tower, a user tower and a funnel of heads."""
