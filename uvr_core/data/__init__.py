"""Reading, checking and indexing a country's logs."""
