"""Work that happens off the window's thread."""
