"""What the backends of local models share: loading, the tokenizer, the limit of the context, and models that think."""

import re
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import jinja2
import torch
import transformers
from transformers.utils import cached_file

from doxasim.errors import InputError
from doxasim.llm import replies, thoughts
from doxasim.llm.agents import without_system
from doxasim.llm.calls import TOO_LONG, UNENDED_THOUGHTS, Call, Message, Reply
from doxasim.llm.method import Method
from doxasim.llm.options import LLM

_PLACEHOLDER = "Placeholder"
Replies = Iterator[tuple[Call, Reply]]
Prompts = Sequence[list[int]]


def load(llm: LLM, weights: bool = True, **options: Any) -> Any:
    """Load a language model, which may have a vision tower. Without `weights`, make only its modules."""
    transformers.logging.disable_progress_bar()
    try:
        config = transformers.AutoConfig.from_pretrained(llm.model, revision=llm.revision)
        is_text = type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING
        auto: Any = transformers.AutoModelForCausalLM if is_text else transformers.AutoModelForImageTextToText
        if weights:
            return auto.from_pretrained(llm.model, revision=llm.revision, **options)
        with torch.device("meta"):
            return auto.from_config(config)
    except (ImportError, OSError, RuntimeError, ValueError) as error:
        cause = " ".join(str(error).split())[:300].rstrip(".")
        raise InputError(f"transformers cannot load {llm.model}: {cause}. Or try --backend vllm.") from error


class ChatTokens:
    """A local model's tokenizer: chats as token ids, and the tokens that spell each answer."""

    def __init__(self, llm: LLM) -> None:
        # Mistral's own tokenizer, which transformers would prefer, has no chat template.
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(
            llm.model, revision=llm.revision, mistral_format=False
        )
        if not self.tokenizer.chat_template:
            raise InputError(f"{llm.model} has no chat template. Use an instruction-tuned model.")
        special = {id_: token.content for id_, token in self.tokenizer.added_tokens_decoder.items() if token.special}
        self._special = re.compile("|".join(map(re.escape, special.values())) or "(?!)")
        self._unspoken = {id_ for id_, content in special.items() if not thoughts.is_mark(content)}

    def encode(self, call: Call) -> list[int]:
        """Return a call's prompt as token ids, up to where the model's reply goes on."""
        messages = [message | {"content": self._as_text(message["content"])} for message in call.messages]
        try:
            chat = self._render(messages)
        except jinja2.TemplateError:
            chat = self._render(without_system(messages))
        # The lead goes on after the template, which would trim the space that it ends with.
        return self.tokenizer.encode(chat + call.lead, add_special_tokens=False)

    def encode_exchange(self, instruction: str, reply: str) -> tuple[list[int], list[int]]:
        """Encode a user's message, and the model's reply to it with the token that ends its turn."""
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
        """Return the text of these tokens, without special tokens except those that mark thoughts or the message."""
        return str(self.tokenizer.decode([id_ for id_ in ids if id_ not in self._unspoken]))

    def spellings(self, answer: str) -> list[int]:
        """Return the ids of all tokens that spell an answer, in any letter case and with or without a space."""
        if answer not in self._vocabulary:
            raise InputError(f"No single token of this model spells {answer!r}. Use --read-replies.")
        return self._vocabulary[answer]

    def _render(self, messages: Sequence[Message]) -> str:
        """Return a chat as prompt text that ends where the model's message begins, so that it skips its thoughts."""
        return self._template(messages, add_generation_prompt=True) + self._past_thoughts

    def _template(self, messages: Sequence[Message], **options: bool) -> str:
        """Format a chat as text with the model's chat template, with thinking switched off."""
        return str(self.tokenizer.apply_chat_template(messages, tokenize=False, enable_thinking=False, **options))

    @cached_property
    def _past_thoughts(self) -> str:
        """The text that takes a model past its thoughts to its message, where `enable_thinking` does not."""
        asked = [{"role": "user", "content": "Hello"}]
        prompt = self._template(asked, add_generation_prompt=True)
        if closing := thoughts.closing_of(prompt):
            return f"\n{closing}\n\n"
        # A finished chat shows what stands before a message, such as the header of gpt-oss's final channel.
        before = self._template([*asked, {"role": "assistant", "content": _PLACEHOLDER}]).partition(_PLACEHOLDER)[0]
        header = before[len(prompt) :] if before.startswith(prompt) else ""
        return header if header.strip() else ""

    def _as_text(self, content: str) -> str:
        """Break up any control token's name in a statement or reply, so that it cannot end the turn."""
        return self._special.sub(lambda found: f"{found[0][0]} {found[0][1:]}", content)

    @cached_property
    def _vocabulary(self) -> dict[str, list[int]]:
        """The ids of all tokens, grouped by the answer that each spells, such as "accept" for " Accept"."""
        ids = defaultdict(list)
        for index, token in enumerate(self.tokenizer.batch_decode([[index] for index in range(len(self.tokenizer))])):
            ids[replies.spelling(token)].append(index)
        return ids


class LocalBackend(ABC):
    """A model on this machine, whose subclass says how it scores and writes a batch of encoded prompts."""

    _context: float

    def __init__(self, llm: LLM) -> None:
        self.method = Method()
        self._tokens = ChatTokens(llm)
        self._temperature = llm.temperature
        self._thinking_tokens = llm.thinking_tokens

    @staticmethod
    def revision(llm: LLM) -> str | None:
        """Return the model's commit on the hub, or None for a local folder."""
        try:
            config = cached_file(llm.model, "config.json", revision=llm.revision)
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot load the model {llm.model}: {str(error).splitlines()[0]}") from error
        return None if Path(llm.model).is_dir() else Path(str(config)).parent.name

    @abstractmethod
    def _score(self, calls: Sequence[Call], prompts: Prompts) -> Replies:
        """Yield each call of one batch with the probability of each of its answers as the next token."""

    @abstractmethod
    def _generate(self, calls: Sequence[Call], prompts: Prompts) -> Replies: ...

    def score(self, calls: Sequence[Call]) -> Replies:
        """Yield each call with the probability of each of its answers, or a failure if it exceeds the context."""
        return self._within_context(self._score, calls)

    def generate(self, calls: Sequence[Call]) -> Replies:
        """Write the messages. One that thought until its limit is asked for again, with room to finish."""
        again = {}
        for call, reply in self._within_context(self._generate, calls):
            if reply.failure == UNENDED_THOUGHTS:
                again[call.id] = call, reply.tokens
            else:
                yield call, reply
        for longer, reply in self._within_context(self._generate, [self._with_room(x) for x, _ in again.values()]):
            call, discarded = again[longer.id]
            yield call, reply._replace(discarded=discarded)

    def _reply(self, call: Call, written: list[int], cut_off: bool) -> Reply:
        """Turn the tokens that the model wrote into its message and its thoughts."""
        return replies.from_text(Reply(self._tokens.decode(written), tokens=len(written)), call, cut_off)

    def _with_room(self, call: Call) -> Call:
        """Return the call with a limit that leaves room for thoughts, as far as the context allows."""
        left = self._context - len(self._tokens.encode(call))
        return replace(call, max_tokens=int(min(call.max_tokens + self._thinking_tokens, left)))

    def _within_context(self, ask: Callable[[Sequence[Call], Prompts], Replies], calls: Sequence[Call]) -> Replies:
        """Fail the calls that are too long for the model's context, and pass the others to `ask`."""
        fitting, prompts = [], []
        for call in calls:
            prompt = self._tokens.encode(call)
            if len(prompt) + call.max_tokens > self._context:
                yield call, Reply(failure=TOO_LONG)
            else:
                fitting.append(call)
                prompts.append(prompt)
        for batch in self._batches(fitting, prompts) if fitting else ():
            yield from ask(*batch)

    def _batches(self, calls: Sequence[Call], prompts: Prompts) -> Iterator[tuple[Sequence[Call], Prompts]]:
        """Yield the calls that can share a batch, which by default are all of them."""
        yield calls, prompts
