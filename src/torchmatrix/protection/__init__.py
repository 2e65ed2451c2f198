"""Run the user's code so that it cannot alter their files, and does not outlive us."""
