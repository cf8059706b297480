"""A local model's tokenizer: chats as token ids, and the tokens that spell each answer."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import jinja2
import transformers
from transformers.utils import cached_file

from doxasim.errors import InputError
from doxasim.llm.agents import without_system
from doxasim.llm.calls import Call, spelling
from doxasim.llm.options import LLM


def revision(llm: LLM) -> str | None:
    """The hub's commit of the model; None for a local folder."""
    try:
        config = cached_file(llm.model, "config.json", revision=llm.revision)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot load the model {llm.model}: {str(error).splitlines()[0]}") from error
    return None if Path(llm.model).is_dir() else Path(str(config)).parent.name


class ChatTokens:
    def __init__(self, llm: LLM) -> None:
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(llm.model, revision=llm.revision)
        if not self.tokenizer.chat_template:
            raise InputError(f"{llm.model} has no chat template. Use an instruction-tuned model.")

    def encode(self, call: Call) -> list[int]:
        messages = [message | {"content": self._as_text(message["content"])} for message in call.messages]
        try:
            chat = self._render(messages)
        except jinja2.TemplateError:
            chat = self._render(without_system(messages))
        # The lead goes on after the template, which would trim the space that it ends with.
        return self.tokenizer.encode(chat + call.lead, add_special_tokens=False)

    def encode_within(self, calls: Sequence[Call], context: float) -> list[list[int]]:
        prompts = [self.encode(call) for call in calls]
        needed = max(len(prompt) + call.max_tokens for prompt, call in zip(prompts, calls, strict=True))
        if needed > context:
            raise InputError(f"A conversation needs {needed:,} tokens, and the model's context is {context:,}.")
        return prompts

    def encode_exchange(self, instruction: str, reply: str) -> tuple[list[int], list[int]]:
        """A user's message, and the model's reply to it with the token that ends its turn."""
        asked = [{"role": "user", "content": self._as_text(instruction)}]
        reply = self._as_text(reply)
        whole = str(
            self.tokenizer.apply_chat_template([*asked, {"role": "assistant", "content": reply}], tokenize=False)
        )
        ending = whole.rpartition(reply)[2].strip() or self.tokenizer.eos_token
        prompt = self.tokenizer.encode(self._render(asked), add_special_tokens=False)
        answer = self.tokenizer.encode(reply + ending, add_special_tokens=False)
        return prompt, answer

    def decode(self, ids: list[int]) -> str:
        return str(self.tokenizer.decode(ids, skip_special_tokens=True))

    def spellings(self, answer: str) -> list[int]:
        if answer not in self._vocabulary:
            raise InputError(f"No single token of this model spells {answer!r}. Use --read-replies.")
        return self._vocabulary[answer]

    def _render(self, messages: list[dict[str, str]]) -> str:
        return str(
            self.tokenizer.apply_chat_template(
                messages, tokenize=False, add_generation_prompt=True, enable_thinking=False
            )
        )

    def _as_text(self, content: str) -> str:
        """A control token's name inside a statement or reply must not end the turn."""
        for token in self.tokenizer.added_tokens_decoder.values():
            if token.special and token.content in content:
                content = content.replace(token.content, f"{token.content[0]} {token.content[1:]}")
        return content

    @cached_property
    def _vocabulary(self) -> dict[str, list[int]]:
        ids = defaultdict(list)
        for index, token in enumerate(self.tokenizer.batch_decode([[index] for index in range(len(self.tokenizer))])):
            ids[spelling(token)].append(index)
        return ids
