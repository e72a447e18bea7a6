"""Caffe's solver: one loop, with its update rules, rate policies and snapshots."""
