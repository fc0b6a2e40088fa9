"""Reading the tables and folder names that label images."""
