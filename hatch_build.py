"""Adds the embedded PoCL to the dependencies, except on musl, for which it has no wheel.

No environment marker tells one C library from another.
"""

import sysconfig

from hatchling.metadata.plugin.interface import MetadataHookInterface

POCL = "pocl-binary-distribution==3.0; sys_platform == 'linux' and platform_machine == 'x86_64'"


class Dependencies(MetadataHookInterface):
    def update(self, metadata):
        on_musl = "musl" in (sysconfig.get_config_var("HOST_GNU_TYPE") or "")
        metadata["dependencies"] = self.config["dependencies"] + [POCL] * (not on_musl)
