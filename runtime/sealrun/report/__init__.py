"""Compares stored runs, as tables or as a static site. Needs no data set, engine or key."""
