"""Running a skill's code: importing it, describing and calling its tools, and its scripts."""
