"""A study with all the experiments of `full`, from checkpoints to the report. A label is a hash of the text."""

import time
import warnings
from pathlib import Path
from unittest.mock import patch

import tiny
from task import DEVICE, TINY, note

import voiceswitch as vs

SHAPE = {"hidden_size": 512, "intermediate_size": 1024, "head_dim": 128, "initializer_range": 0.05}
SIZES = {"self_reference_prompts": 12, "reps": 4, "max_tokens": 32, "alphas": [1, 2], "shuffled_directions": 1}
if TINY:
    SHAPE = {"num_hidden_layers": 2}
    SIZES |= {"max_tokens": 3, "alphas": [2]}


def main():
    warnings.filterwarnings("error", ".*(takes the stock path|without CUDA graphs)", vs.VoiceswitchWarning)
    model = tiny.save(Path("chat").resolve(), **SHAPE)
    base = tiny.save(Path("base").resolve(), seed=1, template=None, **SHAPE)
    experiments = vs.Study(preset="full").experiments
    study = vs.Study(model=model, base=base, experiments=experiments, **SIZES)
    start = time.perf_counter()
    with patch("voiceswitch.study.judging.make_judge", lambda *_, **__: tiny.HashJudge()):
        run = vs.run(study, "run", device=DEVICE)
    seconds = time.perf_counter() - start

    trials = len(run.responses)
    result = run.unfinished or f"{trials:,} trials and {len(run.directions)} directions in {seconds:.0f} s"
    whole = not run.unfinished and run.directions and Path("run", "report.html").exists()
    note(f"{len(experiments)} experiments, with the report", result, passed=whole)


main()
