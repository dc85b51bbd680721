"""Comparisons as JUnit XML, which CI servers show as tests."""

import os
import re
from pathlib import Path
from xml.etree import ElementTree

from forebay.errors import UsageError
from forebay.reconcile.suite import SuiteResult
from forebay.reconcile.summary import printable
from forebay.report.comparison import make_folder

_JUNIT = re.compile(rb"[^<]{0,3}\s*(?:<[?!][^>]*>\s*)*<testsuites?[\s/>]")


def check_junit(path: Path) -> None:
    """Any other file may be a side that lost its place, as in `compare a.csv --junit b.csv`."""
    if path.is_dir():
        raise UsageError(f"--junit: {path} is a folder. Name a file, such as junit.xml.")
    if path.is_file():
        with path.open("rb") as file:
            start = file.read(4096)
        if start.strip() and not _JUNIT.match(start):
            raise UsageError(
                f"--junit: {path} exists, and is not JUnit XML. Name another file, or remove it."
            )


def write_junit(suite: SuiteResult, path: str | os.PathLike[str]) -> None:
    check_junit(Path(path))
    outcomes = [case.outcome for case in suite.cases]
    totals = {
        "name": printable(suite.name),
        "tests": str(len(outcomes)),
        "failures": str(outcomes.count("different")),
        "errors": str(outcomes.count("error")),
        "time": f"{sum(case.seconds for case in suite.cases):.3f}",
    }
    root = ElementTree.Element("testsuites", totals)
    tests = ElementTree.SubElement(root, "testsuite", totals)
    for case in suite.cases:
        names = {"name": printable(case.name), "classname": totals["name"]}
        test = ElementTree.SubElement(tests, "testcase", names, time=f"{case.seconds:.3f}")
        message = printable(case.detail)
        if case.result is None:
            ElementTree.SubElement(test, "error", message=message).text = message
        elif case.result.match:
            ElementTree.SubElement(test, "system-out").text = str(case.result)
        else:
            ElementTree.SubElement(test, "failure", message=message).text = str(case.result)
    ElementTree.indent(root)
    make_folder(Path(path).parent)
    ElementTree.ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)
