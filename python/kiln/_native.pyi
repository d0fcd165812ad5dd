"""The extension module that `make python` builds from python/native/."""

from collections.abc import Mapping, Sequence
from typing import Any

VERSION: str

def create_context(
    threads: int, max_isa: str | None, weight_cache: bytes, weight_cache_bytes: int, /
) -> tuple[object, int, str]:
    """The context, its number of threads and its instruction set."""

def load(
    context: object, source: bytes, is_path: bool, options: tuple[object, ...], /
) -> tuple[object, str, str, bytes, list[dict[str, Any]]]:
    """The model, its format and engine, what the weight cache did, and its signatures. `options`
    are those of kiln_model_options."""

def memory(model: object, /) -> dict[str, int]: ...
def run(
    model: object,
    ports: tuple[frozenset[str], dict[str, str], tuple[str, ...]],
    inputs: Mapping[str, object],
    outputs: Sequence[str],
    signature: str | None,
    priority: int,
    timeout: float,
    layers: list[dict[str, Any]] | None,
    /,
) -> dict[str, Any]:
    """Profiles the run into `layers`, if given. `ports` is the names of the signature's sequences,
    each output's own name by all that it answers to, and the names of all outputs."""
