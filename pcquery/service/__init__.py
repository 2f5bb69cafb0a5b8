"""Each operation's one flow, which Python, the shell and SQL all call.

A way in parses its arguments into one of the `requests`, opens a `Workspace`, and calls the flow. The flow
returns data and never prints: its warnings and progress go through `pcquery.notices`, and one that asks a
person returns a `Session`. `requests` and `workspace` import nothing heavy.
"""
