"""Reading from and writing to PostgreSQL, MySQL, SQLite, Oracle and SQL Server."""
