"""Looking at files and tables that have no feed yet."""
