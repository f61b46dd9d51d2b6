"""The workspace. Stage folders are the record; the SQLite index can be rebuilt from them."""
