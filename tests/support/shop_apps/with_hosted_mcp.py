"""An MCP server that the provider calls, under one instrumentor after another."""

import os

os.environ["OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"] = "SPAN_ONLY"

import agents
import anthropic
import openai
import pydantic_ai
import shop
from openinference.instrumentation.openai import OpenAIInstrumentor as OpenInference
from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor
from opentelemetry.instrumentation.anthropic import AnthropicInstrumentor as OpenLLMetry
from opentelemetry.instrumentation.genai.openai import OpenAIInstrumentor as OpenTelemetry
from pydantic_ai.capabilities import NativeTool
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.providers.anthropic import AnthropicProvider

agents.set_trace_processors([])  # the default one uploads to OpenAI
URL = shop.model_url()
ACCESS = {"base_url": URL, "api_key": "unused"}
SERVER = {"type": "mcp", "server_label": "shop", "server_url": URL, "require_approval": "never"}


async def responses(question):
    async with openai.AsyncOpenAI(**ACCESS) as client:
        reply = await client.responses.create(model="m", input=question, tools=[SERVER])
    return reply.output_text


async def agent(question):
    async with openai.AsyncOpenAI(**ACCESS) as client:
        model = agents.OpenAIResponsesModel("m", client)
        support = agents.Agent("support", model=model, tools=[agents.HostedMCPTool(SERVER)])
        return (await agents.Runner.run(support, question)).final_output


async def messages(question):
    offered = {"tools": [{"type": "mcp_toolset", "mcp_server_name": "shop"}]}
    async with anthropic.AsyncAnthropic(**ACCESS) as client:
        reply = await client.beta.messages.create(
            model="m",
            max_tokens=99,
            messages=[{"role": "user", "content": question}],
            mcp_servers=[{"type": "url", "url": URL, "name": "shop"}],
            **({"betas": ["mcp-client-2025-04-04"]} if "no toolset" in question else offered),
        )
    return reply.content[-1].text


async def pydantic(question):
    content = "no content" not in question
    pydantic_ai.Agent.instrument_all(pydantic_ai.InstrumentationSettings(include_content=content))
    async with anthropic.AsyncAnthropic(**ACCESS) as client:
        model = AnthropicModel("m", provider=AnthropicProvider(anthropic_client=client))
        server = NativeTool(pydantic_ai.MCPServerTool(id="shop", url=URL))
        support = pydantic_ai.Agent(model, capabilities=[server])
        return (await support.run(question, model_settings={"max_tokens": 99})).output


WAYS = {
    "openinference": (OpenInference, responses),
    "opentelemetry": (OpenTelemetry, responses),
    "agents": (OpenAIAgentsInstrumentor, agent),
    "openllmetry": (OpenLLMetry, messages),
}


async def answer(question):
    mode = "content" if "the SDK's content" in question else ""
    os.environ["ANTHROPIC_OPEN_TELEMETRY_TRACES_CONTENT_MODE"] = mode
    if question.startswith("pydantic-ai"):
        return await pydantic(question)
    instrumentor, ask = WAYS[question.split()[0]]
    instrumentor().instrument()
    try:
        return await ask(question)
    finally:
        instrumentor().uninstrument()
