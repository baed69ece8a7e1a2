"""A run's raw input, decisions and commands as one XDF file.

XDF is a series of self-contained chunks and needs no ending, so the file is whole wherever the process is killed.
"""

import os
import struct
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np

from forestep.control.command import Command
from forestep.errors import ForestepError
from forestep.live.json_lines import DISK_PATIENCE_S, create, write_all
from forestep.live.sink import Sink, Writer
from forestep.runtime.recognizer import Recognizer
from forestep.signals.block import Rows, Times

_FILE_HEADER, _STREAM_HEADER, _SAMPLES = 1, 2, 3
_DECISIONS, _COMMANDS, _STATES = "forestep-decisions", "forestep-commands", "forestep-states"
_GATHER_S = 0.02  # the most that a kill loses
_SYNC_S = 1.0  # and that a power cut does


class Recorder(Sink):
    """Inputs keep the model's names and units. Decisions are prefixed, so that no study takes them for labels."""

    name = "record"

    def __init__(self, path: Path, recognizer: Recognizer) -> None:
        if path.suffix.lower() != ".xdf":
            raise ForestepError(f"a record is an XDF file. Name it {path.with_name(path.stem or 'run').name}.xdf.")
        self._path, self._model, self._legend = path, recognizer.model, recognizer.legend
        self._ids = {
            name: index for index, name in enumerate([*self._model.streams, _DECISIONS, _COMMANDS, _STATES], 1)
        }
        self._state: tuple[Any, ...] = ()
        self._has_input = False
        self._synced_s = -np.inf

    def open(self, first: Command) -> None:
        legend = self._legend
        decided = [*legend.outputs, *legend.probability_columns, *(f"faults_{name}" for name in legend.sensors)]
        commanded = ["command.sequence", *(f"command.{joint}" for joint in first.joints)]
        classes = [", ".join(output.classes) for output in legend.outputs.values()]
        headers = [
            *(self._header(name, s.channels, s.clock.rate_hz, s.units) for name, s in self._model.streams.items()),
            self._header(_DECISIONS, [f"decided.{key}" for key in decided], self._model.decision_rate_hz, (), classes),
            self._header(_COMMANDS, commanded, 0, [None, *["N.m"] * len(first.joints)]),
            self._header(_STATES, ["state"], 0),
        ]
        self._descriptor = create(self._path)
        self._writer = Writer[tuple[Any, ...]](self._write, DISK_PATIENCE_S, _GATHER_S)
        about = _chunk(_FILE_HEADER, b'<?xml version="1.0"?><info><version>1.0</version></info>')
        self._unwritten = b"".join([b"XDF:", about, *headers])
        self._writer.put(("",))

    def note(self, stream: str, recognizer: Recognizer) -> None:
        """What the recogniser has just been fed, and has decided."""
        self._has_input = True
        self._writer.put((stream, *recognizer.received))
        if len(recognizer.decided[0]):
            self._writer.put((_DECISIONS, *recognizer.decided))

    def send(self, command: Command) -> None:
        self._writer.put((_COMMANDS, command))

    def problem(self) -> str | None:
        return self._writer.problem()

    def close(self) -> None:
        if self._writer.close():
            os.close(self._descriptor)
            if not self._has_input:  # so that the same command can be tried again
                self._path.unlink(missing_ok=True)

    def _write(self, items: list[tuple[Any, ...]]) -> None:
        parts: dict[str, list[Any]] = {}
        for name, *part in items:
            parts.setdefault(name, []).append(part)
        chunks, self._unwritten = [self._unwritten], b""
        for name, pieces in parts.items():
            if name == _COMMANDS:
                chunks += self._commands([command for (command,) in pieces])
            elif name:
                arrays = [np.concatenate(arrays) for arrays in zip(*pieces, strict=True)]
                chunks.append(self._decisions(*arrays) if name == _DECISIONS else self._numbers(name, *arrays))
        write_all(self._descriptor, b"".join(chunks))
        if time.monotonic() > self._synced_s + _SYNC_S:
            os.fsync(self._descriptor)
            self._synced_s = time.monotonic()

    def _decisions(self, times: Times, features: Rows, scores: Rows) -> bytes:
        legend = self._legend
        bits = features[:, legend.fault_columns]
        table = legend.table(times, bits.astype(np.int64), scores)
        columns = [table[key] for key in (*legend.outputs, *legend.probability_columns)]
        return self._numbers(_DECISIONS, times, np.column_stack([*columns, bits]))

    def _commands(self, commands: list[Command]) -> list[bytes]:
        rows = np.array([(command.time_s, command.sequence, *command.torques) for command in commands])
        chunks = [self._numbers(_COMMANDS, rows[:, 0], rows[:, 1:])]
        for command in commands:
            if (state := (command.state, command.reasons, command.direction)) != self._state:
                self._state, text = state, command.status.encode()
                chunks.append(
                    self._samples(_STATES, 1, struct.pack("<Bd", 8, command.time_s) + _length(len(text)) + text)
                )
        return chunks

    def _numbers(self, name: str, times: Times, rows: Rows) -> bytes:
        samples = np.empty(len(times), [("stamp_bytes", "u1"), ("stamp", "<f8"), ("values", "<f8", (rows.shape[1],))])
        samples["stamp_bytes"], samples["stamp"], samples["values"] = 8, times, rows
        return self._samples(name, len(times), samples.tobytes())

    def _samples(self, name: str, count: int, content: bytes) -> bytes:
        return _chunk(_SAMPLES, struct.pack("<I", self._ids[name]) + _length(count) + content)

    def _header(
        self,
        name: str,
        labels: Sequence[str],
        rate_hz: float,
        units: Sequence[str | None] = (),
        classes: Sequence[str] = (),
    ) -> bytes:
        info = Element("info")
        kind = "Markers" if name == _STATES else "forestep"
        cells = "string" if name == _STATES else "double64"
        facts = {
            "name": name,
            "type": kind,
            "channel_count": len(labels),
            "nominal_srate": rate_hz,
            "channel_format": cells,
        }
        for key, value in facts.items():
            SubElement(info, key).text = str(value)
        channels = SubElement(SubElement(info, "desc"), "channels")
        for index, label in enumerate(labels):
            channel = SubElement(channels, "channel")
            for key, values in (("label", [label]), ("unit", units[index:]), ("classes", classes[index:])):
                if values and values[0]:
                    SubElement(channel, key).text = values[0]
        return _chunk(_STREAM_HEADER, struct.pack("<I", self._ids[name]) + tostring(info, "utf-8"))


def _length(count: int) -> bytes:
    return struct.pack("<BI", 4, count)


def _chunk(tag: int, content: bytes) -> bytes:
    return _length(len(content) + 2) + struct.pack("<H", tag) + content
