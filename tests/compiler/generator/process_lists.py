"""The templates for processes and resources, which only some programs use. See `lists.py`.

The hooks of `Job` and `Shift` can wait, so those two events are never raised. `serve`, `stall` and
`handle` are functions that wait. `desk` and `desks` are the fields that hold resources.
"""

from generator.lists import Ways

EXPRESSIONS = {
    # Most name one var, so that there are queues.
    "resource": Ways(
        [*["all_desk", "{desk}"] * 3, "{desks}[{color}]", "(all_desk if {keen} else {desk})"]
    ),
    "pause": Ways(
        [*["«0s|0.1s|0.5s|1s|1.3s»"] * 3, "uniform(0, 1.5s)", "0.4s * {rank}", "{duration}"]
    ),
    "patience": Ways(
        [
            "«0s|0.5s|1s|2s»",
            "«0.2s|1s»",
            "exponential(1s)",
            "{duration}",
            "(1s if {bool} else none)",
        ]
    ),
}
# What any code may read of a resource, by its type.
USAGES = {
    "int": ["{resource}.«capacity|busy|busy|waiting|waiting»"],
    "float": ["{resource}.utilisation"],
    "bool": ["{resource}.«waiting > 0|busy == 0|utilisation < 0.5»"],
    "wait": ["{resource}.«waiting > 0|busy == 0|capacity > 1|utilisation < 0.5»"],
    "it_key": ["{it}.desk.«capacity|busy|waiting|utilisation»"],
    "it_test": ["{it}.desk.«waiting > 0|busy == 0|capacity == {rank}»"],
}

# What any code may do to processes and resources.
CONTROLS = [
    "if chance(30%): send Job{event_given} to «{hearer}|{maybe_hearer}»{delay}",
    "if chance(30%): send Shift{event_given}{delay}",
    "if chance(30%): cancel Job from «{hearer}|{maybe_hearer}»",
    "if chance(20%): cancel Shift",
    "if chance(20%): destroy «{mortal}|{maybe_mortal}»",
    "if chance(30%): detach «Glow from {host}|Chill from {host}|{behavior}»",
    "if count(attached({host}, Glow)) < 3: attach «Glow|Chill»«|(own_desk = {rank})» to {host}",
    "if count({kind}) < 12 and chance(40%): spawn {kind}«|(desk = {rank})»{heirloom}",
    "«all_desk|{desk}|{desks}|{desks}[{color}]» = «{rank}|1 + {int} mod 2»",
    "if {desk}.capacity < 3: {desk} += 1",
    "{desks} = «[red = 2, blue = {rank}]|[red = 1, green = 1, blue = 0]»",
    "{sequentially}if {desk}.capacity > 1: {desk} -= 1",
    "{own_rank} = ({resource}.busy + {resource}.waiting) mod 4",
    "{own_rank} = sum({it}.desk.«busy|capacity» for {whole_loop}) mod 4",
]

# The statements that wait. `{waiting}` is a block that holds one of them.
WAITS = Ways(
    [
        "wait {pause}",
        "wait {pause}",
        "using {request}«| within {patience}»:\n    wait {pause}",
        "wait for {awaited}«| within {patience}| within {patience}»",
        "{receiver}serve({mate}, {notes}, {resource})",
    ],
    [
        # Resources
        *["using {request}:\n    {waiting}"] * 2,
        *["using {request} within {patience}:\n    {waiting}\nelse:\n    {block}"] * 2,
        "using {request} within {patience}:\n    {block}\nelse:\n    {waiting}",
        "using {request}:\n    using {request}«| within {patience}»:\n        {waiting}",
        "using {request}:\n    {waiting}\n    if {bool}: {jump}\n    {statement}",
        "let {new} = {resource}\n{waiting}\nusing {new}:\n    {waiting}\nlog {new}.busy",
        # Events
        "let {event_binding}\n{waiting}\nlog {it}.its_«rank|notes|mate|rest.left|tint»",
        "if let {timed_binding}:\n    {waiting}\n    {size} = tanh({it}.force)«|\nelse:\n    pass»",
        "while let {timed_binding}:\n    {loop_block}\n    if chance(50%): break",
        "let {new} = {listening} within {patience}\n{waiting}\nlog {new}?.its_«size|mate|rank»",
        "let {new} = {listening} within {patience}\nif let {new2} = {new}:\n    {waiting}\n"
        "    {new2}.its_rank = {rank}\n    log {new}?.its_rank",
        "let {new} = raise Poke{event_given}{raised_on}\nlet {new2} = {new}\n{waiting}\n"
        "give 1 to {new2}.force\nlog {new}.force",
        # Locals
        *["let {any_local}\n{waiting}\n{statement}\nlog {it}"] * 3,
        "let {new} = {notes}\n{waiting}\n{new} += {rank}\n{waiting}\nlog {new}, {notes}",
        "if let {binding}:\n    {waiting}\n    log exists({it}), {it}.rank",
        # Control flow
        "if {bool}:\n    {waiting}\n«else|elif {bool}»:\n    «{block}|{waiting}»",
        "if {bool}:\n    {block}\nelif {bool}:\n    {waiting}\nelse:\n    {waiting}",
        "match {rank}:\n    0, 2:\n        {waiting}\n    else:\n        «{block}|{waiting}»",
        *["for {any_loop}«|| by {sort_key}»:\n    {waiting}\n    log {shown}"] * 3,
        "for {any_loop}:\n    using {request}:\n        {waiting}\n        if {bool}: {jump}",
        "for {new} in links(Bond{from_end})«| by {new}.rank»:\n    {waiting}\n"
        "    log other_end({new})",
        "for {new} in [{rank}, 2]:\n    {waiting}\n    {size} += random() * {new} / 9",
        "while chance(60%):\n    {waiting}\n    if {bool}: {jump}\n    {statement}",
        "while let {binding} where chance(60%):\n    {waiting}\n    log {it}",
        "{waiting}\n«{idiom}|{decision}»",
        # Calls
        "{rank} = {receiver}serve({mate}, {notes}, {resource})",
        "let {new} = {receiver}serve({mate}, {notes}, {resource})\nlog {new}",
        "if «|not »{receiver}stall():\n    {block}«|\nelif {receiver}stall():\n    {waiting}»",
        "if let {binding} where {receiver}stall():\n    {block}",
        "while «|not »{receiver}stall():\n    {loop_block}",
        "handle({job}, {job2})\nlog {job}.its_rank",
    ],
)

# The bodies of hooks and setups that wait.
PROCESSES = [
    "{waiting}",
    "{waiting}\n{waiting}",
    "{waiting}\n{decision}",
    "using {request}:\n    wait {pause}\n    {waiting}",
    "while true:\n    wait 0.7s + {rank}\n    {waiting}",
]
# How a hook of `Job` may begin and end.
JOB_OPENINGS = ["", "", "", "cancel Job", "{own_turns} += 1"]
JOB_ENDINGS = ["", "{own_turns} += 1", "if chance(70%): send Job to self after 0.5s"]

# The head of each function that waits, and the last line of its body.
FUNCTIONS = {
    "handle": ("(job: Job, other: Job)", "job.its_rank = (other.its_rank + 1) mod 4"),
    "serve": (
        "(guest: PEER?, items: list[int], post: resource) -> int",
        "«|using post:\n    wait {pause}\n»return «{int} mod 4|count(items) mod 4|post.busy mod 4»",
    ),
    "stall": ("() -> bool", "return chance(50%)"),
}

# Each keeps processes coming and going throughout a run. `{stir}` is one of `STIRS`.
DRIVERS = [
    "setup:\n    while true:\n        wait «0.6s|exponential(0.7s)»\n        {stir}",
    "rule stirring every «0.5s|1s»:\n    {stir}",
]
# For each event, the ways to deliver it to the world.
STIRS = {
    "Job": ["send Job{event_given} to pick(KIND)"],
    "Shift": ["if chance(30%): send Shift{event_given}"],
    "Poke": ["for {new} in sample(KIND, 3): «send Poke to|raise Poke on» {new}"],
    "Bell": ["send Bell{event_given}«| after 0.2s»"],
}
METRICS = [
    "metric queued = all_desk.waiting + all_desk.utilisation",
    "metric queued = all_desk.busy + sum({it}.desk.waiting for {entity_loop})",
    "metric queued = {it}.desk.utilisation for {entity_loop}«| by {group}»",
]
