"""From a task to its records: plan, ask, score, save. Start with `flow.py`."""
