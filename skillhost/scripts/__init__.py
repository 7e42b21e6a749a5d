"""A skill's scripts: which files they are, and running one as a child process."""
