"""Comparisons as JUnit XML, which CI servers show as tests."""

import os
from pathlib import Path
from xml.etree import ElementTree

from forebay.errors import UsageError
from forebay.reconcile.suite import SuiteResult
from forebay.reconcile.summary import printable
from forebay.report.comparison import make_folder


def write_junit(suite: SuiteResult, path: str | os.PathLike[str]) -> None:
    if Path(path).is_dir():
        raise UsageError(f"--junit: {path} is a folder. Name a file, such as junit.xml.")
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
