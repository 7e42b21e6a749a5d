"""What `skillhost check` does: find the skills that paths mean, check them, and repair what is safe to."""
