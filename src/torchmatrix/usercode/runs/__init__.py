"""One run of a script on one build, and when two such runs are the same."""
