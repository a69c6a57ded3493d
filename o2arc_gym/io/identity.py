"""The name under which a user's function is recorded in result files."""


def get_function_name(function: object) -> str:
    """Return the name of a function, of a partial's function, or of a callable object's class.

    Args:
        function: Any callable.

    Returns:
        The name, or "mine" for a lambda.
    """
    unwrapped = getattr(function, "func", function)
    name = getattr(unwrapped, "__name__", type(function).__name__)
    return "mine" if name == "<lambda>" else name
