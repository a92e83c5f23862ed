"""Fuzz targets, their seeds and their findings."""
