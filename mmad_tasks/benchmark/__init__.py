"""The benchmark itself: pure functions with no files, network or host."""
