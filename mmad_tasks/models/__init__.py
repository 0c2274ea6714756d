"""The ways of asking a model, and how a model is told from another."""
