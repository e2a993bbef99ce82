"""Reports the secrets that a player would know by accident, and notes what it guesses."""

from dataclasses import replace

from rulesim.diagnostics import Code, Diagnostic, InputError, Span, listed
from rulesim.language.check.context import input_error
from rulesim.language.check.secrets.flow import WHOLE, SecretFlow
from rulesim.language.check.secrets.held_values import check_held_values
from rulesim.language.ir import nodes as t
from rulesim.language.ir.model import CheckedModel, Fact, Player
from rulesim.language.ir.types import Record
from rulesim.language.syntax.nodes import walk

# A message points at where this many facts get their values.
_MOST_PLACES = 4


def all_facts(model: CheckedModel) -> list[Fact]:
    """Return every fact of a model: the vars, and then each type with its fields."""
    records: list[Record] = [*model.kinds, *model.behaviors]
    return [
        *(Fact(None, name) for name in model.vars),
        *(Fact(record, name) for record in records for name in ("", *record.fields)),
        *(Fact(event, "") for event in model.events),
        *{Fact.of(each) for each in model.processes.values() if not each.event},
    ]


def check_secrets(model: CheckedModel, player: Player, seen: dict[Fact, bool]) -> list[int]:
    """Note on a player what it guesses, and raise if it neither sees nor guesses some secret.

    `seen` says of each fact whether `sees` names that very field, and not just its type or `all`.
    Return the indexes of the statements of `guess` that must be run for the other entities too.
    """
    guess = _writes_of(model, player.guess)
    for_others = _note_guessed(model, player, guess, {fact for fact in seen if seen[fact]})
    # The world is the only chooser unless entities are players too, and it knows its own choices.
    makes_every_choice = [each.subject for each in model.players] == [None]
    flow = SecretFlow(model, player.guessed, choices_are_secret=not makes_every_choice)
    flow.follow_model()
    named = seen.keys() | (player.guessed - _partly_guessed(guess, flow))
    # A player that sees any field of a type also sees which entities of that type exist.
    named |= {Fact(each.owner, "") for each in seen}
    if missing := [each for each in all_facts(model) if each in flow.written and each not in named]:
        raise InputError(_peeking(model, player, missing, flow.written))
    check_held_values(model, player)
    return for_others


def _peeking(
    model: CheckedModel, player: Player, missing: list[Fact], places: dict[Fact, Span]
) -> Diagnostic:
    """Return the error that lists the facts which a player would know by accident."""
    # A field goes by its bare name, unless something else has that name too.
    others = {each.name for each in all_facts(model) if each not in missing}
    names = {f: str(f) if not f.name or f.name in others else f.name for f in missing}
    spelt = list(dict.fromkeys(names.values()))
    return Diagnostic(
        Code.PEEKING,
        "this player would know values that come from randomness or from another player's choice: "
        + listed((f"`{name}`" for name in spelt), len(spelt)),
        player.span,
        related=[
            (places[f], f"`{names[f]}` gets such a value here") for f in missing[:_MOST_PLACES]
        ],
        notes=[
            "a player that sees a field sees it on every entity, unless `guess` assigns it",
            *(
                f"`guess` assigns only a part of `{names[f]}`"
                for f in missing
                if f in player.guessed
            ),
        ],
        help=f"list what the player may know, as in `sees {', '.join(spelt)}`, and assign new "
        "random values to the rest under `guess:`",
    )


def _writes_of(model: CheckedModel, guess: t.Function | None) -> SecretFlow:
    """Return a flow that holds all that a guess assigns."""
    flow = SecretFlow(model, set(), choices_are_secret=False)
    if guess:
        flow.follow(guess, is_secret=True)
    return flow


def _note_guessed(
    model: CheckedModel, player: Player, whole: SecretFlow, seen: set[Fact]
) -> list[int]:
    """Record which facts a guess assigns, and on whom. Return the same as `check_secrets`."""
    player.guessed = set(whole.written)
    only_own = player.guessed - whole.written_elsewhere
    player.seen_on_self, player.seen_on_others = whole.written_elsewhere & seen, only_own & seen
    player.seen_on_self -= whole.written_on_self
    if not (player.guess and (unseen := only_own - seen)):
        return []
    # A player that does not know its own deck's order does not know the others' either.
    kept: list[int] = []
    lost: set[t.Local] = set()
    for rank, statement in enumerate(player.guess.body):
        uses = {each.local for each in walk(statement) if isinstance(each, t.LocalRead)}
        written = _writes_of(model, replace(player.guess, body=[statement])).written.keys()
        if written <= unseen and not uses & lost:
            kept.append(rank)
        elif fact := min(written & unseen, key=str, default=None):
            raise input_error(
                Code.PEEKING,
                f"this guesses only the player's own `{fact.name}`, so the player would know the "
                f"`{fact.name}` of every other `{player.subject}`",
                whole.written[fact],
                help=f"if the player may know those, add `sees {fact.name}`; otherwise assign it "
                "in "
                f"a loop over `{player.subject}`",
            )
        elif isinstance(statement, t.Let):
            lost.add(statement.local)
    return kept


def _partly_guessed(guess: SecretFlow, secrets: SecretFlow) -> set[Fact]:
    """Return the facts of which a guess assigns only some fixed parts, and not all secret ones."""
    return {
        fact
        for fact, parts in guess.parts.items()
        if WHOLE not in parts and not secrets.parts.get(fact, set()) <= parts
    }
