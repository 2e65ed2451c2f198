"""What importing a package would run on a release of torch, worked out from its text."""
