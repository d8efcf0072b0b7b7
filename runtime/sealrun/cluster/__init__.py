"""Containers on the nodes of a Ray cluster."""
