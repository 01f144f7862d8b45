"""Thin Flyte tasks: resources, files in and out, one call into uvr_core."""
