"""`tune --fit`: makes a model match observed data, and says how sure the result is.

`observed.py` reads the data. By default the tuner's own search finds the least-squares fit, and
`least_squares.py` gives it intervals. With `--noise`, `likelihood.py` samples the params'
posterior. Either way `forecast.py` runs the draws on past the data, and a `Fit` holds all that is
reported.

Samplers work in the *unit cube*: each coordinate runs from 0 to 1 over one param's range, and the
prior is uniform there. A *point* is a place in it, and an array of points has a row for each.
"""
