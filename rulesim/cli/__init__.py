"""The command line: one small file for each command. Each imports only what it uses."""
