"""`diff --across`: repeats a diff at each value of a setting, and asks if the verdicts agree."""
