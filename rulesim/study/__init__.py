"""Many runs, and what is made of them: tests, statistics, diffs, sweeps and explanations."""
