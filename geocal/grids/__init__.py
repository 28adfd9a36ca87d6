"""Gridded inputs: reading rasters and model files, and keeping what the maps were made with."""
