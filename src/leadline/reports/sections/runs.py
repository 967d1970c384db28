"""The section that accounts for the runs."""

from leadline.reports.content import Section, Table, counted
from leadline.reports.summaries.inventory import Inventory


def runs_section(inventory: Inventory) -> Section:
    statuses = inventory.statuses
    findings = []
    if not any(statuses.values()):
        findings.append("There are no runs yet.")
    if statuses["diverged"]:
        findings.append(
            f"{counted(statuses['diverged'], 'run')} diverged. Such a run has no score, and counts "
            "toward a discovery rate only if it discovered first."
        )
    if statuses["missing"]:
        findings.append(
            f"{counted(statuses['missing'], 'run')} never finished, and no estimate includes a "
            "missing run. Repeat the command that made this store to complete it."
        )
    tables = [
        Table("trouble", "Diverged and missing runs", "", inventory.trouble),
        Table("versions", "Versions", "", inventory.versions),
        Table("settings", "Settings", "Every value that was asked for.", inventory.settings, True),
    ]
    return Section("Runs, settings and versions", findings, tables=tables)
