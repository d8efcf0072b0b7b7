"""Data sets: catalog, row schemas, downloads and the bundled samples."""
