"""Lowers processes: hooks and setups that can wait, and the functions that they wait in.

A kernel cannot be paused. So a process *suspends* by saving its live locals in its row, and
returning from each call. It *resumes* by running its code again from the top, with the number of
its wait point in the variable `point`. While that is not 0, the code only *seeks*: it skips every
statement and condition, and enters whichever block, loop or call holds that point.

Points are numbered in the order of the source, so `point <= n` says that the point is not beyond
some code, and holds too for 0. `language/ir/processes.py` explains the other terms, and
`kernel/lib/processes/` keeps the rows and the queues.
"""
