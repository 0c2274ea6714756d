"""Data access: settings, annotations, images and stored runs."""
