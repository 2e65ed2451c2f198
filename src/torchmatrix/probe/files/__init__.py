"""The probe's part in keeping a run from the user's files. The host's is in `protection/`."""
