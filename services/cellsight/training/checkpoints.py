"""Lets an interrupted training continue, and picks the device that it runs on."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch


def device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


@dataclass(frozen=True)
class Checkpoints:
    """A training's saved states. ``key`` digests its data and settings, so no other resumes them."""

    folder: Path
    key: str

    @staticmethod
    def beside(out: Path, key: str) -> "Checkpoints":
        return Checkpoints(out.resolve().with_name(f".{out.resolve().name}.checkpoints"), key)

    def _path(self, name: str) -> Path:
        return self.folder / f"{self.key[:16]}-{name}.pt"

    def load(self, name: str) -> dict[str, Any] | None:
        if not self._path(name).exists():
            return None
        state: dict[str, Any] = torch.load(self._path(name), "cpu", weights_only=True)
        return state

    def save(self, name: str, state: dict[str, Any]) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        partial = self._path(name).with_suffix(".partial")
        torch.save(state, partial)
        partial.replace(self._path(name))

    def discard(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
