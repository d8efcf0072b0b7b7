"""Scoring rules and statistics. Knows nothing of Docker or models."""
