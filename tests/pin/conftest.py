import pytest


@pytest.fixture
def instrumented(monkeypatch):
    """The providers' SDKs are traced, and point at a port on which nothing listens."""
    # Imported here, so that the tests which need no SDK run where none is installed.
    from openinference.instrumentation.anthropic import AnthropicInstrumentor
    from openinference.instrumentation.google_genai import GoogleGenAIInstrumentor
    from openinference.instrumentation.openai import OpenAIInstrumentor

    for name in ("OPENAI_BASE_URL", "ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL"):
        monkeypatch.setenv(name, "http://127.0.0.1:9/v1")
    instrumentors = [OpenAIInstrumentor(), AnthropicInstrumentor(), GoogleGenAIInstrumentor()]
    for instrumentor in instrumentors:
        instrumentor.instrument()
    yield
    for instrumentor in instrumentors:
        instrumentor.uninstrument()


@pytest.fixture(scope="module")
def client():
    import httpx2

    with httpx2.Client(verify=False) as client:  # Loading certificates takes longer than a test.
        yield client
