"""State that views show and edit. Nothing here knows a widget."""
