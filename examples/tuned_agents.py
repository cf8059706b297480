"""The whole chain of fine-tuned agents, on the monologues of the published dyads. It is sized for a CPU.

python examples/tuned_agents.py PATH/TO/raw/dolphin_mixtral/ai_dangers/messages.csv [OUTPUT_FOLDER]
"""

import sys
from pathlib import Path

from doxasim import api

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
source, folder = sys.argv[1], Path(sys.argv[2] if len(sys.argv) > 2 else "out/tuned")

with api.show_progress():
    training = api.Training(epochs=1, learning_rate=1e-3, eval_steps=10, max_length=128)
    losses = api.finetune(source, MODEL, folder / "adapters", topic="ai_dangers", training=training)
    fits = {}
    for name, adapters in {"base": None, "tuned": folder / "adapters"}.items():
        llm = api.LLM(MODEL, adapters=adapters, max_tokens=24, keep_cut_off=True, temperature=0.7, batch_size=64)
        data = api.collect_dyads(llm, folder / name, topics=["ai_dangers"], repeats=1, rounds=2)
        fits[name] = api.calibrate(data, "influence", by_level=True, output=folder / f"{name}.nc")
    page = api.report(fits | {"adapters": losses}, output=folder / "report.html")

print(losses[["messages", "base_loss", "best_loss"]].to_dataframe().round(3))
for name, fit in fits.items():
    print(name, fit["summary"].to_dataset().to_dataframe().filter(regex="b_topic|attractor", axis=0).round(2), sep="\n")
print(f"See {page}.")
