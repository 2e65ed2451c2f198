"""List what one build of torch has, for the table of APIs."""
