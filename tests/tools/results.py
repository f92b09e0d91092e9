#!/usr/bin/python3
"""Totals the JUnit files in $ARMTRACE_RESULTS by test case."""
import argparse
import collections
import os
import pathlib
import sys
from xml.etree import ElementTree

Case = collections.namedtuple("Case", "name outcome detail")


def read_case(path, element):
    name = f"{path.stem}: {element.get('name')}"
    for tag, outcome in ("failure", "failed"), ("error", "failed"), ("skipped", "skipped"):
        child = element.find(tag)
        if child is not None:
            return Case(name, outcome, child.text or child.get("message", ""))
    return Case(name, "passed", "")


def read_cases(paths):
    cases = []
    for path in sorted(paths):
        try:
            cases += [read_case(path, case) for case in ElementTree.parse(path).iter("testcase")]
        except ElementTree.ParseError as error:
            cases.append(Case(path.stem, "failed", f"unreadable results: {error}"))
    return cases


def failures(cases):
    return [case for case in cases if case.outcome == "failed"]


def tally(cases):
    counts = collections.Counter(case.outcome for case in cases)
    return ", ".join(f"{counts[outcome]} {outcome}" for outcome in ("passed", "failed", "skipped"))


def note(directory, step, status, show):
    """A step that failed without a failed case, as by a crash or a leak, gets one."""
    def step_cases():
        return read_cases([*directory.glob(f"{step}.xml"), *directory.glob(f"{step}-*.xml")])

    if status != 0 and not failures(step_cases()):
        suite = ElementTree.Element("testsuite", name=step, tests="1", failures="1")
        case = ElementTree.SubElement(suite, "testcase", name="exit status")
        ElementTree.SubElement(case, "failure", message=f"exited with status {status}")
        ElementTree.ElementTree(suite).write(directory / f"{step}-exit.xml")
    if show:
        cases = step_cases()
        for case in failures(cases):
            print(f"{case.name}\n{case.detail}")
        print(f"{step}: {tally(cases)}")
    return 0


def total(directory):
    cases = read_cases(directory.glob("*.xml"))
    for case in failures(cases):
        print(f"FAILED {case.name}")
    print(tally(cases))
    return 1 if failures(cases) or not cases else 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("total", help="print the totals, and fail if any case did")
    noting = commands.add_parser("note", help="take in the exit status of a step")
    noting.add_argument("--show", action="store_true", help="print its failures and totals")
    noting.add_argument("step", help="its files are STEP.xml and STEP-*.xml")
    noting.add_argument("status", type=int)
    args = parser.parse_args()

    directory = pathlib.Path(os.environ["ARMTRACE_RESULTS"])
    if args.command == "note":
        return note(directory, args.step, args.status, args.show)
    return total(directory)


if __name__ == "__main__":
    sys.exit(main())
