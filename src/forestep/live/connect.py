"""Sources and sinks from the way they are written on the command line."""

from collections.abc import Callable, Iterable
from pathlib import Path

from forestep.control.command import Command
from forestep.errors import ForestepError
from forestep.live.im948 import im948_sources
from forestep.live.json_lines import JsonLinesSink
from forestep.live.lsl import LslSink, LslSource
from forestep.live.replay import replay_file
from forestep.live.sink import FunctionSink, Sink
from forestep.live.source import Source
from forestep.live.udp import UdpSink, UdpSource
from forestep.live.wiring import Wiring

SOURCES = "replay:FILE, udp:[HOST:]PORT, lsl[:NAME], im948:SENSOR=PORT,..."
SINKS = "terminal, jsonl[:FILE], udp:[HOST:]PORT, lsl[:NAME]"

SourceLike = str | Path | Source
SinkLike = str | Sink | Callable[[Command], object]


def make_sources(
    given: Iterable[SourceLike] | SourceLike, wiring: Wiring, rate_hz: float | None, wait_s: float, lsl_network: bool
) -> list[Source]:
    sources: list[Source] = []
    for source in [given] if isinstance(given, str | Path | Source) else given:
        if isinstance(source, Source):
            sources.append(source)
            continue
        kind, _, rest = str(source).partition(":")
        if kind == "udp":
            sources.append(UdpSource(rest.removeprefix("//")))
        elif kind == "lsl":
            sources.append(LslSource(rest.removeprefix("//"), wiring.feed.wanted, wait_s, lsl_network))
        elif kind == "im948":
            slowest_hz = min(intake.rate_hz for intake in wiring.streams.values())
            sources += im948_sources(rest, slowest_hz)
        elif (kind == "replay" and rest) or Path(source).exists():
            intakes = [*wiring.streams.items(), *wiring.angles.items()]
            wanted = [(name, dict(zip(intake.channels, intake.units, strict=True))) for name, intake in intakes]
            sources.append(
                replay_file(Path(rest if kind == "replay" else source).expanduser(), wanted, rate_hz, wiring.study)
            )
        else:
            raise ForestepError(f'"{source}" is no source and no file. Use one of: {SOURCES}')
    if not sources:
        raise ForestepError(f"a run needs a source. Use one of: {SOURCES}")
    return sources


def make_sinks(given: Iterable[SinkLike] | SinkLike, peak_nm: float, lsl_network: bool) -> list[Sink]:
    several = [given] if isinstance(given, str | Sink) or callable(given) else given
    sinks = [_sink(sink, peak_nm, lsl_network) for sink in several]
    return sorted(sinks, key=lambda sink: not isinstance(sink, UdpSink | LslSink))  # a motor hears first


def _sink(sink: SinkLike, peak_nm: float, lsl_network: bool) -> Sink:
    if not isinstance(sink, str):
        return sink if isinstance(sink, Sink) else FunctionSink(sink)
    kind, _, rest = sink.partition(":")
    if sink == "terminal":
        from forestep.live.terminal import TerminalSink

        return TerminalSink(peak_nm)
    if kind == "jsonl":
        return JsonLinesSink(None if rest in ("", "-") else Path(rest).expanduser())
    if kind == "udp":
        return UdpSink(rest.removeprefix("//"))
    if kind == "lsl":
        return LslSink(rest.removeprefix("//"), lsl_network)
    raise ForestepError(f'"{sink}" is no sink. Use one of: {SINKS}')
