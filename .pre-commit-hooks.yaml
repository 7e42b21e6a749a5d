- id: skillhost-check
  name: skillhost check
  description: Check the repository's Agent Skills.
  entry: skillhost check
  language: python
  # A commit that only deletes a file can break a skill's link, and pre-commit names no deleted files.
  pass_filenames: false
  always_run: true
