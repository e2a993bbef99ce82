"""Many runs, and what is made of them: tests, statistics, diffs and explanations."""
