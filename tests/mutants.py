"""Small accidents to a file: slips of the hand, lost lines, and bytes that do not belong."""

import io
import json
import re
import zipfile

import numpy as np

ODDITIES = [
    *("", "0", "-1", "1e308", "1e-320", "9" * 19, "9" * 400, "0.5", "nan", "inf", "none", "true"),
    *("self", "Cell", "pos", "1/0", "5s", "20%", "1,5", "(0, 0)", "[]", "[1]", "{}", "[[1]]", '""'),
    *("{ a = 1 }", '"a"', '"0s"', '"../"', "1979-05-27", "..", "1..2:0", "?", "?.", "*", "²", "٣"),
    *("(", ")", "[", "]", ":", ",", ";", ".", "=", '"', "'", "\\", "#", "\t", "\n", "\n    ", " "),
    *("\0", "\xa0", "\ufeff", "\u2028", "\x0c", "\x1b[31m", "é", "“", "🐑", "[bold]", "=1+1"),
    *("2d6", "9999d9", "d0", "3K", "2020-02-30", "null", "*a", "&a", "<<", "A1", "$A:$XFD", "!"),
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


_ODD_NUMBERS = [0, 1, -1, 2, 3, 7, 1023, 2**15 - 1, 2**31, 2**53, 2**62, 2**63 - 1, -(2**63)]
_ODD_FLOATS = [float("nan"), float("inf"), 1e308, -1e308, 1e39, -0.0, 11.999999, 5e-324]


def mutated_world(data, random):
    """Mostly a sound archive with unsound contents, since a checksum stops the rest."""
    if random.random() < 0.1:
        at = random.randrange(len(data))
        return data[:at] + random.randbytes(random.randrange(3)) + data[at + random.randrange(3) :]
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    for _ in range(random.choice([1, 1, 2, 5])):
        name = random.choice([*members, *["world.json"] * 20])
        if name.endswith(".json"):
            members[name] = json.dumps(_mutated_json(json.loads(members[name]), random))
        else:
            array = _mutated_array(np.load(io.BytesIO(members[name])), random)
            np.save(written := io.BytesIO(), array)
            members[name] = written.getvalue()
    with zipfile.ZipFile(written := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return written.getvalue()


def _mutated_array(array, random):
    if not array.size or random.random() < 0.1:
        return random.choice([array[1:], array[::-1], array[None], array.astype("i1"), array != 0])
    flat = array.reshape(-1)
    odd = random.choice(_ODD_FLOATS if array.dtype.kind == "f" else _ODD_NUMBERS)
    value = np.array(random.choice([odd, odd, random.choice(flat)])).astype(array.dtype)
    flat[random.choice([random.randrange(len(flat))] * 3 + [slice(None)])] = value
    return array


def _mutated_json(value, random):
    if isinstance(value, dict | list) and value and random.random() < 0.97:
        key = random.choice([*value] if isinstance(value, dict) else range(len(value)))
        if random.random() < 0.15:
            del value[key]
        else:
            value[key] = _mutated_json(value[key], random)
        return value
    if isinstance(value, int) and random.random() < 0.8:
        return random.choice([value + 1, value - 1, *_ODD_NUMBERS])
    return random.choice([None, "", "int", "Ant?", [], {}, 1.5, True, "calm"])
