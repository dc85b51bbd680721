"""Files in folders, on SFTP servers and in object stores."""
