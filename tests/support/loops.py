"""The loop that the manual gives for each format."""

from support.docs import blocks


def run_loop(format, resolver):
    set_up, *examples = blocks("docs/providers.md")
    namespace = {"model": "m"}
    exec(set_up, namespace)
    loop = next(example for example in examples if f'format="{format}"' in example)
    exec(loop, namespace | {"resolver": resolver})
