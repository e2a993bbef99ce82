"""A search leaves no trace, is the same everywhere, and has limits."""

import re
import signal

import pytest
from conftest import ROOT, needs_signals, start

import rulesim
from rulesim.study.execution.counted_work import cost_of_a_run
from rulesim.study.execution.execution import Execution

SHOP = """
param skill = 0
enum Ware: bread, fish, gem
kind Buyer:
    gold: int = 9
    joy: float
event Bought:
    price: int
player for Buyer:
    wants joy
    playouts skill
    sees all
setup:
    for i in range(3):
        spawn Buyer
rule shop for Buyer sequential:
    while let ware = {choice} where chance(80%):
        gold -= 1 + int(ware)
        joy += random() * int(ware)
        log ware
        send Bought(price = 1 + int(ware))
    gold += 2
metric joy = sum(b.joy for b in Buyer)
metric price = b.price for b in Bought
"""
AFFORDABLE = "w in Ware where int(w) < gold"
LONG_GAME = """
param skill = 2
var x = 0
player:
    wants x
    playouts skill
    sees all
rule r:
    x = choose(n for n in [0, 1]) else 0
"""


def shown(loaded):
    world, heard = loaded.start(3), []
    world.subscribe("Bought", heard.append)
    run = world.run()
    return run.digest, run.metrics, world.logs, len(heard)


@pytest.mark.parametrize(
    ("query", "arguments"),
    [
        ("pick", AFFORDABLE),
        ("pick", f"{AFFORDABLE} weight 1 + int(w)"),
        ("pick", f"{AFFORDABLE}, key = gold"),
        ("highest", f"int(w) mod 2 for {AFFORDABLE}"),
    ],
)
def test_with_no_playouts_a_choice_is_its_habit(model, query, arguments):
    plain = re.sub(r"player.*\n(    .*\n)*", "", SHOP).format(choice=f"{query}({arguments})")
    expected = shown(model(plain, ticks=4))
    assert shown(model(SHOP.format(choice=f"choose({arguments})"), ticks=4)) == expected


def test_a_search_whose_choice_is_ignored_leaves_no_trace(model):
    rules = SHOP.format(choice=f"pick({AFFORDABLE})").replace(
        "    gold += 2", "    gold += 2\n    let ignored = choose(int(w) for w in Ware)"
    )
    loaded = model(rules, ticks=4)
    assert shown(loaded.set(skill=5)) == shown(loaded)


def test_a_playouts_last_search_of_space_is_not_taken_for_the_runs(model):
    rules = """
        space 9 by 9 bounded
        kind Ant:
            pos: vec
        var finds = 0.0
        player:
            wants 0
            playouts 2
            sees all
        setup:
            spawn Ant(pos = (1, 1))
            spawn Ant(pos = (8, 8))
        rule look: finds += sum(a.pos.x for a in near(Ant, 1, at = (1, 1)))
        rule look_again:
            let ignored = choose(range(2))
            finds += sum(a.pos.x for a in near(Ant, 1, at = (1, 1)))
        rule look_away: finds += sum(a.pos.x for a in near(Ant, 1, at = (8, 8)))
        metric finds = finds
    """
    assert model(rules, ticks=3).run().metrics["finds"] == 3 * (1 + 1 + 8)


def test_a_game_is_the_same_on_both_engines_with_any_jobs_and_after_a_save(write, cli):
    write("shop.rules", SHOP.format(choice=f"choose({AFFORDABLE})").replace("log ware", "pass"))
    write("shop.toml", 'rules = "shop.rules"\nticks = 4\n[params]\nskill = 6')
    digests = {
        tuple(run.digest for run in rulesim.load("shop.toml", engine=engine).run_many(3, jobs=jobs))
        for engine, jobs in [("closures", 1), ("native", 1), ("native", 3)]
    }
    assert len(digests) == 1
    assert cli("run", "shop.toml", "--ticks", 2, "--save", "half.world").code == 0
    assert rulesim.load("half.world").set(ticks=4).run().digest == digests.pop()[0]


@pytest.mark.parametrize(("plan_until", "gold"), [("", 2), ('plan_until = "9s"', 0)])
def test_a_player_plans_for_the_end_of_the_run_unless_told_of_a_later_one(model, plan_until, gold):
    rules = """
        var gold = 0
        var mines = 0
        player:
            wants gold
            playouts 9
            sees all
        rule r:
            gold += mines
            if tick == 1:
                mines = choose([0, 1]) else 0
                gold += 2 * (1 - mines)
        metric gold = gold - mines
    """
    assert model(rules, scenario=f"ticks = 2\n{plan_until}").run().metrics["gold"] == gold


def test_choices_stand_in_setups_and_hooks_and_in_what_python_sends(model, engine):
    rules = """
        event Ask
        var total = 0
        player:
            wants total
            playouts 20
            sees all
        fn add(): total += choose(range(10)) else 0
        setup:
            add()
            send Ask after 1.5s
        on Ask: add()
    """
    world = model(rules, engine, ticks=2).start()
    assert world["total"] == 9
    world.send("Ask")
    world.step(2)
    assert world["total"] == 27


def test_a_player_that_is_gone_is_judged_by_its_last_values(model, as_if_large):
    rules = """
        kind Hero:
            fame: int
        var fames = 0
        player for Hero:
            wants fame
            playouts 4
            sees all
        rule arrive where tick < 20: spawn Hero
        rule fight for Hero sequential:
            fame = choose([1, 5]) else 0
            fames += fame
            destroy self
        metric fames = fames
    """
    assert model(rules, ticks=20).run().metrics["fames"] == 19 * 5


def test_a_fault_in_a_playout_says_so(model, engine):
    with pytest.raises(rulesim.RunError, match=r"(?s)by zero.*playout"):
        model(LONG_GAME + "    let share = 1 / x", engine).run()


def test_a_playout_that_does_not_end_meets_a_limit(model):
    game = model(LONG_GAME, scenario="ticks = 51\n[limits]\nplayout_ticks = 50")
    assert game.run().ticks == 51
    with pytest.raises(rulesim.RunError, match=r"(?s)not ended after 50 ticks.*horizon"):
        game.set(ticks=52).run()


@pytest.mark.parametrize("skill", [-1, 10_000_001])
def test_a_decision_has_a_limit_on_its_playouts(model, skill):
    with pytest.raises(rulesim.RunError, match="`playouts` must be from 0 to 10,000,000"):
        model(LONG_GAME, skill=skill).run()


def test_an_endless_combo_meets_a_limit(model):
    rules = LONG_GAME + "    while choose([true, false]) == true: x += 1"
    with pytest.raises(rulesim.RunError, match="made so many choices in one turn"):
        model(rules, "native", skill=30, ticks=1).run()


def test_the_counted_work_grows_with_the_playouts(model):
    def work(skill):
        scenario = model(LONG_GAME, ticks=10, skill=skill)._scenario
        return cost_of_a_run(Execution("closures").setup(scenario), 1, []).work

    assert work(40) > 3 * work(10) > 9 * work(0)


@needs_signals
def test_ctrl_c_ends_a_search(write):
    write("a.rules", LONG_GAME + 'setup: log "thinking"')
    process = start("run", "a.rules", "--ticks=90000", "--set=skill=10000000", "--engine=native")
    assert "thinking" in process.stderr.readline()
    process.send_signal(signal.SIGINT)
    assert process.wait(30) == 130


def test_explain_shows_each_option_with_its_playouts_and_its_value(write, cli):
    write("a.rules", LONG_GAME)
    found = cli("explain", "a.rules", "--ticks=1", "--set=skill=6", "--json").json
    (decision,) = found["decisions"]
    assert (decision["item"], decision["playouts"]) == (1, 6)
    options = {each["item"]: (each["playouts"], each["value"]) for each in decision["children"]}
    assert options == {0: (3, 0), 1: (3, 1)}


def test_old_programs_keep_the_words_of_players_as_names(model):
    rules = """
        kind Team:
            player: int = 1
            guess: int = 2
            wants: int = 3
        var player_of: Team?
        var sees = 4
        fn choose(playouts: int, horizon: int) -> int: return playouts + horizon
        setup:
            let player = spawn Team
            let guess = choose(player.player, player.guess)
            guess += player.wants
            sees += guess
        metric player = sees
    """
    assert model(rules).run().metrics["player"] == 10


def test_a_hero_who_looks_ahead_wins_most_fights():
    assert rulesim.load("deck").set(skill=128).run_many(600).metrics["won"].mean() >= 0.76


def test_skill_matters_in_the_bazaar():
    runs = rulesim.load(ROOT / "scenarios/bazaar.toml").set({"red.foresight": 128}).run_many(200)
    assert runs.metrics["wins[red]"].mean() > 0.57


def test_going_on_past_the_end_that_players_planned_for_gets_a_warning(write, cli):
    assert cli("run", write("a.rules", LONG_GAME), "--ticks=2", "--save=a.world").code == 0
    assert "planned for an end at tick 2" in cli("run", "a.world", "--ticks=4").err
    assert "planned" not in cli("diff", "a.rules", "--at=2s", "--ticks=4", "--change=skill=3").err


def test_a_choice_in_a_test_follows_the_habit(write, cli, engine):
    test = 'test "t":\n    set skill = 5\n    run setup\n    run 1 ticks\n'
    test += "    let best = choose(-x for x in [3, 1, 2])\n    expect best == 1\n"
    rules = SHOP.format(choice=f"choose({AFFORDABLE})").replace(
        "sees all", "sees all\n    horizon 1s"
    )
    assert cli("test", write("a.rules", rules + test), "--engine", engine).code == 0
