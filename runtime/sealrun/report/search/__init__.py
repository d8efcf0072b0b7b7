"""`runtime search`: finds text in stored trials."""
