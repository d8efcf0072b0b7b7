"""Sealrun."""
