"""Runs an example with opensourceleg's real actuators over mock hardware, and prints what reached that as JSON.

Only Dephy's C library and the moteus CAN hat are mocked. flexsea's downloader is left out, so nothing is fetched.
"""

import json
import runpy
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock

heard = []


class DephyLibrary:
    """Firmware 9.1, whose calls give 0 for success."""

    opened = streaming = False

    def fxOpen(self, port, baud, log_level):
        self.opened = True
        return 7

    def fxClose(self, device):
        self.opened = self.streaming = False
        return 0

    def fxStartStreamingWithSafety(self, device, frequency, log, heartbeat_ms):
        heard.append(["heartbeat", heartbeat_ms])
        self.streaming = True
        return 0

    def fxSendMotorCommand(self, device, controller, value):
        heard.append(["current" if controller.value == 2 else "stop", value])
        return 0

    def fxSetGains(self, device, *gains):
        heard.append(["gains", gains[0]])
        return 0

    def fxIsOpen(self, device):
        return self.opened

    def fxIsStreaming(self, device):
        return self.streaming

    def fxStopStreaming(self, device):
        return 0

    def fxGetAppType(self, device):
        return 0

    def read(self, device, state):
        return 0


class CanHat:
    def __init__(self, servo_bus_map):
        heard.append(["buses", servo_bus_map])

    async def cycle(self, commands):
        from moteus import Register, multiplex, protocol

        for command in commands:
            writes = [part for part in multiplex.parse_frame(command.data) if part.type == multiplex.SubframeType.WRITE]
            fields = {
                Register(w.register).name: protocol.scale_register(w.register, w.resolution, w.value) for w in writes
            }
            heard.append(["can", command.destination, fields])
        return [SimpleNamespace(values={Register.Q_CURRENT: 0.0, Register.TEMPERATURE: 25.0})]


def main():
    for name in ("boto3", "botocore", "botocore.client", "botocore.exceptions", "pendulum", "pyudev", "yaml"):
        sys.modules[name] = MagicMock()
    sys.modules["moteus_pi3hat"] = SimpleNamespace(Pi3HatRouter=CanHat)
    from flexsea import device

    device.validate_given_firmware_version = lambda version, *_: device.Version(version)
    device.get_c_library = lambda *_: (DephyLibrary(), "mock")
    device.set_read_functions = lambda library, *_: library
    device.get_device_spec = lambda *_: dict.fromkeys(("mot_cur", "temperature", "status_ex"), "c_int")
    sys.argv = sys.argv[1:]
    sys.path.insert(0, str(Path(sys.argv[0]).parent))
    with tempfile.TemporaryDirectory() as folder:
        device.fxc.dephyPath = Path(folder)
        runpy.run_path(sys.argv[0], run_name="__main__")
    print(json.dumps(heard))


if __name__ == "__main__":
    main()
