"""The settings of the host, the user and the project: reading them, and editing their files."""
