"""The project file: frozen models and their loader."""
