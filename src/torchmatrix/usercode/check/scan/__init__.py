"""What the text of a project shows, with no torch and no run."""
