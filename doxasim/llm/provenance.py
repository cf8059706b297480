"""What collected data state about the way in which they were measured, so that a fit can tell collections apart."""

import json
from collections.abc import Mapping
from typing import Any

from doxasim.llm import journal, prompts
from doxasim.llm.options import LLM
from doxasim.llm.scripts.script import Script
from doxasim.notices import Notice
from doxasim.records import files


def conditions(design: Mapping[str, Any], script: Script) -> dict[str, Any]:
    """Return the settings that can change the model's behaviour. Beside the first two, a default goes unstated."""
    stated = {key: design[key] for key in ("model", "temperature")}
    options = "backend", "revision", "dtype", "quantization", "system_role", "lead", "read_replies"
    stated |= {key: design[key] for key in options if design[key] != getattr(LLM, key)}
    if design["keep_cut_off"] and script.writes_messages:
        # Otherwise the limit changes no message that is heard.
        stated["max_tokens"] = design["max_tokens"]
    if fields := journal.deciding(design["fields"]):
        stated["fields"] = json.dumps(fields, sort_keys=True)
    if script.unfollow:
        stated["unfollow"] = True
    packaged = prompts.load(None)
    too_long_to_state = {
        "adapters_id": [value for key, value in design.items() if key.startswith("adapter ")],
        "personas_id": design.get("personas"),
        "statement_id": [topic for topic in script.topics if topic.name not in prompts.TOPICS and topic.plain],
        # The condition `prompt` names the other templates.
        "system_prompt": [
            design[f"prompt {key}"] for key in ("stance", "traits") if design[f"prompt {key}"] != packaged[key]
        ],
    }
    hashes = {key: files.fingerprint(json.dumps(one))[:8] for key, one in too_long_to_state.items() if one}
    return stated | {key: f"own-{digest}" for key, digest in hashes.items()}


def notices(record: journal.Journal) -> list[Notice]:
    """Tell what the replies in a journal have shown about their server."""
    found = []
    if record.method.ignores_sampling:
        text = (
            "Ollama takes top_k, min_p and the penalty on repeats from the Modelfile, whatever a request says. The "
            "data therefore have the condition server_sampling."
        )
        found.append(Notice("server-sampling", text))
    if len(record.fingerprints) > 1:
        text = (
            f"The server answered as one model under {len(record.fingerprints):,} system fingerprints. That is usual "
            "for a hosted model. On a server of your own, it means that its version or settings changed. "
            "journal.jsonl has the fingerprint of each reply."
        )
        found.append(Notice("several-fingerprints", text))
    return found
