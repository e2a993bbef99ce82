"""Checks `player` declarations, and that every `choose` stands where a player can look ahead."""

from collections.abc import Iterator

from rulesim.diagnostics import Code, Diagnostic, Span
from rulesim.language.check.code.statements import check_block
from rulesim.language.check.context import Context, input_error
from rulesim.language.check.declarations.records import clauses
from rulesim.language.check.scope import Scope, known
from rulesim.language.check.secrets.peeking import all_facts, check_secrets
from rulesim.language.ir import nodes as t
from rulesim.language.ir import types
from rulesim.language.ir.model import CheckedModel, Fact, Player
from rulesim.language.ir.types import BOOL, FLOAT, INT, Entity, Record, Type
from rulesim.language.syntax import nodes as s

# The lines that a player must have, each with an example.
_NEEDED = {"wants": "wants score", "playouts": "playouts 100"}


def check_player(declaration: s.Player, context: Context) -> None:
    """Check a player's lines, and add it to the model."""
    subject = context.named(declaration.subject, Entity) if declaration.subject else None
    player = Player(declaration.title, declaration.name.span, subject)
    for other in context.model.players:
        if subject and other.subject and subject.overlaps(other.subject):
            message = f"an entity could be both a `{other.title}` and a `{player.title}`"
            related = [(other.span, "the other is declared here")]
            raise input_error(Code.DUPLICATE, message, player.span, related=related)
    valued = [each for each in declaration.clauses if each.word != "sees"]
    given = clauses(valued, (*_NEEDED, "horizon"), "a player", context)
    for word, example in _NEEDED.items():
        if word not in given:
            help = f"add a line such as `{example}`"
            raise input_error(Code.SYNTAX, f"this player has no `{word}`", player.span, help=help)
    if extra := declaration.guesses[1:]:
        raise input_error(Code.DUPLICATE, "`guess` is given twice", _first_word(extra[0], "guess"))
    player.wants = _function_of(given["wants"], FLOAT, player, context)
    player.playouts = _function_of(given["playouts"], INT, player, context)
    if "horizon" in given:
        player.horizon = _function_of(given["horizon"], FLOAT, player, context)
    for guess in declaration.guesses:
        player.guess = _guess(f"guess of {player.title}", guess, guess.body, player, context)
    context.model.players.append(player)


def _guess(
    title: str, guess: s.Guess, body: list[s.Statement], player: Player, context: Context
) -> t.Function:
    """Return a function that runs these statements of a guess."""
    function = t.Function(title, _first_word(guess, "guess"), player.subject, result=types.NOTHING)
    function.body = check_block(body, Scope(context, function))
    return function


def _first_word(line: s.Node, word: str) -> Span:
    return Span(line.span.source, line.span.start, line.span.start + len(word))


def _function_of(clause: s.Clause, result: Type, player: Player, context: Context) -> t.Function:
    """Return a function that returns the value of a player's line. `wants` may read metrics."""
    title, span = f"{clause.word} of {player.title}", _first_word(clause, clause.word)
    function = t.Function(title, span, player.subject, result=result)
    scope = Scope(context, function, f"`{clause.word}`")
    with context.recovering():
        value = known(scope.check(clause.values[0], result))
        if clause.word == "wants" and value.type is BOOL:
            value = t.Convert(value.span, INT, value)
        function.body = [t.Return(value.span, scope.convert(value, result))]
    return function


def check_players(context: Context) -> None:
    """Run the checks on players that need the whole model, which must have no errors so far."""
    context.errors += _choices_without_players(context.model)
    for player in context.model.players:
        declaration = context.linked.declarations["player", player.title.removeprefix("player ")]
        assert isinstance(declaration, s.Player)
        with context.recovering():
            lines = [each.values for each in declaration.clauses if each.word == "sees"]
            names = [name for line in lines for name in line if isinstance(name, s.Name)]
            seen: dict[Fact, bool] = {}
            for name in names:
                for fact in _facts_named(name, context):
                    is_named = name.text.rpartition(".")[2] == fact.name
                    seen[fact] = is_named or seen.get(fact, False)
            if ranks := check_secrets(context.model, player, seen):
                part = [declaration.guesses[0].body[rank] for rank in ranks]
                title = f"guess of {player.title}, for the others"
                player.guess_for_others = _guess(
                    title, declaration.guesses[0], part, player, context
                )


def _facts_named(name: s.Name, context: Context) -> list[Fact]:
    """Return the facts that a name after `sees` stands for.

    It is `all`; a var; a field, of whatever has one of that name; `Type.field`; or a type, which
    stands for all its fields.
    """
    facts = all_facts(context.model)
    if name.text == "all":
        return facts
    found, spellings = [], {"all": None}
    for fact in facts:
        owners: list[Record] = [fact.owner] if fact.owner else []
        owners += fact.owner.components if isinstance(fact.owner, Entity) else []
        owners = [each for each in owners if not fact.name or fact.name in each.fields]
        forms = [fact.name, *(form for o in owners for form in (o.name, str(Fact(o, fact.name))))]
        spellings |= dict.fromkeys(filter(None, forms))
        if name.text in forms:
            found.append(fact)
    if not found:
        if fixed := context.model.globals.get(name.text):
            message = f"`{name.text}` is a {fixed.word}, which every player knows"
            raise input_error(Code.MISMATCH, message, name.span, help="leave it out")
        raise context.not_found("var, field or type", name, spellings)
    owner, member = found[0]
    if owner and name.text == member:
        context.mention(name, owner.fields[member].span, owner.fields[member].type)
    else:
        context.mention_declared(name, "type" if owner else "value")
    return found


def _choices_without_players(model: CheckedModel) -> Iterator[Diagnostic]:
    """Yield an error for each `choose` that no declared player could ever make."""
    choosers: dict[t.Routine, dict[Entity | None, None]] = {}
    for root in (*model.rules, *model.hooks, *model.setups):
        reached = [root]
        for routine in reached:
            reached += [each for each in dict(routine.calls) if each not in reached]
            if routine.choices:
                choosers.setdefault(routine, {})[routine.subject or root.subject] = None
    for routine, subjects in choosers.items():
        if not any(player.may_be(each) for player in model.players for each in subjects):
            subject = next(iter(subjects))
            who = types.described(subject) if subject else "the world (no entity runs this code)"
            help = f"declare `player{f' for {subject}' if subject else ''}:`"
            help += " with its `wants` and `playouts`"
            if model.players and not subject:
                help += f", or choose in a rule or a function `for {model.players[0].subject}`"
            message = f"this choice is made by {who}, but no `player` is declared for it"
            yield Diagnostic(Code.MISPLACED, message, routine.choices[0], help=help)
