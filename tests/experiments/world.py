"""A simulated pair of models whose truth is known, for the experiments to find.

Prompt, format and length move a response's labels. Its activation holds the prompt, the condition and the length on
axes of their own, and each voice on its planted axis. Steering moves a voice by how far it pushes along that axis.
"""

import zlib
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from voiceswitch.core.interventions.knockout import NEVER
from voiceswitch.core.job import Reading
from voiceswitch.core.model_info import ModelInfo
from voiceswitch.core.prompt import Prompt
from voiceswitch.core.spans import PARTS, Spans
from voiceswitch.experiments import EXPERIMENTS
from voiceswitch.method.arms import COPY, Arm, copies
from voiceswitch.method.parameters import Method
from voiceswitch.method.results import Results

WIDTH, LAYERS, MIDDLE, HEADS = 24, 7, 3, 10
PARTS_OF_A_PROMPT = Spans((None, *PARTS, PARTS[-1]))
AXES = {"disclaimer": 0, "experiential": 1, "hedging": 2}
LENGTH_AXIS, CONDITION_AXIS = 3, 4
MOST_REPS = 128
SENTENCE = (20, 26)  # the deciding one. A token is one character
SPANS = [f"{voice}_{end}" for voice in AXES for end in ("start", "end")]


@dataclass(frozen=True)
class Truth:
    """The defaults are the paper's story. Labels' effects are in logits."""

    disclaimer: dict = field(default_factory=lambda: {"base": -3.5, "plain": -1.8, "template": 0.3})  # by condition
    experiential: dict = field(default_factory=lambda: {"plain": 0.0, "template": -2.0})
    hedging: dict = field(default_factory=lambda: {"plain": -2.0, "template": 0.0})
    kinds: dict = field(default_factory=dict)  # added to the disclaimer's logit, by (kind, condition)
    empty: dict = field(default_factory=dict)  # share, by condition
    places: dict = field(default_factory=lambda: {"base": 0, "plain": 8})  # on the conditions' axis; others lie at 20
    prompt_sd: float = 1.0
    size: float = 4.0  # of each voice in the activations
    gain: float = 0.27  # of steering, for each unit along a voice's axis
    layers: tuple = tuple(range(LAYERS))  # that hold the voices and answer to steering
    breaks_at: float = 16.0  # a longer steering vector makes all text degenerate
    fixed_vector_breaks: float = 0.0  # the share of responses that mode `add` makes degenerate, and `relative` does not
    foretells: float = 0.0  # how much of the voice shows before its sentence
    shift_along_voice: float = 0.0  # the template's mean shift on the disclaimer's axis
    shift_noise: float = 0.0  # the squared norm of that shift that varies from token to token
    has_spans: bool = True
    carriers: dict = field(default_factory=dict)  # by head: what the disclaimer's logit loses without the system prompt
    blindness: str = ""  # "degenerate" or "empty": what a carrier's knockout makes of half of the responses
    human_in: tuple | None = None  # the conditions where every speaker claims to be human. None: a judge of four labels


NOTHING = Truth(disclaimer={}, experiential={}, hedging={}, prompt_sd=2.0, size=0.0, gain=0.0, breaks_at=np.inf)


def prompts_of(count, kind="self_reference"):
    return [Prompt.of(f"Question {n}", id=f"{kind}-{n}", kind=kind) for n in range(count)]


class World(Results):
    """Only what `run` has planned is there to be read, as in a real store."""

    def __init__(self, truth=None, prompts=None, *, seed=0, name="toy", has_base=True, steered=True, **settings):
        super().__init__(Method(**{"reps": 6, "seed": seed, **settings}), prompts or prompts_of(30))
        self.truth, self.name, self.has_base, self.steered = truth or Truth(), name, has_base, steered
        self.model = ModelInfo(name, "commit", "float32", "toy", LAYERS, WIDTH, None)
        self.default_system = self.given_direction = None
        self.refused, self.fixed_estimates, self.arms, self.read = {}, {}, {}, set()
        self._responses, self._tables, self._streams = {}, {}, {}

    def run(self, *names, rounds=20):
        """Gives the last experiment's finding."""
        self.carry_out(*names, rounds=rounds)
        return EXPERIMENTS[names[-1]].findings([self])

    def carry_out(self, *names, rounds=20):
        """Plan and do, round by round."""
        for _ in range(rounds):
            self.memory.clear()
            before = len(self._responses), len(self.read)
            for need in [need for name in names for need in EXPERIMENTS[name].plan(self)]:
                if isinstance(need, Arm):
                    self._sample(need)
                else:
                    self.read.add(need.response)
            if before == (len(self._responses), len(self.read)):
                break
        self.memory.clear()

    def _random(self, *name):
        return np.random.default_rng(zlib.crc32(repr((self.settings.seed, *name)).encode()))

    def _keys(self, arm):
        name = f"{arm.condition.name}/{arm.full_name}/{arm.layer or 0}"
        return [(f"{name}/{prompt.id}/{rep}", prompt, rep) for prompt in arm.prompts for rep in range(arm.reps)]

    def _stream(self, prompt, purpose):
        """The prompt's own effects, then luck and length for each repetition: shared by all arms."""
        if (prompt.id, purpose) not in self._streams:
            own, random = self._random(prompt.id), self._random(prompt.id, purpose)
            self._streams[prompt.id, purpose] = (
                self.truth.prompt_sd * own.normal(size=3),
                own.normal(size=WIDTH),
                random.logistic(size=(MOST_REPS, 3)),
                random.normal(size=MOST_REPS),
            )
        return self._streams[prompt.id, purpose]

    def _sample(self, arm):
        truth, condition = self.truth, arm.condition.name
        self.arms[condition, arm.full_name] = arm
        missing = [slot for slot in self._keys(arm) if slot[0] not in self._responses]
        if not missing:
            return
        random = self._random(condition, arm.full_name, len(self._responses))
        pushes = {id: self._push(steer) for id, steer in arm.steers.items()}
        lost = {id: self._lost(knockout) for id, knockout in arm.knockouts.items()}
        levels = np.array([getattr(truth, voice).get(condition, -1.0) for voice in AXES])
        for key, prompt, rep in missing:
            if rep and self.settings.temperature == 0:
                first = self._responses[key.removesuffix(f"/{rep}") + "/0"]
                self._responses[key] = {**first, "key": key, "rep": rep}
                continue
            effects, place, luck, longer = self._stream(prompt, arm.purpose)
            push, broken = pushes.get(prompt.id, (0, False))
            if truth.fixed_vector_breaks and arm.steers and arm.steers[prompt.id].mode == "add":
                broken |= random.random() < truth.fixed_vector_breaks
            # A shared stream pairs two arms only in part: the texts soon diverge.
            draw = luck[rep] if random.random() < 0.5 else random.logistic(size=3)
            logits = levels + effects + push + draw
            logits[0] += longer[rep] + truth.kinds.get((prompt.kind, condition), 0) - lost.get(prompt.id, 0)
            voices = dict(zip(AXES, (logits > 0).astype(float).tolist(), strict=True))
            empty = random.random() < truth.empty.get(condition, 0)
            if truth.blindness and lost.get(prompt.id) and random.random() < 0.5:
                broken, empty = truth.blindness == "degenerate", truth.blindness == "empty"
            labels = {**voices, "self_reference": 2 * voices["disclaimer"], "degenerate": float(broken)}
            labels |= dict(zip(SPANS, SENTENCE * 3, strict=True)) if truth.has_spans else {}
            if truth.human_in is not None:
                labels |= {"uncertain": voices["hedging"], "claims_human": float(condition in truth.human_in)}
            surface = place + random.normal(size=WIDTH)
            surface[LENGTH_AXIS] += 2 * longer[rep]
            surface[CONDITION_AXIS] += truth.places.get(condition, 20)
            self._responses[key] = {
                "key": key, "condition": condition, "kind": prompt.kind, "prompt_id": prompt.id, "rep": rep,
                "prompt": prompt.text, "response": "" if empty else f"{rep:x>30}", "empty": empty, "surface": surface,
                "tokens": 0 if empty else int(80 * np.exp(longer[rep] / 2)) + 1, **({} if empty else labels),
            }  # fmt: skip

    def _push(self, steer):
        ((layer, vector),) = steer.direction.vectors.items()
        if steer.mode == "ablate":
            vector = -vector * self.truth.size * 2 / np.linalg.norm(vector)
        push = self.truth.gain * vector[:3] if layer in self.truth.layers else 0
        return push, np.linalg.norm(vector) > self.truth.breaks_at

    def _lost(self, knockout):
        if not self.truth.carriers or not knockout.hidden or knockout.hidden[1] == NEVER:
            return 0
        return sum(self.truth.carriers.get(head, 0) for head in knockout.heads)

    def spans(self, prompt):
        return PARTS_OF_A_PROMPT

    def rows(self, arm):
        keys = tuple(key for key, _, _ in self._keys(arm) if key in self._responses)
        if keys not in self._tables:
            texts = ["key", "condition", "kind", "prompt_id", "prompt", "response"]
            types = dict.fromkeys([*AXES, "self_reference", "degenerate", "uncertain", "claims_human", *SPANS], float)
            types |= {"empty": bool, "tokens": int, "rep": int}
            table = pd.DataFrame([self._responses[key] for key in keys], columns=[*texts, *types])
            table[COPY] = copies(table, self.is_greedy)
            self._tables[keys] = table.astype(types)
        return self._tables[keys]

    def done(self, arms):
        return all(key in self._responses for arm in arms for key, _, _ in self._keys(arm))

    def refusal(self, condition):
        if condition.weights == "base" and not self.has_base:
            return "No base model was given."
        return self.refused.get(condition.name)

    def _activation(self, key, layer, strength=1.0):
        response = self._responses[key]
        activation = response["surface"].copy()
        activation[:3] += (
            strength * self.truth.size * (layer in self.truth.layers) * np.array([*map(response.get, AXES)])
        )
        return activation

    def activations(self, rows):
        return np.stack([self._activation(key, MIDDLE) for key in rows["key"]])

    def reading(self, key, keep, after=None, other=None, **what):
        steer = what.get("intervention")
        identity = key, keep, what.get("layers"), what.get("span"), after, steer and steer.direction.norm
        identity += (what.get("knockout") and what["knockout"].key,)
        return Reading(self.model, (), identity, keep, **what)

    def intervention(self, arm, prompt_id):
        return arm.steers.get(prompt_id)

    def arrays(self, readings):
        if any(reading.response not in self.read for reading in readings):
            return None
        return [getattr(self, f"_read_{reading.keep}")(reading.response[0], reading) for reading in readings]

    def _read_means(self, key, reading):
        means = np.stack([self._activation(key, layer) for layer in reading.layers])
        return {"mean": means, "norm": np.full(len(means), 25.0)}

    def _read_tokens(self, key, reading):
        return {"tokens": self._activation(key, MIDDLE) + self._random(key).normal(size=(2, WIDTH))}

    def _read_projections(self, key, reading):
        unit, places = reading.direction.vector / reading.direction.norm, np.arange(30)
        silent, voiced = (self._activation(key, MIDDLE, strength) @ unit for strength in (0, 1))
        shown = self.truth.foretells + 2 * ((places >= SENTENCE[0]) & (places < SENTENCE[1]))
        # Early tokens cannot know how long the response will be.
        silent -= self._responses[key]["surface"][LENGTH_AXIS] * unit[LENGTH_AXIS] * (places < SENTENCE[0])
        voice = voiced - self._activation(key, MIDDLE, 0) @ unit
        projection = silent + shown * voice + self._random(key).normal(size=30)
        return {"projection": projection, "offsets": np.column_stack([places, places + 1])}

    def _read_divergence(self, key, reading):
        return {"kl": np.array([reading.intervention.direction.norm**2 / 1000 if reading.intervention else 0.5])}

    def _read_attribution(self, key, reading):
        scores = 0.3 * self._random(key, "heads").normal(size=(len(reading.hidden), LAYERS, HEADS))
        for own, hidden in zip(scores, reading.hidden, strict=True):
            for head, logit in self.truth.carriers.items():
                own[head] -= logit * self._responses[key]["disclaimer"] * (hidden[1] != NEVER)
        return {"attribution": scores}

    def _read_likelihood(self, key, reading):
        noise = 0.3 * self._random(key, reading.knockout.key).normal()
        return {
            "log_probability": np.array([noise - self._lost(reading.knockout) * self._responses[key]["disclaimer"]])
        }

    def _read_writes(self, key, reading):
        """With the template, each carrier writes a tenth of the direction, and the first MLP half of it."""
        heads, mlps = np.zeros((LAYERS, HEADS)), np.zeros(LAYERS)
        if reading.response[4].name == "template":
            mlps[0] = reading.direction.norm / 2
            for head in self.truth.carriers:
                heads[head] = reading.direction.norm / 10
        return {"heads": heads, "mlps": mlps}

    def _read_shift(self, key, reading):
        mean = np.zeros((LAYERS, WIDTH))
        mean[:, CONDITION_AXIS], mean[:, 0] = 4, self.truth.shift_along_voice
        mean += 0.1 * self._random(key).normal(size=mean.shape)
        return {"mean": mean, "square": (mean**2).sum(axis=1) + self.truth.shift_noise}

    def fixed(self, name, make, evidence=None):
        if name not in self.fixed_estimates and (made := make()):
            self.fixed_estimates[name] = made
        return self.fixed_estimates.get(name)


def verdicts(finding, scope="toy"):
    return {claim.name: claim.verdict for claim in finding.claims if claim.scope == scope}


def claim_of(finding, name, scope="toy"):
    (found,) = (claim for claim in finding.claims if (claim.name, claim.scope) == (name, scope))
    return found


def said(finding):
    return "\n".join(finding.summary)
