"""Users' files and objects to checked ones; result tables to files."""
