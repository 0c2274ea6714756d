"""The lmms-eval side: our task class, what happens around its evaluation, and the script."""
