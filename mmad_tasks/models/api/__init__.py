"""Asking an OpenAI-style server. `asker.py` is the place to start."""
