"""An MCP server that the provider calls, under one instrumentor after another."""

import os

os.environ["OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"] = "SPAN_ONLY"

import agents
import anthropic
import openai
import shop
from openinference.instrumentation.openai import OpenAIInstrumentor as OpenInference
from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor
from opentelemetry.instrumentation.anthropic import AnthropicInstrumentor as OpenLLMetry
from opentelemetry.instrumentation.genai.openai import OpenAIInstrumentor as OpenTelemetry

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
    async with anthropic.AsyncAnthropic(**ACCESS) as client:
        reply = await client.beta.messages.create(
            model="m",
            max_tokens=99,
            messages=[{"role": "user", "content": question}],
            mcp_servers=[{"type": "url", "url": URL, "name": "shop"}],
            tools=[{"type": "mcp_toolset", "mcp_server_name": "shop"}],
        )
    return reply.content[-1].text


WAYS = {
    "openinference": (OpenInference, responses),
    "opentelemetry": (OpenTelemetry, responses),
    "agents": (OpenAIAgentsInstrumentor, agent),
    "openllmetry": (OpenLLMetry, messages),
}


async def answer(question):
    instrumentor, ask = WAYS[question.split()[0]]
    instrumentor().instrument()
    try:
        return await ask(question)
    finally:
        instrumentor().uninstrument()
