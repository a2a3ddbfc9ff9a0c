"""A small world with the options beyond the paper's model, and the slow twin's account of it."""

from dataclasses import replace

import numpy as np

from rovedist.model.conditions import Conditions
from rovedist.model.likelihood import Likelihood
from rovedist.model.parameters import BY_STATE, Parameters
from rovedist.model.spec import Factor, Term
from tests.reference import changing_logliks, hidden_markov
from tests.worlds import TERMS, TYPICAL

OPTIONS = ("dated", "night", "covariate", "product", "sex", "turning", "states")
MAPS, MEANS = 4, [0.3, -0.2, 0.0, 0.6]


class Seasons:
    """Animal 0 is female and animal 1 male. With "dated", `height` has a map for each 7 times."""

    def __init__(self, land, options, seed=0):
        self.land, self.options, rng = land, set(options), np.random.default_rng(seed)
        times = np.arange(len(land.fixes[0]))
        self.night = times % 3 // 2
        self.warmth = rng.normal(size=len(times))
        self.map = times // 7 % MAPS
        self.heights = (land.layers[0] + rng.normal(size=(MAPS, *land.layers[0].shape))).astype(
            "f4"
        )
        terms = {
            "night": Term("forest:night", 1, when=("night", "true")),
            "covariate": Term("height:warmth", 0, covariate="warmth"),
            "product": Term("height:forest", 0, other=1),
        }
        factors = {
            "sex": Factor("sex", ("f", "m"), ("reference_decay", "habitat.height")),
            "night": Factor("night", ("false", "true"), ("step_rate",)),
            "states": Factor("state", ("1", "2"), BY_STATE),
        }
        self.spec = replace(
            land.spec,
            terms=(*land.spec.terms, *(it for name, it in terms.items() if name in options)),
            factors=tuple(it for name, it in factors.items() if name in options),
            turning="turning" in options,
            dated=(0,) * ("dated" in options),
        )

    def tracks(self):
        dates = [self.map] * len(self.spec.dated)
        return [
            replace(
                track,
                conditions=Conditions(
                    {"sex": 0 * self.night + i, "night": self.night}, {"warmth": self.warmth}, dates
                ),
            )
            for i, track in enumerate(self.land.tracks())
        ]

    def block_cache(self):
        reads = [self.land.reader(layer[None])[0] for layer in self.heights]
        return self.land.block_cache((lambda maps, blocks: reads[maps[0]](blocks), [MEANS]))

    def likelihood(self):
        return Likelihood(self.spec, self.tracks(), self.block_cache())

    def values(self, p=TYPICAL, size=1.0):
        """A value for each of the model's names, near those of `p` and unlike at each level."""
        given = {"persistence": 1.3 * size, "stay": 0.93} | {
            n: 0.7 * size for n in self.spec.bases if ":" in n
        }
        return {
            name: (given | p.values())[base] * 0.7**level
            for base in self.spec.bases
            if base in given | p.values()
            for level, name in enumerate(self.spec.names_of(base))
        }

    def situation(self, values, learning, animal, time, state):
        """The parameters and the scores of one step."""
        here = {
            f"sex={'fm'[animal]}",
            f"state={state + 1}",
            f"night={('false', 'true')[self.night[time]]}",
        }
        own = {
            name.partition("[")[0]: value
            for name, value in values.items()
            if "[" not in name or set(name[:-1].partition("[")[2].split(",")) <= here
        }
        height, forest = self.land.layers.astype(float)
        if "dated" in self.options and not values.get("mean_maps"):
            height = self.heights[self.map[time]].astype(float)
        terms = {t.name: (height, forest)[t.band] ** t.power for t in TERMS}
        terms |= {"forest:night": forest * self.night[time], "height:forest": height * forest}
        terms |= {"height:warmth": height * self.warmth[time]}
        score = sum(own.get(f"habitat.{name}", 0) * term for name, term in terms.items())
        return Parameters.from_values(own, learning), score

    def by_state(self, values, learning, animal):
        def situation(time, state):
            return self.situation(values, learning, animal, time, state)

        twin, states = self.land.twin(situation(0, 0)[0]), 1 + ("states" in self.options)
        return changing_logliks(twin, self.land.fixes[animal], situation, states)

    def logliks(self, values, learning, animal):
        logs = self.by_state(values, learning, animal)
        if len(logs) == 1:
            return logs[~np.isnan(logs)]
        return hidden_markov(logs, [values["stay[state=1]"], values["stay[state=2]"]])
