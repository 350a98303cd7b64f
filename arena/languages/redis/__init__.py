"""This package supports redis-cli sessions, on a lent Redis or Valkey."""

from arena.language import Language, Prompts

_NAMED_PROMPT = r"(?:redis|valkey|(?:redis )?(?:127\.0\.0\.1|localhost):\d+)(?:\[\d+\])?>"
# A bare ">" is also a shell's prompt and a quotation mark, so it counts only before a well-known command.
_COMMANDS = (
    r"[MHP]?SET(?:EX|NX)?|[MH]?GET(?:ALL)?|H?DEL|EXISTS|P?EXPIRE|P?TTL|(?:IN|DE)CR(?:BY)?|KEYS|SCAN|PING"
    r"|[LR]P(?:USH|OP)|LRANGE|[SZX]ADD|(?:GEO|PF)ADD|SMEMBERS|ZRANGE|MULTI|EVAL|CONFIG|FLUSH(?:DB|ALL)"
)

LANGUAGE = Language(
    name="redis",
    title="Redis",
    aliases=("redis-cli", "valkey", "valkey-cli"),
    prompts=Prompts(
        labels=("redis-session",),
        start=rf"(?:{_NAMED_PROMPT} |> (?:{_COMMANDS})\b)",
        kind="transcript",
        labelled_start="> ",
    ),
    services=("redis", "valkey"),
    blocks="arena.languages.redis.blocks:BLOCKS",
)
