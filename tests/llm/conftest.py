import shutil
import socket
import subprocess
import time
import urllib.request
from contextlib import suppress
from types import SimpleNamespace

import pytest
from prerequisites import absent


@pytest.fixture(scope="session")
def smol():
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    try:
        import huggingface_hub
        import torch

        huggingface_hub.snapshot_download(name, allow_patterns=["*.json", "*.txt", "model.safetensors"])
    except (ImportError, OSError) as error:
        absent(f"{name} cannot be loaded: {error}")
    # Tests run in several processes, whose threads would otherwise wait on each other.
    torch.set_num_threads(1)
    return name


@pytest.fixture(scope="session")
def llama_server(smol, tmp_path_factory):
    if not shutil.which("llama-server"):
        absent("llama-server is not on the path")
    from llm.gguf_export import export

    export(smol, model := tmp_path_factory.mktemp("gguf") / "smol.gguf")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = f"--host 127.0.0.1 --port {port} --ctx-size 8192 --parallel 8 --threads 1 --jinja".split()
    with subprocess.Popen(["llama-server", "-m", model, *options], stderr=subprocess.DEVNULL) as process:
        try:
            _wait_for(f"http://127.0.0.1:{port}/health", process)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            process.kill()


def _wait_for(url, process):
    for _ in range(600):
        assert process.poll() is None, "llama-server stopped"
        with suppress(OSError), urllib.request.urlopen(url):
            return
        time.sleep(0.1)
    pytest.fail("llama-server did not start")


@pytest.fixture
def clock(monkeypatch):
    """Time passes for the client of a server only when it sleeps."""
    from doxasim.llm.backends import pace
    from doxasim.llm.backends import server as client

    fake = SimpleNamespace(now=0.0, monotonic=lambda: fake.now)

    def sleep(seconds):
        until = fake.now + seconds
        time.sleep(0.01)
        fake.now = max(fake.now, until)

    fake.sleep = sleep
    monkeypatch.setattr(pace, "time", fake)
    monkeypatch.setattr(client, "time", fake)
    return fake
