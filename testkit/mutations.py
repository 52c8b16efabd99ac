"""Generate mutated and corrupted copies of valid input, for fuzz tests."""

import random

INVALID_VALUES = (
    None,
    -1,
    10**30,
    float("inf"),
    "",
    "\ud83d",
    "0001-01-01T00:00+23:00",
    [[1]],
    {"a": 1},
)


def generate_mutations(document, invalid_values=INVALID_VALUES):
    """Yield copies of `document` with one key removed or one value from `invalid_values`.

    Only the first item of a list is mutated.
    """
    yield from invalid_values
    if isinstance(document, list) and document:
        yield from (
            [mutation, *document[1:]]
            for mutation in generate_mutations(document[0], invalid_values)
        )
    elif isinstance(document, dict):
        for key, value in document.items():
            yield {name: item for name, item in document.items() if name != key}
            yield from (
                document | {key: mutation} for mutation in generate_mutations(value, invalid_values)
            )


def generate_corruptions(content, count=15):
    """Yield `count` truncated copies of `content`, and `count` with one byte randomised."""
    rng = random.Random(0)
    for step in range(count):
        yield content[: len(content) * step // count]
        index = rng.randrange(len(content))
        yield content[:index] + rng.randbytes(1) + content[index + 1 :]
