"""MMAD-BBox: boxes around defects."""
