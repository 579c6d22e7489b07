"""Judges how much harm an operation can do. A name can only raise the method's risk."""

import re

from apibelt.core.text import words
from apibelt.core.types import Risk
from apibelt.openapi.document import Operation

_READ_METHODS = frozenset({"GET", "HEAD", "OPTIONS", "QUERY"})
_HARMFUL_VERBS = frozenset(
    {"delete", "remove", "destroy", "purge", "erase", "wipe", "drop", "truncate", "terminate"}
    | {"revoke", "prune", "pay", "refund", "transfer", "charge", "withdraw", "buy", "sell"}
    | {"clear", "obliterate", "reimage", "uninstall", "void"}
)
_MONEY_NOUNS = frozenset(
    {"payment", "payout", "refund", "transfer", "charge", "withdrawal", "purchase", "topup"}
    | {"reversal"}
)
_WRITING_VERBS = frozenset(
    {"create", "update", "modify", "add", "send", "cancel", "reset", "restart", "reboot"}
    | {"enable", "disable", "attach", "detach", "append", "save", "restore", "publish", "logout"}
)
# `/sets/set` may be a thing, but `setText` is a deed.
_VERBS_WITH_OBJECT = frozenset({"set", "move"})
_NOUNS_TOO = (
    _MONEY_NOUNS | {"pay", "drop", "buy", "sell", "update", "add", "restore"} | _VERBS_WITH_OBJECT
)
_LOOKING_VERBS = frozenset({"get", "list", "describe", "search"})
_READING_VERBS = _LOOKING_VERBS | {"check", "validate", "estimate", "preview", "select"}
_RPC_ACTION = re.compile(r"[#?&]Action=([A-Z][A-Za-z0-9]*)")
_RUN_ON = re.compile("^(delete|remove)all.*")
_VARIABLE = re.compile(r"\{[^{}]*\}")
_NAMESPACE = re.compile(r"^.*(?:[./]|_(?=[A-Z]))")
_HARMFUL_CHINESE = re.compile("删除|刪除|移除|销毁|清空|转账|支付|付款|退款|提现")
# Beside one of these, a word such as `transfer` or `payment` is a topic and not a deed.
_TOPIC_WORDS = frozenset(
    {"get", "list", "read", "retrieve", "search", "find", "show", "index", "status", "history"}
    | {"details", "info", "count", "method", "methods", "link", "links", "terms", "settings"}
)


def risk_of_method(method: str) -> Risk:
    return "destructive" if method == "DELETE" else "read" if method in _READ_METHODS else "write"


def risk_of(operation: Operation) -> Risk:
    least = risk_of_method(operation.method)
    if least == "destructive":
        return least
    if least == "read" and (rpc := _RPC_ACTION.search(operation.path)):
        return _risk_of_rpc(words(rpc[1]))
    action = _action(operation.path)
    if least == "read":
        return _risk_of_get(operation.id.partition("UsingGET")[0], action)
    is_harmful = _names_harm(words(operation.id)) or _names_harm(words(action))
    described = operation.description.removeprefix("<p>")
    # A description that starts with "Removes" mostly takes off a tag or a link.
    said = operation.summary or ("" if described.startswith("Remove") else described)
    summary_verb = said[:20].partition(" ")[0].lower().removesuffix("s")
    if is_harmful or summary_verb in _HARMFUL_VERBS or _HARMFUL_CHINESE.search(operation.id):
        return "destructive"
    return "destructive" if _HARMFUL_CHINESE.match(operation.summary) else "write"


def _action(path: str) -> str:
    """The last segment, or the verb before a variable: of `/delete/{id}`, not `/refund/{id}`."""
    route = _VARIABLE.sub("", re.split("[?#]", path)[0].rstrip("/"))
    action = route.rstrip("/").rpartition("/")[2]
    is_noun = route.endswith("/") and any(
        word.removesuffix("s") in _NOUNS_TOO for word in words(action)
    )
    return "" if is_noun else action


def _risk_of_rpc(name: list[str]) -> Risk:
    """AWS's query APIs take every action by GET, so the method says nothing."""
    if name[0] in _READING_VERBS:
        return "read"
    return "destructive" if _names_harm(name) else "write"


def _risk_of_get(name: str, action: str) -> Risk:
    """A name such as `auth_revoke` has no leading verb, but its path `/auth.revoke` has."""
    risk = _risk_of_reading(name or action)
    is_verb_last = "." in action and _TOPIC_WORDS.isdisjoint(words(name))
    return _risk_of_reading(action.rpartition(".")[2]) if risk == "read" and is_verb_last else risk


def _risk_of_reading(name: str) -> Risk:
    """By the leading verb: of `deleteUser` or `users.delete`, not of `transfer_status`."""
    whole, last_part = words(name), words(_NAMESPACE.sub("", name))
    verbs = {_RUN_ON.sub(r"\1", word) for word in (*whole[:1], *last_part[:1])}
    # `transferStatus` looks something up, but `deleteHistory` deletes.
    topics = verbs if verbs.isdisjoint(_NOUNS_TOO) else {*verbs, *whole}
    if not _TOPIC_WORDS.isdisjoint(topics):
        return "read"
    if verbs & _HARMFUL_VERBS:
        return "destructive"
    has_object = len(whole) > 1 and whole[0] in _VERBS_WITH_OBJECT
    return "write" if has_object or verbs & _WRITING_VERBS else "read"


def _names_harm(name: list[str]) -> bool:
    for word, following in zip(name, [*name[1:], ""], strict=False):
        if word.removesuffix("s") in _MONEY_NOUNS:
            if following not in _TOPIC_WORDS and name[0] not in _LOOKING_VERBS:
                return True
        elif word in _HARMFUL_VERBS or word.startswith(("deleteall", "deletecollection")):
            return True
    return name[-1:] == ["deletion"]
