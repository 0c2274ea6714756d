"""The dataset's files: where they come from, and how annotations and images are read."""
