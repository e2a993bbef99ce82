"""Writes small, random, well-typed programs from lists.

`lists.py` names the subjects and forms of a rule, and the ways to write each type of expression
and each statement. `process_lists.py` adds those for processes and resources. `cast.py` chooses the
entities of one program. `expander.py` fills a template from the lists, and `program.py` writes the
rules and declares whatever they mention.
"""

from generator.lists import FORMS, SUBJECTS
from generator.program import CASES, Program, generate

__all__ = ["CASES", "FORMS", "SUBJECTS", "Program", "generate"]
