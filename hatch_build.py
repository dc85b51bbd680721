"""Compiles an editable install's source, as installers do with a wheel's.

Where PYTHONDONTWRITEBYTECODE is set, as in many containers, every command would compile it again.
"""

import compileall
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class CompileSource(BuildHookInterface):
    def initialize(self, version, build_data):
        if version == "editable":
            compileall.compile_dir(Path(self.root, "src"), quiet=2)
