"""One skill's files and frontmatter, and finding the skills under a folder."""
