"""Measure cells, on threads or on a cluster."""
