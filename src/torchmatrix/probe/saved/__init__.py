"""Read the values in a checkpoint or an array's file, with neither torch nor the user's classes."""
