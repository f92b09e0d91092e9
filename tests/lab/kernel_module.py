"""Loads and removes a model that is not loaded at boot."""

import shlex


class KernelModule:
    def __init__(self, guest, name):
        self._guest = guest
        self._name = name

    def load(self, **parameters):
        """Loads the module afresh. Fails while it is in use."""
        self.unload()
        words = (f"{name}={int(value) if isinstance(value, bool) else value}"
                 for name, value in parameters.items())
        self._guest.run(shlex.join(["modprobe", self._name, *words]))

    def unload(self):
        # The kernel lets go of a closed event's module a little later.
        self._guest.run(f"""
            [[ -d /sys/module/{self._name} ]] || exit 0
            for _ in {{1..100}}; do
                (($(</sys/module/{self._name}/refcnt))) || break
                sleep 0.05
            done
            rmmod {self._name}""")
