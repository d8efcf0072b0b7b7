"""Sealed containers: the engine, the images, and the one stream in and out."""
