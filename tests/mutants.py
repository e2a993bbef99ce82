"""Small accidents to a file: slips of the hand, lost lines, and bytes that do not belong."""

import re

ODDITIES = [
    *("", "0", "-1", "1e308", "1e-320", "9" * 19, "9" * 400, "0.5", "nan", "inf", "none", "true"),
    *("self", "Cell", "pos", "1/0", "5s", "20%", "1,5", "(0, 0)", "[]", "[1]", "{}", "[[1]]", '""'),
    *("{ a = 1 }", '"a"', '"0s"', '"../"', "1979-05-27", "..", "1..2:0", "?", "?.", "*", "²", "٣"),
    *("(", ")", "[", "]", ":", ",", ";", ".", "=", '"', "'", "\\", "#", "\t", "\n", "\n    ", " "),
    *("\0", "\xa0", "\ufeff", "\u2028", "\x0c", "\x1b[31m", "é", "“", "🐑", "[bold]", "=1+1"),
    *("if", "else", "for", "in", "not", "let", "where", "spawn", "raise", "override", "has", "to"),
]


def mutated(text, random):
    for _ in range(random.choice([1, 1, 1, 2, 4])):
        pieces = re.findall(random.choice([r"\w+|\W"] * 4 + [r".*\n|.+"]), text) or [""]
        words = [rank for rank, piece in enumerate(pieces) if piece.strip()] or [0]
        at, other = random.choice(words), random.choice(words)
        alike = [p for p in pieces if p[:1].isalpha() == pieces[at][:1].isalpha() and p.strip()]
        match random.randrange(9):
            case 0:
                del pieces[at]
            case 1:
                pieces.insert(at, pieces[other])
            case 2:
                pieces[at], pieces[other] = pieces[other], pieces[at]
            case 3 | 4 | 5:
                pieces[at] = random.choice(alike or [""])
            case 6 | 7:
                pieces[at] = random.choice(ODDITIES)
            case 8:
                pieces.insert(random.randrange(len(pieces)), random.choice(ODDITIES))
        text = "".join(pieces)
    data = text.encode()
    if random.random() < 0.03:
        cut = random.randrange(len(data) + 1)
        return data[:cut] + random.choice([b"", random.randbytes(2) + data[cut:]])
    return data
