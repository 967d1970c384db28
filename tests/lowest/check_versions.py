"""Fails unless each dependency is installed at its lower bound, which a resolver may pass over."""

import sys
from importlib.metadata import requires, version

from packaging.requirements import Requirement
from packaging.version import Version

if __name__ == "__main__":
    faults = set()
    for requirement in map(Requirement, requires("leadline")):
        if requirement.marker and not requirement.marker.evaluate({"extra": "all"}):
            continue
        bounds = [Version(s.version) for s in requirement.specifier if s.operator == ">="]
        if bounds != [Version(version(requirement.name))]:
            faults.add(
                f"{requirement.name} {version(requirement.name)} is installed: {requirement}"
            )
    sys.exit("\n".join(sorted(faults)) or None)
