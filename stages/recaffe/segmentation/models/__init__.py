"""Nets for a dataset's classes, and their starting weights."""
