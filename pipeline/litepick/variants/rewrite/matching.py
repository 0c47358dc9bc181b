"""How a rule says that it does not apply to a node. Any other exception from a rule is a bug, and is not caught."""


class NoMatch(Exception):
    """The message is a clause that says which condition failed. `litepick rewrite` shows it to the user."""


def require(condition: object, otherwise: str) -> None:
    """Raises `NoMatch` unless the condition holds. `otherwise` describes a node for which it does not."""
    if not condition:
        raise NoMatch(otherwise)
