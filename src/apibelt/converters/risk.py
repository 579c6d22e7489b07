"""Judges how much harm an operation can do. A name can only raise the method's risk."""

import re

from apibelt.core.calls import Risk
from apibelt.core.prose import words
from apibelt.openapi.document import Operation

_READ_METHODS = frozenset({"GET", "HEAD", "OPTIONS", "QUERY"})
_HARMFUL_VERBS = frozenset(
    {"delete", "remove", "destroy", "purge", "erase", "wipe", "drop", "truncate", "terminate"}
    | {"revoke", "prune", "pay", "refund", "transfer", "charge", "withdraw", "buy", "sell"}
)
_MONEY_NOUNS = frozenset(
    {"payment", "payout", "refund", "transfer", "charge", "withdrawal", "purchase", "topup"}
)
_HARMFUL_CHINESE = re.compile("删除|刪除|移除|销毁|清空|转账|支付|付款|退款|提现")
# Beside one of these, a word such as `transfer` or `payment` is a topic and not a deed.
_TOPIC_WORDS = frozenset(
    {"get", "list", "read", "retrieve", "search", "find", "show", "index", "status", "history"}
    | {"details", "info", "count", "method", "methods", "link", "links", "terms", "settings"}
)


def risk_of(operation: Operation) -> Risk:
    if operation.method == "DELETE":
        return "destructive"
    action = operation.path.partition("?")[0].rstrip("/").rpartition("/")[2]
    action = re.sub(r"\{[^{}]*\}", "", action)
    if operation.method in _READ_METHODS:
        return "destructive" if _leads_with_harm(operation.id or action) else "read"
    is_harmful = _names_harm(words(operation.id)) or _names_harm(words(action))
    summary_verb = operation.summary[:20].partition(" ")[0].lower().removesuffix("s")
    if is_harmful or summary_verb in _HARMFUL_VERBS or _HARMFUL_CHINESE.search(operation.id):
        return "destructive"
    return "destructive" if _HARMFUL_CHINESE.match(operation.summary) else "write"


def _leads_with_harm(name: str) -> bool:
    """`deleteUser` and `users.delete` do; `listRefunds` and `transfer_status` do not."""
    whole, last_part = words(name), words(re.split(r"[./]|_(?=[A-Z])", name)[-1])
    verbs = {*whole[:1], *last_part[:1]}
    # `transferStatus` looks something up, but `deleteHistory` deletes.
    topic_places = whole[:1] + (whole[-1:] if verbs & (_MONEY_NOUNS | {"pay", "drop"}) else [])
    return not _HARMFUL_VERBS.isdisjoint(verbs) and _TOPIC_WORDS.isdisjoint(topic_places)


def _names_harm(name: list[str]) -> bool:
    for word, following in zip(name, [*name[1:], ""], strict=False):
        if word.removesuffix("s") in _MONEY_NOUNS:
            if following not in _TOPIC_WORDS:
                return True
        elif word in _HARMFUL_VERBS or word.startswith(("deleteall", "deletecollection")):
            return True
    return False
