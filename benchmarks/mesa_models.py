"""The three classic models on Mesa, with its current spaces and NumPy where they help."""

from typing import Any

import mesa
import numpy as np
from mesa.discrete_space import CellAgent, OrthogonalMooreGrid
from mesa.experimental.continuous_space import ContinuousSpace, ContinuousSpaceAgent

Params = dict[str, Any]


class Bird(ContinuousSpaceAgent):
    def __init__(self, flock: "Flocking") -> None:
        super().__init__(flock.space, flock)
        angle = flock.rng.uniform(0, 2 * np.pi)
        self.position = flock.rng.uniform(0, flock.params["side"], 2)
        self.velocity = np.array([np.cos(angle), np.sin(angle)])

    def step(self) -> None:
        params = self.model.params
        others, distances = self.get_neighbors_in_radius(params["vision"])
        if others:
            offsets = self.space.calculate_difference_vector(self.position, agents=others)
            pull = params["cohere"] * offsets.sum(axis=0)
            pull -= params["separate"] * offsets[distances < params["separation"]].sum(axis=0)
            pull += params["match"] * np.sum([other.velocity for other in others], axis=0)
            heading = self.velocity + pull / len(others)
            self.velocity = heading / np.hypot(*heading)
        self.position = self.position + self.velocity


class Flocking(mesa.Model):
    def __init__(self, params: Params, seed: int) -> None:
        super().__init__(rng=seed)
        self.params, bounds = params, [[0, params["side"]]] * 2
        self.space = ContinuousSpace(
            bounds, torus=True, random=self.random, n_agents=params["birds"]
        )
        for _ in range(params["birds"]):
            Bird(self)

    def step(self) -> None:
        self.agents.shuffle_do("step")

    def outcomes(self) -> dict[str, float]:
        return {"polarization": float(np.hypot(*np.mean(self.agents.get("velocity"), axis=0)))}


class Resident(CellAgent):
    def __init__(self, town: "Schelling", cell: Any, group: int) -> None:
        super().__init__(town)
        self.cell, self.group, self.happy = cell, group, False

    def step(self) -> None:
        params, group = self.model.params, self.group
        neighbours = self.cell.get_neighborhood(params["radius"]).agents
        if sum(other.group == group for other in neighbours) >= params["threshold"]:
            self.happy = True
        else:
            self.cell = self.model.grid.select_random_empty_cell()


class Schelling(mesa.Model):
    def __init__(self, params: Params, seed: int) -> None:
        super().__init__(rng=seed)
        self.params = params
        self.grid = OrthogonalMooreGrid((params["side"],) * 2, capacity=1, random=self.random)
        for rank, cell in enumerate(
            self.random.sample(self.grid.all_cells.cells, params["agents"])
        ):
            Resident(self, cell, rank % 2)

    def step(self) -> None:
        self.agents.shuffle_do("step")

    def outcomes(self) -> dict[str, float]:
        return {"happy": sum(self.agents.get("happy"))}


class Animal(CellAgent):
    def __init__(self, pasture: "WolfSheep", cell: Any, energy: float) -> None:
        super().__init__(pasture)
        self.cell, self.energy = cell, energy

    def walk(self) -> None:
        self.cell = self.cell.neighborhood.select_random_cell()
        self.energy -= 1

    def die_or_breed(self, least_energy: float, birth: float) -> None:
        if self.energy < least_energy:
            self.remove()
        elif self.random.random() < birth:
            self.energy /= 2
            type(self)(self.model, self.cell, self.energy)


class Sheep(Animal):
    def step(self) -> None:
        params, countdown = self.model.params, self.model.countdown
        self.walk()
        if countdown[self.cell.coordinate] == 0:
            self.energy += params["sheep_gain"]
            countdown[self.cell.coordinate] = params["regrowth"]
        self.die_or_breed(1, params["sheep_birth"])


class Wolf(Animal):
    def step(self) -> None:
        self.walk()
        if prey := [other for other in self.cell.agents if isinstance(other, Sheep)]:
            self.random.choice(prey).remove()
            self.energy += self.model.params["wolf_gain"]
        self.die_or_breed(0, self.model.params["wolf_birth"])


class WolfSheep(mesa.Model):
    def __init__(self, params: Params, seed: int) -> None:
        super().__init__(rng=seed)
        self.params, shape = params, (params["side"],) * 2
        self.grid = OrthogonalMooreGrid(shape, random=self.random)
        self.countdown = self.rng.integers(1, params["regrowth"] + 1, shape) * self.rng.integers(
            0, 2, shape
        )
        herds = (Sheep, "initial_sheep", "sheep_gain"), (Wolf, "initial_wolves", "wolf_gain")
        for kind, count, gain in herds:
            for cell in self.random.choices(self.grid.all_cells.cells, k=params[count]):
                kind(self, cell, self.random.randint(1, 2 * params[gain]))

    def step(self) -> None:
        self.agents_by_type[Sheep].shuffle_do("step")
        self.agents_by_type[Wolf].shuffle_do("step")
        self.countdown -= self.countdown > 0

    def outcomes(self) -> dict[str, float]:
        sheep, wolves = (len(self.agents_by_type[kind]) for kind in (Sheep, Wolf))
        return {"sheep": sheep, "wolves": wolves, "grass": int((self.countdown == 0).sum())}


MODELS = {"flocking": Flocking, "schelling": Schelling, "wolfsheep": WolfSheep}
