"""Every patch of lmms-eval, and all that we read from its internals."""
