"""A template for a radius index, which finds the entities of one kind within a distance.

The files of this folder are read as one module. An entity is known by its *slot*, the number of its
row. The index has three modes, and gives results oldest first, so that no result depends on the
mode:

- With *few* entities, a search compares 16-bit quantised positions of all of them by vector, and
  then checks the candidates exactly.
- With more, they are sorted by the *square* of a uniform grid that they are in, so a row of squares
  is one span to scan. One that steps just outside its square stays there, and searches look that
  much further. One that goes far becomes a *stray*, on a short linked list of its new square, until
  there are enough strays to sort again.
- Where a crowd fills a few squares, the squares are made as small as the searches, and *folded*
  (hashed) onto about as many buckets as there are entities.
"""
