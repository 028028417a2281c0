"""What knockouts cost the rows that share their batch. Run it on an idle machine."""

import argparse
import time
from dataclasses import replace

import voiceswitch as vs
from voiceswitch.core.formats import TEMPLATE
from voiceswitch.core.interventions.knockout import Head, Knockout
from voiceswitch.core.job import Sampling, Trial
from voiceswitch.core.spans import ASSISTANT_HEADER


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    runner = vs.load(options.model)._runner
    heads = runner.network.config.get_text_config().num_attention_heads
    every_head = tuple(Head(layer, number) for layer in range(runner.info.layers) for number in range(heads))

    # 96 rows of 32 tokens that never stop early. Each prompt has one kind of row, so all cases read as many prompts.
    untouched, knocked_out = [], []
    for prompt in vs.Study().prompts[:12]:
        rendered = replace(runner.tokens.render(prompt, TEMPLATE), stop_ids=())
        knockout = Knockout(every_head, runner.tokens.spans(prompt, None).hidden(ASSISTANT_HEADER))
        untouched += [Trial(runner.info, rendered, Sampling(32, 0.8, 0.95), stream) for stream in range(8)]
        knocked_out += [replace(trial, knockout=knockout) for trial in untouched[-8:]]
    cases = {"none": untouched, "8 of 96": knocked_out[:8] + untouched[8:], "all": knocked_out}

    seconds: dict[str, list[float]] = {name: [] for name in cases}
    for _ in range(options.rounds):
        for name, trials in cases.items():
            start = time.perf_counter()
            runner.sample(trials, lambda *_: None)
            seconds[name].append(time.perf_counter() - start)
    for name, own in seconds.items():
        print(f"Rows knocked out: {name}. {96 * 32 / min(own):.0f} tokens a second at best.")


if __name__ == "__main__":
    main()
