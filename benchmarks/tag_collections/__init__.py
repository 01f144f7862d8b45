"""The ranker for collections. The name `collections` would hide the standard library's from scripts in benchmarks/."""
