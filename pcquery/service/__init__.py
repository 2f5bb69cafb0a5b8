"""Each operation's one flow, which Python, the shell and SQL all call."""
