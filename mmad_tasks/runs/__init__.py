"""Finished runs on the disk: writing ours, and reading ours and the official ones."""
