"""A Python program as the colony's context: it answers the requests in place of context.rules.

python examples/colony_context.py
"""

import random
from pathlib import Path

import rulesim

SIDES = [(1, 0), (-1, 0), (0, 1), (0, -1)]


class Context:
    def __init__(self, world: rulesim.World) -> None:
        self.world = world
        self.random = random.Random(world.seed)
        world.subscribe("WanderRequest", self.wander)
        world.subscribe("NeedRequest", self.need)
        world.subscribe("DropRequest", self.drop)
        world.subscribe("RoamRequest", self.roam)

    def open_tile_beside(self, entity: rulesim.Entity) -> rulesim.Entity | None:
        x, y = entity["pos"]
        tiles = [self.world.cell(x + dx, y + dy) for dx, dy in SIDES]
        walkable = [tile for tile in tiles if tile and tile["open"]]
        return self.random.choice(walkable) if walkable else None

    def wander(self, request: rulesim.Event) -> None:
        colonist = request.target
        if colonist["job"] is None and (tile := self.open_tile_beside(colonist)):
            self.world.spawn("Job", task="move", owner=colonist, goal=tile)

    def need(self, request: rulesim.Event) -> None:
        task = "drink" if request["need"] == "drinking" else "sleep"
        self.world.spawn("Job", task=task, owner=request.target)

    def drop(self, request: rulesim.Event) -> None:
        place = request.target["pos"]
        item = self.world.spawn("Item", pos=place)
        item["haulage"] = self.world.spawn(
            "Job", task="haul", item=item, goal=self.world.cell(*place)
        )
        self.world["items_dropped"] += 1

    def roam(self, request: rulesim.Event) -> None:
        if tile := self.open_tile_beside(request.target):
            request.target["pos"] = tile["pos"]


if __name__ == "__main__":
    world = rulesim.load(Path(__file__).with_name("colony-without-context.toml")).start()
    Context(world)
    for name, value in world.run().metrics.items():
        print(f"{name:22} {value:g}")
