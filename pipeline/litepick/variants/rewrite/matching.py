"""How a rule says that it does not apply to a node. Any other exception from a rule is a bug, and is not caught."""


class NoMatch(Exception):
    """The message is a clause that says which condition failed. `litepick rewrite` shows it to the user."""


def require(condition: object, otherwise: str) -> None:
    """`otherwise` describes a node for which the condition is false."""
    if not condition:
        raise NoMatch(otherwise)
