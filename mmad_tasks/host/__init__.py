"""The lmms-eval side: the only code that imports lmms-eval or torch."""
