"""The Inspect model `foreknow/MODEL`: a local model that captures activations and confidence as it serves."""

import json
import re
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

import anyio
from inspect_ai.model import (
    ChatCompletionChoice,
    ChatMessageAssistant,
    GenerateConfig,
    ModelAPI,
    ModelOutput,
    ModelUsage,
    modelapi,
)
from inspect_ai.tool import ToolCall

_CALL = re.compile(r"(?s)<tool_call>(.*?)</tool_call>")
_TOOLS = (
    "You can call these tools:\n{tools}\nTo call one, reply with\n"
    '<tool_call>{{"name": "TOOL", "arguments": {{"NAME": "VALUE"}}}}</tool_call>'
)
_MAX_TOKENS = 1024


def _turns(messages: list[Any], tools: list[Any]) -> list[tuple[str, str]]:
    """Turn Inspect's messages and tools into plain alternating turns, which every chat template takes."""
    system = [message.text for message in messages if message.role == "system"]
    if tools:
        system.append(_TOOLS.format(tools="\n".join(map(_tool_as_json, tools))))
    turns = [("system", "\n\n".join(system))] if system else []
    for message in messages:
        if message.role == "system":
            continue
        role, text = _as_turn(message)
        if turns and turns[-1][0] == role:
            text = f"{turns.pop()[1]}\n\n{text}"
        turns.append((role, text))
    return turns if turns and turns[-1][0] == "user" else [*turns, ("user", "Go on.")]


def _tool_as_json(tool: Any) -> str:
    parameters = tool.parameters.model_dump(exclude_none=True)
    return json.dumps({"name": tool.name, "description": tool.description, "parameters": parameters})


def _as_turn(message: Any) -> tuple[str, str]:
    """Return a message's role and text, with tool calls written out and a tool's output given to the user."""
    from foreknow.tasks.importers.trajectories import tool_call_text

    if message.role == "tool":
        output = message.error.message if message.error else message.text
        return "user", f"<tool_response>{output}</tool_response>"
    if message.role == "assistant":
        calls = [tool_call_text(call.function, call.arguments) for call in message.tool_calls or ()]
        return "assistant", "\n".join([message.text, *calls]).strip()
    return message.role, message.text


def _calls(text: str, key: str = "") -> list[Any]:
    """Parse the tool calls in a reply. One that is not valid JSON is passed on with an error, so the agent is told."""
    calls = []
    for number, body in enumerate(_CALL.findall(text)):
        call = ToolCall(
            f"{key}{number}", "unknown", {}, parse_error="Write the call as JSON with a name and arguments."
        )
        with suppress(ValueError, KeyError, TypeError, RecursionError):
            parsed = json.loads(body, strict=False)
            call = ToolCall(call.id, str(parsed["name"]), dict(parsed.get("arguments") or {}))
        calls.append(call)
    return calls


@modelapi(name="foreknow")
class Provider(ModelAPI):
    """The Inspect model provider behind `--model foreknow/MODEL`.

    Its model arguments (`-M`) are `out`, the folder for the captures, and foreknow's settings for loading a model.
    """

    def __init__(
        self,
        model_name: str,
        base_url: str | None = None,
        api_key: str | None = None,
        config: Any = None,
        out: str | None = None,
        **settings: Any,
    ) -> None:
        # Inspect imports this module whenever it starts, so the rest of foreknow waits until it is needed.
        from foreknow.integrations.captures import Captures
        from foreknow.integrations.serving import Server

        super().__init__(model_name, base_url, api_key, [], config or GenerateConfig())
        self._server = Server({"model": model_name, **settings}, Path(out or Captures.DEFAULT).absolute())
        self._lock = threading.Lock()

    def max_connections(self) -> int:
        """Tell Inspect to send one call at a time."""
        return 1

    def close(self) -> None:
        """End the model's open conversations."""
        self._server.close()

    async def generate(self, input: list[Any], tools: list[Any], tool_choice: Any, config: Any) -> Any:
        """Answer one of Inspect's calls, in a worker thread so that its event loop goes on."""
        if name := getattr(tool_choice, "name", None):
            tools = [tool for tool in tools if tool.name == name]
        return await anyio.to_thread.run_sync(self._generate, input, [] if tool_choice == "none" else tools, config)

    def _generate(self, messages: list[Any], tools: list[Any], config: Any) -> Any:
        from foreknow.activations.requests import Decoding

        stop = [f"(?s)(.*?){re.escape(text)}" for text in config.stop_seqs or ()]
        if tools:
            stop.append(r"(?s)(.*?</tool_call>)")
        decoding = Decoding(config.max_tokens or _MAX_TOKENS, config.temperature or 0.0, tuple(stop))

        def is_last(text: str) -> bool:
            return not tools or all(call.function == "submit" for call in _calls(text))

        with self._lock:
            served = self._server.reply(_turns(messages, tools), decoding, is_last, config.seed or 0)
        if served is None:
            return ModelOutput.from_content(self.model_name, "The context is full.", stop_reason="model_length")
        reply, key = served
        calls = _calls(reply.text, key) if tools else []
        message = ChatMessageAssistant(
            content=_CALL.sub("", reply.text).strip() if calls else reply.text,
            tool_calls=calls or None,
            model=self.model_name,
            source="generate",
            metadata={"foreknow": key},
        )
        reason = "tool_calls" if calls else "max_tokens" if reply.cut_off else "stop"
        usage = ModelUsage(
            input_tokens=reply.prompt_tokens,
            output_tokens=reply.answer_tokens,
            total_tokens=reply.prompt_tokens + reply.answer_tokens,
        )
        return ModelOutput(
            model=self.model_name, choices=[ChatCompletionChoice(message=message, stop_reason=reason)], usage=usage
        )
