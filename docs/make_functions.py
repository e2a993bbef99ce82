"""Writes `docs/functions.md` from the glossary that editors also show: `make docs`."""

from pathlib import Path

from rulesim.language.ir.glossary import GLOSSARY

PAGE = Path(__file__).with_name("functions.md")
HEAD = """# Built-in functions

<!-- `make docs` writes this page from rulesim/language/ir/builtins/ and glossary.py. -->

A `position` or a `place` is a vec or an entity. An int can be passed wherever a float is expected.
[The language](language.md) explains queries, space and randomness.
"""


def page() -> str:
    lines = [HEAD]
    for topic in dict.fromkeys(each.topic for each in GLOSSARY.values()):
        lines += [f"## {topic}", "", "| name | description |", "| --- | --- |"]
        for each in GLOSSARY.values():
            if each.topic == topic:
                lines.append(f"| {'<br>'.join(f'`{form}`' for form in each.forms)} | {each.doc} |")
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
