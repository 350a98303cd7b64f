"""The harness protocol: `payloads` has the wire types, `rpc` the envelope, and `schema` their JSON Schema."""
