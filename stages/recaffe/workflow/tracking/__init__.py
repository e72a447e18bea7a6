"""Logging to MLflow. All of it goes to disk first, so that a server that is away loses nothing."""
