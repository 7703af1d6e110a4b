"""Where a run's searching is done. `docs/scaling.md` explains the settings."""

from dataclasses import dataclass, field, replace
from typing import Any

from lightsearch.errors import InputError, unknown


@dataclass
class Backend:
    name: str = "local"
    address: str | None = None
    cpus: float = field(default=1.0, metadata={"range": (0.01, 4096)})
    gpus: float = field(default=0.0, metadata={"range": (0, 1)})
    lag: int = field(default=1, metadata={"range": (0, 1000)})
    wait_seconds: float = field(default=600.0, metadata={"range": (0, 1e9)})


def settle_backend(config: Any, given: dict[str, Any], lags: bool = False) -> None:
    """given: the user's last word, where `backend=local` or `workers=0` drops what was set for Ray before.

    lags: whether workers may run ahead in this kind of run.
    """
    if config.workers == 0 or "local" in (given.get("backend"), given.get("backend.name")):
        own = {name: value for name, value in vars(config.backend).items() if f"backend.{name}" in given}
        config.backend = replace(Backend(**own), name="local")
        config.workers = config.workers if "workers" in given and config.workers else None
    backend = config.backend
    if backend.name not in ("local", "ray"):
        raise unknown("backend", backend.name, ["local", "ray"])
    changed = [f"backend.{name}" for name, usual in vars(Backend()).items() if getattr(backend, name) != usual]
    if backend.name == "local" and (idle := changed + ["workers"] * bool(config.workers)):
        raise InputError(f"{idle[0]} has no effect without backend=ray")
    if "backend.lag" in changed and not lags:
        raise InputError("backend.lag is for the training of games and environments")


def require_named_cluster(config: Any, settings: dict[str, Any]) -> None:
    """A cluster can run code in its driver, so a stored address is joined only if the user names it again."""
    if config.backend.address and "backend.address" not in settings:
        raise InputError(f"this run used a cluster: add backend.address={config.backend.address}, or backend=local")
