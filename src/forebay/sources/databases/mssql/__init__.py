"""SQL Server, Azure SQL and Synapse."""
