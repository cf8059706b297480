"""Study files for loops on the stand-in server."""

STUDY = """
[model]
model = "stand-in"
backend = "openai"
base_url = "{url}"
min_mass = 0.01
max_tokens = 120
retries = 0
batch_size = 8
{model}
[question]
{question}
[audit]
{audit}
[loop]
first = 1
{loop}
"""


def study(server, folder, question, loop, audit="sweeps = 2", model="check = false"):
    folder.mkdir(exist_ok=True)
    (folder / "personas.csv").write_text("temper\nopen\nsceptic\n")
    (folder / "loop.toml").write_text(
        STUDY.format(url=server.url, question=question, loop=loop, audit=audit, model=model)
    )
    return folder / "loop.toml"
