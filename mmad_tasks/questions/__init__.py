"""MMAD: multiple-choice questions."""
