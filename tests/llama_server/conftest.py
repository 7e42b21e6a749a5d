import pytest

from support import llama_server

TEMPLATES = {
    "ministral-3": "mistralai-Ministral-3-14B-Reasoning-2512",
    "mistral-small": "Mistral-Small-3.2-24B-Instruct-2506",
    "mistral-nemo": "mistralai-Mistral-Nemo-Instruct-2407",
    "llama-3.3": "meta-llama-Llama-3.3-70B-Instruct",
    "qwen-2.5": "Qwen-Qwen2.5-7B-Instruct",
    "qwen-3.5": "Qwen3.5-4B",
    "gemma-4": "google-gemma-4-31B-it",
    "deepseek-3.1": "deepseek-ai-DeepSeek-V3.1",  # under the template of 3.2, the server fails on any tool result
    "gpt-oss": "openai-gpt-oss-120b",
}


@pytest.fixture(scope="session")
def templates(tmp_path_factory):
    folder = tmp_path_factory.mktemp("llama")
    llama_server.fetch_templates(folder)
    llama_server.write_model(folder / llama_server.VOCABULARY, folder / "model.gguf")
    return folder


@pytest.fixture(scope="session", params=TEMPLATES)
def family(request):
    return request.param


@pytest.fixture(scope="session")
def llama(templates, family):
    template = templates / f"{TEMPLATES[family]}.jinja"
    with llama_server.running(templates / "model.gguf", template, templates / f"{family}.log") as server:
        yield server
