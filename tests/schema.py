"""Holds the daemon's messages to docs/protocol.schema.json."""
import functools
import json

import jsonschema

import paths

SCHEMA = json.loads((paths.SOURCE / "docs" / "protocol.schema.json").read_text())


@functools.cache
def validator(message_type):
    """One branch of the schema alone is quicker, and says better what is wrong."""
    branch = {"$ref": f"#/$defs/{message_type}"}
    assert branch in SCHEMA["oneOf"], f"the schema has no message of type {message_type}"
    return jsonschema.Draft202012Validator({"$defs": SCHEMA["$defs"]} | branch)


def validate(message):
    validator(message["type"]).validate(message)
    if "stacks" in message:
        total = sum(stack["count"] for stack in message["stacks"])
        assert abs(total - message["samples"]) <= 1e-6 * total, "samples is not the sum of counts"
    return message
