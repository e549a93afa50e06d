"""Load from and push to a stand-in for the Hub, which fails in each of its ways."""

import os
import sys
import threading
from pathlib import Path
from unittest.mock import patch

from fastcore.test import test_fail
from local_hub import local_hub

folder = Path(sys.argv[1])
with local_hub(asked := []) as (address, files), patch("time.sleep"):
    os.environ["HF_ENDPOINT"] = address
    import huggingface_hub
    import numpy as np
    import torch
    import transformers

    from bass_nb import Summarizer, build_model
    from bass_nb.models.vocabulary import learn_vocabulary

    summarizer = Summarizer(build_model("rts2s", "tiny", vocab_size=300), learn_vocabulary(["A valve."], 300))
    test_fail(lambda: summarizer.push_to_hub("me/valves", token="hf_x"), contains="is public")
    assert not files
    summarizer.push_to_hub("me/valves", private=False, token="hf_x")
    summarizer.save_pretrained(folder / "secret")
    summarizer = Summarizer.from_pretrained(folder / "secret")
    summarizer.trained_on, summarizer.training_keys = {"data": "secret.csv", "fingerprint": "f00d"}, np.arange(3)
    summarizer.push_to_hub("me/valves", private=False, token="hf_x")
    assert b"f00d" in files["README.md"] and not any(b"secret" in content for content in files.values())
    assert "training_texts.safetensors" not in files
    files["README.md"] = edited = files["README.md"].replace(b"A summarizer made", b"My summarizer, made")
    summarizer.push_to_hub("me/valves", private=False, token="hf_x")
    assert files["README.md"] == edited

    Summarizer.from_pretrained("me/valves")
    assert asked.count("/") == 1
    for name, message in {
        "status/401": "refuses access (401)",
        "status/429": "limiting our requests (429)",
        "status/503": "out of service (503)",
        "dropped/valves": "connection to the Hub broke off",
    }.items():
        test_fail(Summarizer.from_pretrained, args=[name], contains=message)
        test_fail(build_model, args=["bass", name], contains=message)

    sizes = {"d_model": 16, "encoder_layers": 1, "decoder_layers": 1, "encoder_ffn_dim": 16, "decoder_ffn_dim": 16}
    bart = transformers.BartForConditionalGeneration(transformers.BartConfig(vocab_size=20, **sizes))
    torch.save(bart.state_dict(), folder / "weights")
    files.clear()
    files |= {
        "config.json": bart.config.to_json_string().encode(),
        "pytorch_model.bin": (folder / "weights").read_bytes(),
    }
    with patch.object(threading.Thread, "start", autospec=True, side_effect=threading.Thread.start) as started:
        build_model("bass", "me/old")
    assert not [call for call in started.call_args_list if "conversion" in call.args[0].name]

test_fail(Summarizer.from_pretrained, args=["me/other"], contains="check the network")
with patch.object(huggingface_hub.constants, "HF_HUB_OFFLINE", True):
    test_fail(Summarizer.from_pretrained, args=["me/other"], contains="HF_HUB_OFFLINE is set")
