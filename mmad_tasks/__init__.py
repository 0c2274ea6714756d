"""MMAD and MMAD-BBox for lmms-eval."""
