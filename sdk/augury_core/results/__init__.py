"""From a ``return_type`` to a schema, and from a reply to a value.

``result_type`` is the way in. A reply passes through these, in order:

    tags        drops its reasoning, and takes the text protocol's tags apart
    literals    reads a reply that is wholly one value
    prose       else finds the values in it, and ``mentions`` decides whether the only one is the answer
    validator   builds the real value with pydantic, and ``leaves`` refuses what that would misread
"""
