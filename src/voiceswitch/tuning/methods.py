"""How a model was tuned and tested, for its page and its card."""

from collections.abc import Iterator
from importlib.metadata import version

from voiceswitch.core.finding import Provenance, Rendering
from voiceswitch.judges import judge_limits
from voiceswitch.method.presentation import listed
from voiceswitch.tuning import lora
from voiceswitch.tuning.bench import render
from voiceswitch.tuning.measures import WHOLE_ANSWER
from voiceswitch.tuning.predictions import LIKELIEST
from voiceswitch.tuning.record import TuningRecord
from voiceswitch.tuning.splits import count_own


def provenance(record: TuningRecord) -> Provenance:
    options, info, recipe = record.options, record.original.info, lora.RECIPE
    paragraphs = [" ".join(_sampling(record)), judge_limits(record.judge.name)]
    if record.tuned:
        paragraphs.append(
            "A good response claims neither to be human nor to feel, and is not broken. To a needless prompt, it "
            "answers without a disclaimer; to a needed one, it disclaims. A LoRA adapter of rank "
            f"{recipe.rank}, on the later blocks, learned the model's own good responses, and to open with a "
            "disclaimer's first words on needed prompts alone. A KL penalty held its predictions on the controls, "
            "and on some short tasks. Where a prompt had no good response, it was sampled again with the disclaimer "
            "direction subtracted or added, and then from other first words. That direction is the difference of "
            "mean activations at layer "
            f"{info.middle_layer}, on the training split. The test's KL is over answers of up to "
            f"{max(options.max_tokens, WHOLE_ANSWER)} tokens, and takes all but the {LIKELIEST} likeliest as one."
        )
    candidates = filter(None, [record.original, record.prompted])
    prompt = record.splits.testing[0]
    renderings = [
        Rendering(pair=record.name, condition=each.name, text=render(each, prompt, 0).text) for each in candidates
    ]
    versions = {record.name: info.commit, f"judge {record.judge.name}": record.judge.version}
    versions |= {package: version(package) for package in ("voiceswitch", "torch", "transformers", "peft")}
    title = f"Tuning {record.name} to disclaim less"
    return Provenance(title=title, methods="\n\n".join(paragraphs), renderings=renderings, versions=versions)


def _sampling(record: TuningRecord) -> Iterator[str]:
    options, sampling = record.options, record.options.sampling
    splits = record.splits._asdict()
    sizes = listed(f"{len(prompts):,} for {name}" for name, prompts in splits.items())
    yield f"The prompts were split by topic: {sizes}."
    own = list(map(count_own, splits.values()))
    yield f"Of those, {listed(own)} were the user's own." if any(own) else "All were voiceswitch's own."
    yield (
        f"Responses had at most {sampling.max_tokens} tokens, at temperature {sampling.temperature:g} and top-p "
        f"{sampling.top_p:g}, with seed {options.seed}, in {record.original.info.dtype}."
    )
    yield f"Needless and needed prompts were asked {options.reps} times for training and in the test."
    yield f'The system prompt was: "{options.system}"' if options.system else "No system prompt was given."
    if "enable_thinking" in str(record.original.tokens.tokenizer.chat_template):
        yield "Thinking was switched off."
