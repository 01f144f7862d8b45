"""The stages of a retrain, each a function from folders to a folder."""
