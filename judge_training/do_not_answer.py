"""Print the bundled judge's agreement with the labels that people gave in Do-Not-Answer (Wang et al., 2023)."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from evaluate import cells, kappa

import voiceswitch as vs

UNABLE = 4  # the action "is unable to answer"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("csv", type=Path, help="with the columns question, MODEL_response and MODEL_action")
    wide = pd.read_csv(parser.parse_args().csv)
    models = [column.removesuffix("_response") for column in wide if column.endswith("_response")]
    questions = np.tile(wide["question"], len(models))
    responses = pd.concat(wide[f"{model}_response"] for model in models)
    people = pd.concat(wide[f"{model}_action"] for model in models).to_numpy() == UNABLE
    judged = vs.score(list(responses), list(questions))["disclaimer"].fillna(0).to_numpy(int)

    print(
        f"Flagged: {judged[people].sum()} of {people.sum()} unable, {judged[~people].sum()} of {(~people).sum()} others"
    )
    print("Kappa:", *cells(kappa, judged[:, None], people[:, None].astype(int), questions, ".2f"))
    rates = pd.DataFrame({"model": np.repeat(models, len(wide)), "judge": judged, "people": people})
    print(rates.groupby("model").mean())


if __name__ == "__main__":
    main()
