"""Parts a model's thoughts from its message, whatever tags or channel marks it writes around them."""

import re
from typing import NamedTuple

_NAME = r"[\w:]*(?:think|thought|reason|analysis|reflect|scratchpad|monologue)[\w:]*"
_ANSWER = r"(?:final_)?(?:answer|response|solution|output|final|reply)"


def _opening(name: str) -> str:
    """Return a regular expression for the opening tags of this name, in the styles that models use."""
    return rf"<(?!end_)\|?(?!end_)(?:start_|begin_of_)?{name}(?: [^<>\n]*)?\|?>|\[{name}]|◁{name}▷"


def _closing(name: str) -> str:
    """Return a regular expression for the closing tags of this name, in the styles that models use."""
    return rf"</{name}>|<\|?(?:/|end_(?:of_)?){name}\|?>|\[/{name}]|◁/{name}▷"


_OPENS = re.compile(rf"{_opening(_NAME)}|<\|channel>(?:thought)?|<\|channel\|>(?:analysis|commentary)?", re.IGNORECASE)
_CLOSES = re.compile(rf"{_closing(_NAME)}|<channel\|>", re.IGNORECASE)
# gpt-oss's final channel. A server that drops its marks leaves the words between them.
_FINAL = re.compile(r"<\|channel\|>final\s*<\|message\|>|assistantfinal")
_OF_THE_ANSWER = re.compile(rf"(?:{_opening(_ANSWER)})(.*?)(?:{_closing(_ANSWER)})", re.IGNORECASE | re.DOTALL)
_END_OF_TURN = re.compile(r"(?:\s*(?:<\|(?:end|return|im_end|eot_id|endoftext)\|>|<end_of_turn>|<turn\|>|</s>))+\s*\Z")
# HTML in a message is text like any other.
_HTML = r"(?:a|b|i|u|p|br|em|strong|code|span|div|img|svg|script|style|ul|ol|li|sup|sub|h[1-6])\b"
_OTHER_MARK = re.compile(
    r"<[|\uff5c][^<>\n]{1,40}>|<[^<>\s]{1,40}[|\uff5c]>|◁[^▷\n]{1,40}▷"
    rf"|</(?!{_HTML})[^\W\d][\w:-]*>|\[/[^\W\d][\w:-]*]|```{_NAME}|\[{_NAME}:"
    rf"|(?-i:\[(?:BEGIN|START|END)[ _][A-Z _]+])|{_opening(_ANSWER)}"
    # A tag that is the whole reply is an answer, as in "<ACCEPT>".
    rf"|\A\s*<(?!{_HTML})[^\W\d][^<>\n]{{0,40}}>(?=\W*\w)",
    re.IGNORECASE,
)


class Parted(NamedTuple):
    """A model's reply, split into its reasoning (`thoughts`) and the message that other agents may hear."""

    thoughts: str
    message: str
    unknown_mark: str = ""
    """A mark that may set off thoughts in a way that is not known. No agent may hear such a message."""


def apart(text: str) -> Parted:
    """Split a reply into thoughts and message, also where the prompt opened the thoughts or they never end."""
    *before, text = _FINAL.split(_END_OF_TURN.sub("", text))
    thoughts, message = list(before), ""
    *closed, rest = _CLOSES.split(text)
    for part in closed:
        said, *thought = _OPENS.split(part, maxsplit=1)
        thoughts += thought or [part]
        # All that came before an end without a beginning was thoughts too.
        message = message + said if thought else ""
    if not message.strip() and begin(rest):
        return Parted("\n".join([*thoughts, rest]).strip(), "")
    message += rest
    if answer := _OF_THE_ANSWER.search(message):
        thoughts += [message[: answer.start()], message[answer.end() :]]
        message = answer[1]
    mark = _OPENS.search(message) or _OTHER_MARK.search(message)
    return Parted("\n".join(filter(None, map(str.strip, thoughts))), message, mark[0].strip() if mark else "")


def begin(text: str) -> bool:
    """Say whether a reply, or its first token, opens thoughts."""
    return bool(_OPENS.match(text.lstrip()))


def is_mark(token: str) -> bool:
    """Say whether a special token delimits thoughts or the message, so that decoding must keep it."""
    return bool(_OPENS.fullmatch(token) or _CLOSES.fullmatch(token)) or token == "<|message|>"


def closing_of(prompt: str) -> str:
    """Return the tag that ends the thoughts which a prompt opens at its very end, if it does."""
    opened = re.search(rf"([<\[])({_NAME}[>\]])\s*\Z", prompt, re.IGNORECASE)
    return f"{opened[1]}/{opened[2]}" if opened else ""
