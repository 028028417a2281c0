"""Writing a model with its adapter merged in, as an ordinary checkpoint."""

import shutil
from pathlib import Path

import peft

from voiceswitch.models.hub import Source, find_file
from voiceswitch.models.loading import load_config, load_network, quiet
from voiceswitch.models.model_files import is_model_file


def write_merged(original: Source, adapter: Path, folder: Path, trust_remote_code: bool) -> None:
    """In the precision that the original is stored in, and with its own tokenizer files."""
    config = load_config(original, trust_remote_code)
    dtype = str(config.dtype or "float32").removeprefix("torch.")
    network = load_network(original, dtype, "cpu", trust_remote_code)
    merged = peft.PeftModel.from_pretrained(network, adapter, torch_device="cpu").merge_and_unload()
    with quiet():
        merged.generation_config = type(merged.generation_config)()  # saving refuses settings that loading accepts
        merged.save_pretrained(folder)
    (folder / "generation_config.json").unlink(missing_ok=True)
    for weights in folder.glob("*.safetensors"):  # they are written for their owner alone, which a server may not be
        shutil.copymode(folder / "config.json", weights)

    # Copies, since other runtimes may not read what this version of transformers would write in their place.
    config_file = find_file(original, "config.json")
    assert config_file
    is_same_class = config.architectures == [type(merged).__name__]  # not the text decoder of a larger model
    for path in config_file.parent.iterdir():
        is_licence = path.is_file() and path.name.upper().startswith(("LICEN", "NOTICE"))
        is_wanted = is_licence or (is_model_file(path.parent, path.name) and ".safetensors" not in path.name)
        if is_wanted and (is_same_class or path != config_file):
            shutil.copyfile(path, folder / path.name)
