"""Skills from git, HTTPS, object stores and archives. Its interface is the spellings and the commands."""
