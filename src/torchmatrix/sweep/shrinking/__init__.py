"""From a change that a trial shows to the smallest script that shows it."""
