"""What happened to the user's code: the log, the counts and `explain`."""
